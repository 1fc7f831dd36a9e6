#pragma once

// What `run` does on a GPU, with the emulator in the place of the launch.

#include <heed/heed.hpp>

#include "emulator/machine.hpp"
#include "emulator/memory.hpp"
#include "emulator/team.hpp"
#include "emulator/warpgroup.hpp"

namespace heed::test::emulator {

/// A tree behind pointers, so that one compilation of a kernel serves every variant.
template <class T, class Real, bool ReadsScore>
struct AnyTree {
  using type = T;

  template <class Tree>
  explicit AnyTree(const Tree* given)
      : tree(given),
        value([](const void* erased, const detail::Point<Real>& at) {
          return detail::value_of(*static_cast<const Tree*>(erased), at);
        }),
        bounds([](const void* erased, const detail::Box<Real>& box) {
          return detail::bounds_of(*static_cast<const Tree*>(erased), box);
        }) {}

  friend T value_of(const AnyTree& any, const detail::Point<Real>& at) {
    return any.value(any.tree, at);
  }
  friend Interval<T> bounds_of(const AnyTree& any, const detail::Box<Real>& box) {
    return any.bounds(any.tree, box);
  }

  const void* tree;
  T (*value)(const void*, const detail::Point<Real>&);
  Interval<T> (*bounds)(const void*, const detail::Box<Real>&);
};

}  // namespace heed::test::emulator

template <class T, class Real, bool ReadsScore>
inline constexpr bool heed::detail::reads<heed::test::emulator::AnyTree<T, Real, ReadsScore>,
                                          heed::detail::Input::score> = ReadsScore;

namespace heed::test::emulator {

namespace gpu = detail::gpu;

using Nvidia = gpu::Hardware<Machine, Machine, gpu::NvidiaForm>;
using Hopper = gpu::HopperHardware<Machine, Machine, WarpgroupMachine>;
using Amd = gpu::Hardware<Machine, Machine, gpu::AmdForm>;
using OtherGpu = gpu::Hardware<Machine>;

struct Options {
  Order order = Order::forward;
  BankCount* banks = nullptr;
};

template <class Form, class Kind, class Fused>
void run_teams(const detail::Problem& problem, const Fused& fused, const Options& options) {
  constexpr int warps = Form::warps + (Form::has_supplier ? Form::product_warps : 0);
  Memory memory(problem, gpu::ScratchLayout<Form>::bytes, warps * Form::lanes,
                std::max(Form::lanes, 32), options.banks);
  Team team(warps, Form::lanes, options.order, Form::product_warps);
  // With a supplier, the first team claims every task but the second's own.
  const std::int64_t tasks = gpu::task_count(problem, Form::warps * Form::warp_rows);
  const std::int64_t teams = Form::has_supplier ? std::min<std::int64_t>(tasks, 2) : tasks;
  [[maybe_unused]] unsigned long long claimed = 0;
  for (std::int64_t index = 0; index < teams; ++index) {
    memory.reset();
    const auto body = [&](int warp, int lane) {
      typename Form::machine_type machine(team, memory, warp, lane, Form::lanes);
      if constexpr (Form::has_supplier) {
        gpu::run_supplied<Form, Kind>(machine, problem, fused,
                                      {index, teams, tasks > teams ? &claimed : nullptr});
      } else {
        gpu::Attention<Form, Fused, Kind>::run(machine, problem, fused, index);
      }
    };
    team.run(body, [&] { memory.count_conflicts(); });
  }
}

/// Stands for gpu::BackEnd. The kernels that are plain Kokkos run on the host. An erased score
/// takes no rows of distances.
template <class Gpu, bool ErasesScore = true>
struct BackEnd {
  static constexpr bool reads_views = false;

  template <class Kind, int NamedWidth, class Fused>
  void run(detail::Problem problem, const Fused& fused,
           [[maybe_unused]] detail::WorkspaceLease& lease) const {
    using Real = typename Fused::Real;
    constexpr bool mask_reads_score = detail::reads<decltype(fused.mask), detail::Input::score>;
    const auto masked = fused.with_mask(AnyTree<bool, Real, mask_reads_score>(&fused.mask));
    const auto erased = [&] {
      if constexpr (ErasesScore && Fused::changes_scores) {
        return masked.with_score(AnyTree<Real, Real, true>(&fused.score));
      } else {
        return masked;
      }
    }();
    if constexpr (Kind::elementwise) {
      gpu::run_elementwise<Kind>(space, problem, erased);
    } else {
      gpu::with_form<Gpu, Kind, NamedWidth>(problem, [&]<class Form>(std::type_identity<Form>) {
        gpu::do_steps_first<Form>(space, problem, erased, lease);
        run_teams<Form, Kind>(problem, erased, options);
      });
    }
  }

  Options options;
  Kokkos::DefaultHostExecutionSpace space;
};

template <class Gpu, bool ErasesScore = true, class Given, class Out>
void emulate(const Given& pipeline, const Out& out, const Options& options = {}) {
  detail::run_on(BackEnd<Gpu, ErasesScore>{options, {}}, detail::pipeline_of(pipeline), out,
                 nullptr);
}

}  // namespace heed::test::emulator
