#pragma once

// Upper bounds on the Euclidean norms of the rows of Q, K and V, for negligible-tile skipping. Each
// is computed on first use, and those of K and V are shared by all threads.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "cpu/src/common/context.hpp"
#include "cpu/src/common/operands.hpp"
#include "cpu/src/common/scratch.hpp"
#include "cpu/src/prefill/tile_iterator.hpp"

namespace heed::detail::cpu {

/// A bound is infinite if a row holds a NaN.
template <class Real>
class Norms {
 public:
  static constexpr Real unknown = -1;

  /// A KV head of n tiles has 3n entries. Entries [n, 2n) bound K's tiles, and [2n, 3n) bound V's.
  /// Entry i < n is the greater of entries 2i and 2i + 1: a max tree, in which a few entries bound
  /// any run of K's tiles.
  static std::int64_t shared_count(const Problem& problem, const Plan& plan) {
    return problem.batches() * problem.kv_heads() * entries_per_tile *
           divide_up(problem.keys(), plan.tile_keys);
  }

  Norms(const Context<Real>& context, Scratch<Real>& scratch, const Operands<Real>& operands,
        const Task& task)
      : context_(context),
        operands_(operands),
        task_(task),
        buffer_(scratch.take_spread(
            context.functions.score_bounds ? context.plan.tile_keys : 0,
            std::max(context.problem.q.extent[3], context.problem.v.extent[3]))) {}

  /// Begins a new task.
  void start() {
    const Region& pairs = task_.pairs;
    const std::int64_t head = pairs.batches.begin * context_.problem.kv_heads() +
                              pairs.heads.begin / pairs.heads_per_kv_head;
    entries_ = context_.shared +
               head * entries_per_tile * tiles_up_to(pairs.keys.begin + context_.problem.keys());
    tiles_ = tiles_up_to(pairs.keys.end);
    of_blocks_.fill(unknown);
  }

  Real of_queries(Range blocks) {
    Real most = 0;
    for (std::int64_t block = blocks.begin; block < blocks.end; ++block) {
      Real& norm = of_blocks_[static_cast<std::size_t>(block)];
      if (norm == unknown) norm = measure(Side::queries, task_.block(block));
      most = std::max(most, norm);
    }
    return most;
  }

  /// `keys` is any run of whole tiles.
  Real of_keys(Range keys) {
    Real most = 0;
    std::int64_t begin = tiles_ + tiles_up_to(keys.begin);
    for (std::int64_t end = tiles_ + tiles_up_to(keys.end); begin < end; begin /= 2, end /= 2) {
      if (begin % 2 != 0) most = std::max(most, entry(begin++));
      if (end % 2 != 0) most = std::max(most, entry(--end));
    }
    return most;
  }

  /// `keys` is one tile.
  Real of_values(Range keys) { return entry(2 * tiles_ + tiles_up_to(keys.begin)); }

 private:
  static constexpr std::int64_t entries_per_tile = 3;

  std::int64_t tiles_up_to(std::int64_t key) const {
    return divide_up(key - task_.pairs.keys.begin, context_.plan.tile_keys);
  }

  /// Threads that race store the same number.
  Real entry(std::int64_t index) {
    Real norm = 0;
    __atomic_load(entries_ + index, &norm, __ATOMIC_RELAXED);
    if (norm != unknown) return norm;
    if (index < tiles_) {
      norm = std::max(entry(2 * index), entry(2 * index + 1));
    } else {
      const Region& pairs = task_.pairs;
      const std::int64_t begin = pairs.keys.begin + index % tiles_ * context_.plan.tile_keys;
      const Range keys{begin, std::min(begin + context_.plan.tile_keys, pairs.keys.end)};
      norm = measure(index < 2 * tiles_ ? Side::keys : Side::values, pairs.with_keys(keys));
    }
    __atomic_store(entries_ + index, &norm, __ATOMIC_RELAXED);
    return norm;
  }

  Real measure(Side side, const Region& region) const {
    const std::int64_t head_dim = context_.problem.operand(side).extent[3];
    const Real square = context_.ops.max_squared_norm(
        operands_.read(side, region, buffer_), tokens_of(region, side).rows.size(), head_dim);
    // The margins cover squares that underflowed, and the rounding error of any dot product.
    return std::sqrt(square + static_cast<Real>(head_dim) * least_normal<Real>) *
           (1 + 2 * max_head_dim * epsilon<Real>);
  }

  const Context<Real>& context_;
  const Operands<Real>& operands_;
  const Task& task_;
  Rows<Real> buffer_;
  Real* entries_ = nullptr;
  std::int64_t tiles_ = 0;
  std::array<Real, max_blocks> of_blocks_{};
};

}  // namespace heed::detail::cpu
