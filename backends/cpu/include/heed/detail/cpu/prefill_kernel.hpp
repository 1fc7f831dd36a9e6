#pragma once

#include <cstddef>
#include <cstdint>

#include "heed/detail/cpu/kernel.hpp"

namespace heed::detail::cpu {

/// The forward kernel for every sequence that is not decoded, and for pipelines that stop at scores
/// or weights. Each of `workers()` threads calls `work` once, with `scratch_bytes()` of its own
/// memory, and takes tasks until none is left.
template <class Real>
class PrefillKernel {
 public:
  PrefillKernel(const Problem& problem, const FormulaFunctions<Real>& functions, int threads);

  int workers() const { return workers_; }
  std::size_t scratch_bytes() const;
  KernelChoice choice() const;

  /// How many numbers the threads share (the norms of K and V). Pass `share` that much memory
  /// before the threads start.
  std::int64_t shared_count() const;
  void share(Real* memory);

  void work(void* memory);

 private:
  const Problem& problem_;
  const FormulaFunctions<Real>& functions_;
  const TileOps<Real>& ops_;
  Plan plan_;
  int workers_;
  Real* shared_ = nullptr;
  TaskCounter next_task_{0};
};

extern template class PrefillKernel<float>;
extern template class PrefillKernel<double>;

}  // namespace heed::detail::cpu
