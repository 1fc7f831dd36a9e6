#pragma once

#include <algorithm>
#include <bitset>
#include <cstddef>
#include <cstdint>

#include "cpu/src/common/scratch.hpp"
#include "cpu/src/decode/plan.hpp"
#include "cpu/src/simd/row_ops.hpp"

namespace heed::detail::cpu {

/// Which of a tile's keys must be read, in each KV head. Masked keys and those of weight 0 need
/// not.
template <class Real>
class WantedKeys {
 public:
  explicit WantedKeys(Scratch<Real>& scratch)
      : marks_(scratch.take(max_kv_heads, max_decode_keys)) {}

  void want_all() {
    all_.set();
    any_ = true;
  }

  /// Wants each key for which some query row of its KV head has a nonzero entry.
  void want_nonzero(const Region& tile, Rows<Real> entries) {
    const std::int64_t rows = rows_per_kv_head(tile);
    const std::int64_t keys = tile.keys.size();
    any_ = false;
    for (std::int64_t head = 0; head < kv_heads_of(tile); ++head) {
      Real* const marks = marks_[head];
      const bool all = ops_.mark_columns(entries.from(head * rows), rows, keys, marks);
      all_[bit(head)] = all;
      any_ = any_ || all || std::count(marks, marks + keys, Real{0}) < keys;
    }
  }

  bool any() const { return any_; }
  /// 0 for each key that is not wanted; or null, if all are.
  const Real* marks(std::int64_t head) const { return all_[bit(head)] ? nullptr : marks_[head]; }

 private:
  static std::size_t bit(std::int64_t head) { return static_cast<std::size_t>(head); }

  const RowOps<Real>& ops_ = row_ops<Real>();
  Rows<Real> marks_;
  std::bitset<max_kv_heads> all_;
  bool any_ = false;
};

}  // namespace heed::detail::cpu
