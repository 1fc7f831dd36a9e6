#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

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

/// Gathers a tile of K or V into scratch, when it is first read.
template <class Real>
class KeyRows {
 public:
  KeyRows(const GatherContext<Real>& context, Scratch<Real>& scratch,
          const Operands<Real>& operands, Side side, const Region& task)
      : ops_(context.ops),
        operands_(operands),
        side_(side),
        stored_(context.problem.stored(side)),
        task_(task),
        rows_(scratch.take_spread(context.plan.tile_keys, stored_.entries.extent[3])) {}

  /// The rows will be multiplied by `factor`.
  void start(Numbers keys, Real factor = 1) {
    keys_ = keys;
    factor_ = factor;
    is_loaded_ = false;
  }

  Rows<Real> rows() {
    if (!std::exchange(is_loaded_, true)) load();
    return rows_;
  }

  void prefetch(Numbers keys, Prefetcher& prefetcher) {
    const Array& entries = stored_.entries;
    if (entries.stride[3] != 1 || entries.size() == 0) return;
    const std::int64_t head = task_.heads.begin / task_.heads_per_kv_head;
    for (std::size_t n = 0; n < keys.size(); ++n) {
      const RowSlot slot = stored_.slot(task_.batches.begin, keys[n]);
      addresses_[n] = static_cast<const char*>(entries.at(slot.block, head, slot.row, 0));
    }
    prefetcher.set(side_ == Side::keys ? Prefetcher::Slot::keys : Prefetcher::Slot::values,
                   {addresses_.data(), keys.size()}, entries.extent[3] * entries.element_size);
  }

 private:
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
    scale_rows(rows_, std::ssize(keys_), stored_.entries.extent[3], factor_);
  }

  const TileOps<Real>& ops_;
  const Operands<Real>& operands_;
  Side side_;
  OperandRows stored_;
  const Region& task_;
  Rows<Real> rows_;
  Numbers keys_;
  Real factor_ = 1;
  bool is_loaded_ = false;
  std::array<const char*, max_lines<Lanes::gathered>> addresses_{};
};

}  // namespace heed::detail::cpu
