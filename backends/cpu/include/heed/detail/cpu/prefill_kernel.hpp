#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "heed/detail/cpu/kernel.hpp"

namespace heed::detail::cpu {

/// One call. Each of `workers()` threads calls `work` once, and they share out the tasks.
template <class Real>
class PrefillKernel {
 public:
  PrefillKernel(const Problem& problem, const FormulaFunctions<Real>& functions, int threads);

  int workers() const { return workers_; }
  std::size_t scratch_bytes() const;
  KernelChoice choice() const;

  /// The threads share this many numbers, for which `share` gives room before they start.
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
  std::atomic<std::int64_t> next_task_ = 0;
};

extern template class PrefillKernel<float>;
extern template class PrefillKernel<double>;

}  // namespace heed::detail::cpu
