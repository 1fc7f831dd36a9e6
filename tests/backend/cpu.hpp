#pragma once

#include <Kokkos_Core.hpp>
#include <heed/heed.hpp>
#include <string_view>

#include "backend/trial.hpp"
#include "support/targets.hpp"

namespace heed::test {

struct Cpu {
  static constexpr std::string_view name = "cpu";

  static void run(const Trial& trial, const auto& pipeline, const auto& out) {
    const auto space = host_instance(trial.threads);
    heed::run(space, pipeline, out);
    space.fence();
  }
};

}  // namespace heed::test
