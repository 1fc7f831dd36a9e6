#pragma once

#include <cstdint>
#include <type_traits>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/head.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/common/write_row.hpp"

namespace heed::detail::gpu {

/// Writes a task's rows and their statistics: to the call's outputs, or to its split-K partials.
template <class Mma, class Traits>
class Epilogue {
  using Arch = typename Mma::arch_type;
  using Real = typename Mma::Real;
  static constexpr bool decodes = Mma::role == Role::decode;

 public:
  /// Kernels loop over tasks, and addresses that were hoisted out of such a loop would spill.
  HEED_DETAIL_KERNEL Epilogue(Arch& arch, const Problem& problem, const Array& partials,
                              const Task& task)
      : arch_(arch),
        problem_(problem),
        partials_(partials),
        task_(task),
        first_row_(opaque(arch.warp() * Mma::warp_rows + Mma::row(opaque(arch.lane()), 0))) {}

  /// Divides the sums by their row sum and by `value_scale`. Only the thread's rows with a bit in
  /// `wanted` are written.
  template <class Normaliser>
  HEED_DETAIL_KERNEL void write(const Normaliser& normaliser, Real (&out)[Mma::rows][Mma::features],
                                Real value_scale = 1, std::uint32_t wanted = ~0U) const {
    if constexpr (Normaliser::is_softmax) write_statistics(normaliser);
    Real factors[Mma::rows];
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) {
      const Real row_sum = lifted(normaliser.row_sum(r), out[r]);
      factors[r] = row_sum == 0 ? 0 : 1 / (row_sum * value_scale);
    }
    const auto write_to = [&](const auto& head, std::int64_t first, auto is_in_chunks) {
      HEED_DETAIL_UNROLL
      for (int r = 0; r < Mma::rows; ++r) {
        write_row<Mma, decltype(is_in_chunks)::value>(
            arch_, head, first + row(r), out[r], factors[r],
            row(r) < task_.rows && (wanted >> r & 1) != 0);
      }
    };
    if (has_partials()) {
      write_to(partials(), task_.first_partial, std::true_type{});
    } else if constexpr (is_gathering<Mma>) {
      HEED_DETAIL_UNROLL
      for (int r = 0; r < Mma::rows; ++r) {
        write_row<Mma, false>(arch_, output(), query(r), out[r], factors[r],
                              row(r) < task_.rows && (wanted >> r & 1) != 0,
                              {head(r) - task_.pairs.heads.begin, problem_.out.stride[1]});
      }
    } else {
      write_to(output(), task_.pairs.queries.begin, std::false_type{});
    }
  }

  template <class Softmax>
  HEED_DETAIL_KERNEL void write_statistics(const Softmax& softmax) const {
    if (!(has_partials() || problem_.wants_statistics())) return;
    if (Mma::feature(opaque(arch_.lane()), 0) != 0) return;
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) {
      if (row(r) >= task_.rows) continue;
      const Real row_sum = softmax.sum_relative_to_max(r);
      if (has_partials()) {
        Real* const after =
            partials().packed_at(task_.first_partial + row(r), partials().columns());
        arch_.write(after, softmax.row_max(r));
        arch_.write(after + 1, row_sum);
      } else {
        problem_.template write_statistics<Real>(task_.pairs.batches.begin, head(r), query(r),
                                                 softmax.row_max(r), row_sum);
      }
    }
  }

  HEED_DETAIL_KERNEL Head<typename Traits::Out> output() const {
    return {problem_.out, task_.pairs.batches.begin, task_.pairs.heads.begin};
  }
  HEED_DETAIL_KERNEL std::int64_t query(int r) const {
    return task_.pairs.queries.begin + (is_gathering<Mma> ? row(r) % stack_height() : row(r));
  }

 private:
  /// Under decode's seeded max a row sum may be so small that its reciprocal overflows. Such a row,
  /// sum and output alike, is lifted by a power of two. A lifted sum stays below 1, so the output
  /// stays finite. Any sum that is not lifted is still a normal float after `value_scale`.
  HEED_DETAIL_KERNEL static Real lifted(Real row_sum,
                                        [[maybe_unused]] Real (&sums)[Mma::features]) {
    if constexpr (decodes) {
      const Real lift = row_sum < Real{0x1p-90} ? Real{0x1p88} : 1;
      HEED_DETAIL_UNROLL
      for (Real& sum : sums) sum *= lift;
      row_sum *= lift;
    }
    return row_sum;
  }

  HEED_DETAIL_KERNEL int row(int r) const { return first_row_ + Mma::row(0, r); }
  HEED_DETAIL_KERNEL std::int64_t head(int r) const {
    return task_.pairs.heads.begin +
           (is_gathering<Mma> ? min(row(r), task_.rows - 1) / stack_height() : 0);
  }
  HEED_DETAIL_KERNEL int stack_height() const {
    return static_cast<int>(task_.pairs.queries.size());
  }

  HEED_DETAIL_KERNEL bool has_partials() const {
    constexpr bool may_split = Traits::stop == Stop::output && !Traits::given_scores;
    return !is_gathering<Mma> && (decodes || (may_split && task_.first_partial >= 0));
  }
  HEED_DETAIL_KERNEL Head<Real> partials() const { return {partials_, 0, 0}; }

  Arch& arch_;
  const Problem& problem_;
  const Array& partials_;
  const Task& task_;
  int first_row_;
};

}  // namespace heed::detail::gpu
