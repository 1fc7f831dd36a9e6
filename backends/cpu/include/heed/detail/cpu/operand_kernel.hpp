#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "heed/detail/core/operand_job.hpp"
#include "heed/detail/cpu/kernel.hpp"

namespace heed::detail::cpu {

/// Applies an operand's transforms outside attention, with a block of rows for each task. Each of
/// `workers()` threads calls `work` once.
template <class Real>
class OperandKernel {
 public:
  OperandKernel(const OperandJob& job, const RowFunction<Real>& transforms, int threads);

  int workers() const { return workers_; }
  std::size_t scratch_bytes() const;
  KernelChoice choice() const;
  void work(void* memory);

 private:
  const OperandJob& job_;
  RowFunction<Real> transforms_;
  const TileOps<Real>& ops_;
  std::int64_t tasks_;
  int workers_;
  std::atomic<std::int64_t> next_task_ = 0;
};

extern template class OperandKernel<float>;
extern template class OperandKernel<double>;

}  // namespace heed::detail::cpu
