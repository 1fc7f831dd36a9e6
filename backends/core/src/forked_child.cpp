#include <pthread.h>

#include <Kokkos_Core.hpp>

#include "heed/detail/core/launch/parallel_for.hpp"

namespace heed::detail {
namespace {

bool forked = false;

[[gnu::constructor]] void watch_for_forks() {
  pthread_atfork(nullptr, nullptr, [] { forked = Kokkos::is_initialized(); });
}

}  // namespace

bool is_forked_child() { return forked; }

}  // namespace heed::detail
