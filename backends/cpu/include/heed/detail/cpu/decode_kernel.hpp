#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "heed/detail/cpu/kernel.hpp"

namespace heed::detail::cpu {

struct DecodeSequence;

/// Split-K attention for the sequences of a call that have few queries (`is_decoded`). It is
/// launched as a PrefillKernel is. Its `functions` must have keys along the lanes.
template <class Real>
class DecodeKernel {
 public:
  DecodeKernel(const Problem& problem, const FormulaFunctions<Real>& functions, int threads);

  /// Whether any sequence is left for the prefill kernel.
  bool needs_prefill() const { return sequence_count_ < problem_.batches(); }

  /// The size of the memory that the threads share. It follows from the capacity of the cache, so
  /// it does not grow as the cache fills.
  std::int64_t shared_bytes() const;

  /// Takes the shared memory and plans the tasks. Call it before any of the functions below.
  void share(std::byte* memory);

  int workers() const { return static_cast<int>(min<std::int64_t>(threads_, plan_.tasks)); }
  std::size_t scratch_bytes() const;
  KernelChoice choice() const;
  /// The sequences that a task serves.
  std::span<const DecodeSequence> stack_of(std::int64_t task) const;
  void work(void* memory);

 private:
  const Problem& problem_;
  const FormulaFunctions<Real>& functions_;
  int threads_;
  Plan plan_;
  std::int64_t sequence_count_ = 0;
  std::int64_t group_count_ = 0;
  std::int64_t partial_count_ = 0;
  DecodeSequence* sequences_ = nullptr;
  std::int64_t* finished_ = nullptr;  ///< for each head group, the count of finished splits
  Real* partials_ = nullptr;
  TaskCounter next_task_{0};
};

extern template class DecodeKernel<float>;
extern template class DecodeKernel<double>;

}  // namespace heed::detail::cpu
