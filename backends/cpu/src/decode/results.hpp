#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/src/context.hpp"
#include "cpu/src/decode/plan.hpp"
#include "cpu/src/row_ops.hpp"
#include "heed/detail/core/split_k/partials.hpp"

namespace heed::detail::cpu {

/// Takes a task's rows: into the output if it has all the keys, and else into parts. Whichever
/// thread finishes a group's last split joins those, always in the same order.
template <class Real>
class DecodeResults {
 public:
  static std::int64_t pitch(const Problem& problem) {
    return round_up(partial_pitch(problem.v.extent[3]), widest_vector);
  }

  DecodeResults(const Context<Real>& context, std::int64_t* finished, Real* parts)
      : context_(context),
        width_(context.problem.v.extent[3]),
        finished_(finished),
        parts_{parts, pitch(context.problem)} {}

  void write(const DecodeTask& task, std::int64_t row, Real* values, Real peak, Real total) const {
    if (task.splits == 1) return write_output(task, row, values, peak, total);
    Real* const part = parts_[task.first_part + row * task.splits + task.split];
    std::fill(std::copy_n(values, width_, part), part + parts_.pitch, Real{0});
    part[width_] = peak;
    part[width_ + 1] = total;
  }

  /// `buffer` has room for a row.
  void finish(const DecodeTask& task, Real* buffer) const {
    if (task.splits == 1 ||
        __atomic_add_fetch(finished_ + task.group, 1, __ATOMIC_ACQ_REL) < task.splits)
      return;
    for (std::int64_t row = 0; row < task.rows(); ++row) {
      const Partials<Real> parts(context_.problem, parts_[task.first_part + row * task.splits],
                                 task.splits, parts_.pitch);
      join(parts, buffer);
      write_output(task, row, buffer, parts.peak(), parts.total());
    }
  }

 private:
  void join(const Partials<Real>& parts, Real* sums) const {
    const std::int64_t width = round_up(width_, context_.ops.lanes);
    std::fill_n(sums, width, Real{0});
    std::array<const void*, decode_tile> rows{};
    std::array<Real, decode_tile> shares{};
    for (std::int64_t n = 0; n < parts.count();) {
      std::size_t count = 0;
      for (; n < parts.count() && count < rows.size(); ++n) {
        rows[count] = parts.part(n);
        shares[count] = parts.share(n);
        if (shares[count] != 0) ++count;
      }
      const RowList list{rows.data(), static_cast<std::int64_t>(count), element_of<Real>};
      row_ops<Real>().mix({{shares.data(), 0}, 1, list, width, {sums, 0}}, {});
    }
  }

  void write_output(const DecodeTask& task, std::int64_t row, Real* values, Real peak,
                    Real total) const {
    const Region& pairs = task.pairs;
    const std::int64_t head = pairs.heads.begin + row / pairs.queries.size();
    const std::int64_t query = pairs.queries.begin + row % pairs.queries.size();
    context_.ops.store({values, 0}, matrix_of(context_.problem.out, pairs.batches.begin, head,
                                              {query, query + 1}, {0, width_}));
    context_.problem.write_statistics(pairs.batches.begin, head, query, double{peak},
                                      double{total});
  }

  const Context<Real>& context_;
  std::int64_t width_;
  std::int64_t* finished_;
  Rows<Real> parts_;
};

}  // namespace heed::detail::cpu
