#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/decode/plan.hpp"
#include "cpu/src/simd/row_ops.hpp"
#include "heed/detail/core/split_k/partials.hpp"

namespace heed::detail::cpu {

/// Writes a task's rows: to the output if the task has all the keys, and otherwise as split-K
/// partials. The thread that finishes a group's last split combines the partials, always in the
/// same order.
template <class Real>
class DecodeResults {
 public:
  static std::int64_t pitch(const Problem& problem) {
    return round_up(partial_pitch(problem.v.extent[3]), widest_vector);
  }

  DecodeResults(const Context<Real>& context, std::int64_t* finished, Real* partials)
      : context_(context),
        head_dim_(context.problem.v.extent[3]),
        finished_(finished),
        partials_{partials, pitch(context.problem)} {}

  void write(const DecodeTask& task, std::int64_t task_row, Real* values, Real row_max,
             Real row_sum) const {
    const DecodeItem& item = task.item_of(task_row);
    const std::int64_t row = task_row % task.item_rows();
    if (item.splits == 1) return write_output(item.pairs, row, values, row_max, row_sum);
    Real* const partial = partials_[item.first_partial + row * item.splits + task.split];
    std::fill(std::copy_n(values, head_dim_, partial), partial + partials_.pitch, Real{0});
    partial[head_dim_] = row_max;
    partial[head_dim_ + 1] = row_sum;
  }

  /// Counts a split as done, and combines the partials of each item whose last it was. `buffer`
  /// holds one row.
  void finish(const DecodeTask& task, Real* buffer) const {
    for (const DecodeItem& item : task.items) {
      if (item.splits == 1 ||
          __atomic_add_fetch(finished_ + item.group, 1, __ATOMIC_ACQ_REL) < item.splits)
        continue;
      for (std::int64_t row = 0; row < task.item_rows(); ++row) {
        const Partials<Real> partials(context_.problem,
                                      partials_[item.first_partial + row * item.splits],
                                      item.splits, partials_.pitch);
        combine(partials, buffer);
        write_output(item.pairs, row, buffer, partials.row_max(), partials.row_sum());
      }
    }
  }

 private:
  void combine(const Partials<Real>& partials, Real* sums) const {
    const std::int64_t padded_dim = round_up(head_dim_, context_.ops.lanes);
    std::fill_n(sums, padded_dim, Real{0});
    std::array<const void*, max_decode_keys> rows{};
    std::array<Real, max_decode_keys> shares{};
    for (std::int64_t n = 0; n < partials.count();) {
      std::size_t count = 0;
      for (; n < partials.count() && count < rows.size(); ++n) {
        rows[count] = partials.partial(n);
        shares[count] = partials.share(n);
        if (shares[count] != 0) ++count;
      }
      const RowList list{rows.data(), static_cast<std::int64_t>(count), element_of<Real>};
      row_ops<Real>().accumulate({{shares.data(), 0}, 1, list, padded_dim, {sums, 0}}, {});
    }
  }

  void write_output(const Region& pairs, std::int64_t row, Real* values, Real row_max,
                    Real row_sum) const {
    const std::int64_t head = pairs.heads.begin + row / pairs.queries.size();
    const std::int64_t query = pairs.queries.begin + row % pairs.queries.size();
    context_.ops.store({values, 0}, matrix_of(context_.problem.out, pairs.batches.begin, head,
                                              {query, query + 1}, {0, head_dim_}));
    context_.problem.template write_statistics<Real>(pairs.batches.begin, head, query,
                                                     double{row_max}, double{row_sum});
  }

  const Context<Real>& context_;
  std::int64_t head_dim_;
  std::int64_t* finished_;
  Rows<Real> partials_;
};

}  // namespace heed::detail::cpu
