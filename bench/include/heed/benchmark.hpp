#pragma once

// Benchmarks of combinations of stages, on Google Benchmark. Link heed::benchmark.
//
// The public names, with their contracts, are declared in
//   this file                         run_benchmarks
//   heed/detail/benchmark/sweep.hpp   Sweep, Slot, Choice, and a sweep's types and head_widths
//   heed/detail/benchmark/shape.hpp   Shape
// Include only this file, which also brings heed/heed.hpp.

#include "heed/detail/benchmark/rows.hpp"
#include "heed/detail/benchmark/sweep.hpp"
#include "heed/heed.hpp"

namespace heed {

/// Checks and times each combination of each Sweep on the default execution space, at the shapes
/// and types that the command line names. Google Benchmark's flags apply, and whatever else is
/// registered with it runs too. Call it after Kokkos has taken its own arguments.
///
/// Returns the program's exit status: 1 if a row failed, and 2 if the arguments were refused.
template <class... Sweeps>
[[nodiscard]] int run_benchmarks(int argc, char** argv, const Sweeps&... sweeps) {
  return detail::bench::run_rows(argc, argv, {detail::bench::family_of(sweeps)...});
}

}  // namespace heed
