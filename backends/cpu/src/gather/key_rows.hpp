#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "cpu/src/common/operands.hpp"
#include "cpu/src/common/prefetcher.hpp"
#include "cpu/src/gather/plan.hpp"
#include "cpu/src/gather/schedule.hpp"

namespace heed::detail::cpu {

/// Calls `visit(n, run)` for each Range of consecutive keys, which starts at `keys[n]`.
template <class Visit>
void for_each_run(Numbers keys, const Visit& visit) {
  for (std::size_t first = 0, end = 0; first < keys.size(); first = end) {
    for (++end; end < keys.size() && keys[end] == keys[end - 1] + 1;) ++end;
    visit(static_cast<std::int64_t>(first), Range{keys[first], keys[end - 1] + 1});
  }
}

/// The products with a tile of K or V. Rows are read where they lie if they need no change, and are
/// otherwise gathered into scratch when they are first read.
template <class Real>
class KeyRows {
 public:
  KeyRows(const GatherContext<Real>& context, Scratch<Real>& scratch,
          const Operands<Real>& operands, Side side, const Region& task, Prefetcher& prefetcher)
      : ops_(context.ops),
        operands_(operands),
        side_(side),
        stored_(context.problem.stored(side)),
        head_dim_(stored_.entries.extent[3]),
        has_whole_rows_(stored_.entries.stride[3] == 1 && head_dim_ > 0),
        task_(task),
        prefetcher_(prefetcher),
        rows_(scratch.take_spread(context.plan.tile_keys, head_dim_)) {}

  /// Begins a tile, whose rows count `factor` times. One that `is_reused` is worth packing.
  void start(const GatherVisit& visit, bool is_reused, Real factor = 1) {
    keys_ = visit.keys;
    factor_ = factor;
    is_loaded_ = false;
    non_finite_.reset();
    is_in_place_ = !is_reused && factor == 1 && has_whole_rows_ &&
                   stored_.entries.element == element_of<Real> && !operands_.has_transforms(side_);
    if (is_reused || !has_whole_rows_) return;
    std::swap(current_, next_);
    if (!std::exchange(has_next_, !visit.next_keys.empty())) locate(keys_, addresses(current_));
    locate(visit.next_keys, addresses(next_));
    prefetcher_.set(side_ == Side::keys ? Prefetcher::Slot::keys : Prefetcher::Slot::values,
                    {addresses(next_), visit.next_keys.size()},
                    head_dim_ * stored_.entries.element_size);
  }

  /// TileOps::score, for some of the tile's keys.
  void score(Range keys, const Real* panel, std::int64_t lanes, Real* scores) {
    if (is_in_place_) {
      ops_.score_listed(addresses(current_) + keys.begin, keys.size(), head_dim_, panel, lanes,
                        scores, prefetcher_);
    } else {
      ops_.score(rows().from(keys.begin), keys.size(), head_dim_, panel, lanes, scores,
                 prefetcher_);
    }
  }

  /// TileOps::accumulate, for some of the tile's keys.
  void accumulate(Range keys, const Real* weights, const Real* rescale, std::int64_t lanes,
                  bool guarded, Real* out) {
    if (is_in_place_ && !guarded) {
      ops_.accumulate_listed(addresses(current_) + keys.begin, keys.size(), head_dim_, weights,
                             rescale, lanes, out, prefetcher_);
    } else {
      ops_.accumulate(rows().from(keys.begin), keys.size(), head_dim_, weights, rescale, lanes,
                      guarded, out, prefetcher_);
    }
  }

  bool has_non_finite() {
    if (!non_finite_) non_finite_ = ops_.has_non_finite(rows(), std::ssize(keys_), head_dim_);
    return *non_finite_;
  }

 private:
  const void** addresses(std::size_t which) { return addresses_[which].data(); }

  void locate(Numbers keys, const void** to) const {
    const Array& entries = stored_.entries;
    const std::int64_t batch = task_.batches.begin;
    const std::int64_t head = task_.heads.begin / task_.heads_per_kv_head;
    if (stored_.storage.pages.is_present()) {
      for (const std::int32_t key : keys) {
        const RowSlot slot = stored_.slot(batch, key);
        *to++ = entries.at(slot.block, head, slot.row, 0);
      }
    } else {
      const auto* const first = static_cast<const char*>(entries.at(batch, head, 0, 0));
      const std::int64_t stride = entries.stride[2] * entries.element_size;
      for (const std::int32_t key : keys) *to++ = first + key * stride;
    }
  }

  Rows<Real> rows() {
    if (!std::exchange(is_loaded_, true)) load();
    return rows_;
  }

  void load() const {
    if (stored_.storage.is_plain() && !operands_.has_transforms(side_)) {
      // A run may be one row, for which finding the head again would cost as much as the copy.
      const Matrix head = key_rows(stored_, task_.with_keys({0, stored_.rows()}));
      for_each_run(keys_, [&](std::int64_t n, Range run) {
        Matrix rows = head.row(run.begin);
        rows.rows = run.size();
        ops_.load(rows, rows_.from(n));
      });
    } else {
      for_each_run(keys_, [&](std::int64_t n, Range run) {
        operands_.load(side_, task_.with_keys(run), rows_.from(n));
      });
    }
    scale_rows(rows_, std::ssize(keys_), head_dim_, factor_);
  }

  const TileOps<Real>& ops_;
  const Operands<Real>& operands_;
  Side side_;
  OperandRows stored_;
  std::int64_t head_dim_;
  bool has_whole_rows_;  ///< whether a row's features are adjacent
  const Region& task_;
  Prefetcher& prefetcher_;
  Rows<Real> rows_;
  Numbers keys_;
  Real factor_ = 1;
  bool is_loaded_ = false;
  bool is_in_place_ = false;
  std::optional<bool> non_finite_;
  // The addresses of this tile's rows, and of the next one's.
  std::array<std::array<const void*, max_lines<Lanes::gathered>>, 2> addresses_{};
  std::size_t current_ = 0;
  std::size_t next_ = 1;
  bool has_next_ = false;
};

}  // namespace heed::detail::cpu
