#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "heed/detail/dsl/tree/dependence.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/operands.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/common/team_vote.hpp"
#include "heed/detail/gpu/common/tile_walk.hpp"

namespace heed::detail::gpu {

/// The tiles of one split, through a ring of buffers. While one tile is computed, those in all the
/// other buffers are in flight.
///
/// A tile's V has to be fetched long before its weights are known, so the stream predicts them.
/// After a tile whose weights were all 0 it fetches only K. If such a tile has weight after all,
/// the team waits for its V.
template <class Mma, class Fused, class Traits>
class SplitStream {
  using Arch = typename Mma::arch_type;
  using Real = typename Mma::Real;
  using Layout = ScratchLayout<Mma>;
  static constexpr int buffers = Mma::buffers;
  static_assert(buffers <= 2 || std::is_empty_v<typename Mma::Staged>, "one tile can be staged");

  /// In latent attention V is the first features of K, so one tile serves as both. The ring is then
  /// made of half buffers, all but one, so that Q still finds a whole buffer free at the start.
  static constexpr bool may_share = Mma::slices > 1;
  static constexpr int shared_depth = may_share ? 2 * buffers - 1 : buffers;

 public:
  /// Starts the first copies. They leave the last buffer free.
  HEED_DETAIL_KERNEL SplitStream(Arch& arch, const ForwardCall<Fused>& call, const Task& task,
                                 bool values_are_keys)
      : arch_(arch),
        rows_(task.rows),
        shares_(may_share && values_are_keys),
        keys_(cache_of<Mma, Traits, Side::keys>(arch, call.problem, task.pairs, task.columns)),
        values_(cache_of<Mma, Traits, Side::values>(arch, call.problem, task.pairs, task.columns)),
        walk_(arch, call.fused, task),
        votes_(arch),
        seed_(seed_tile<Mma, Fused, Traits>(task)),
        expects_weight_(!may_decay<Fused, Traits> || seed_.keys == 0),
        buffer_(last_place()) {
    HEED_DETAIL_ROLLED
    for (int n = 0; n < depth() - 1; ++n) fetch(n);
  }

  /// Waits until the next tile is in scratch. Returns false if none is left.
  HEED_DETAIL_KERNEL bool next() {
    if constexpr (buffers == 1) {
      arch_.barrier();
      fetch(0);
    }
    current_ = queue_[0];
    HEED_DETAIL_UNROLL
    for (int n = 1; n < shared_depth - 1; ++n) queue_[n - 1] = queue_[n];
    buffer_ = after(buffer_);
    if (tile().keys == 0) return false;
    land();
    arch_.barrier();  // also, every warp is done with the previous buffer
    if constexpr (buffers > 1) fetch(depth() - 2);
    return true;
  }

  HEED_DETAIL_KERNEL const Tile& tile() const { return current_.tile; }
  HEED_DETAIL_KERNEL bool is_seed_tile() const { return current_.content == Content::seed; }
  HEED_DETAIL_KERNEL Address keys() const { return buffer_; }
  HEED_DETAIL_KERNEL Address values() const { return shares_ ? buffer_ : buffer_ + Layout::values; }

  /// Returns whether the warp is to multiply its weights by V, which is then in scratch. Every
  /// thread calls it; `weights` is read only if the warp `has_weights`.
  HEED_DETAIL_KERNEL bool await_values(bool has_weights,
                                       const Real (&weights)[Mma::rows][Mma::keys]) {
    if (is_seed_tile() || !may_be_weightless(tile())) return has_weights;
    expects_weight_ = votes_.any(has_weights && any_in_use(weights));
    if (expects_weight_ && current_.content != Content::both) {
      copy_and_wait<Mma>(arch_, values_, tile().first_key, tile().keys, values());
      arch_.barrier();
    }
    return expects_weight_ && has_weights;
  }

 private:
  enum class Content { seed, keys, both };

  struct Fetched {
    Tile tile;
    Content content;
  };

  HEED_DETAIL_KERNEL int depth() const { return shares_ ? shared_depth : buffers; }
  HEED_DETAIL_KERNEL Address place_bytes() const {
    return shares_ ? Layout::values : Layout::buffer_bytes;
  }
  HEED_DETAIL_KERNEL Address last_place() const {
    return Layout::first_buffer + (depth() - 1) * place_bytes();
  }
  HEED_DETAIL_KERNEL Address after(Address place) const {
    return place == last_place() ? Layout::first_buffer : place + place_bytes();
  }

  /// Whether it is worth a vote to find out that a tile has no weight.
  HEED_DETAIL_KERNEL bool may_be_weightless(const Tile& of) const {
    return !shares_ && (reads_key<typename Fused::score_type> || (Fused::masks && !of.full));
  }

  /// Starts to copy the next tile, as the n-th of those in flight.
  HEED_DETAIL_KERNEL void fetch(int n) {
    Fetched fetched{seed_, Content::seed};
    if (seed_.keys == 0) {
      fetched.tile = walk_.next();
      fetched.content =
          expects_weight_ || !may_be_weightless(fetched.tile) ? Content::both : Content::keys;
    }
    seed_.keys = 0;
    const Tile& next = fetched.tile;
    if (next.keys > 0) start(keys_, next, free_);
    if (next.keys > 0 && copies_values(fetched)) start(values_, next, free_ + Layout::values);
    Mma::commit_copies(arch_);
    free_ = after(free_);
    HEED_DETAIL_UNROLL
    for (int place = 0; place < in_flight; ++place) {
      if (place == n) queue_[place] = fetched;
    }
  }

  /// With one buffer nothing is computed meanwhile, so there is no need to stage chunks.
  template <class Copy>
  HEED_DETAIL_KERNEL static void start(Copy& copy, const Tile& of, Address to) {
    if constexpr (buffers > 1) {
      copy.start(of.first_key, of.keys, to);
    } else {
      copy.start_unstaged(of.first_key, of.keys, to);
    }
  }

  HEED_DETAIL_KERNEL bool copies_values(const Fetched& fetched) const {
    return fetched.content == Content::both && !shares_;
  }

  /// Completes the thread's copies of the current tile.
  HEED_DETAIL_KERNEL void land() {
    if constexpr (buffers > 1) {
      keys_.finish(keys());
      if (copies_values(current_)) values_.finish(values());
    }
    if (shares_) {
      Mma::template await_copy_groups<in_flight - 1>(arch_);
    } else {
      Mma::template await_copy_groups<(buffers > 2 ? buffers - 2 : 0)>(arch_);
    }
    keys_.widen(keys());
    if (copies_values(current_)) values_.widen(values());
  }

  HEED_DETAIL_KERNEL bool any_in_use(const Real (&weights)[Mma::rows][Mma::keys]) const {
    bool any = false;
    HEED_DETAIL_UNROLL
    for (int r = 0; r < Mma::rows; ++r) {
      bool in_row = false;
      HEED_DETAIL_UNROLL
      for (const Real weight : weights[r]) in_row = either(in_row, weight != 0);
      any = either(any,
                   both(in_row, arch_.warp() * Mma::warp_rows + Mma::row(arch_.lane(), r) < rows_));
    }
    return any;
  }

  static constexpr int in_flight = std::max(shared_depth - 1, 1);

  Arch& arch_;
  int rows_;
  bool shares_;
  CacheCopy<Mma, Traits, Side::keys> keys_;
  CacheCopy<Mma, Traits, Side::values> values_;
  TileWalk<Mma, Fused, Traits> walk_;
  TeamVotes<Mma> votes_;
  Tile seed_;  ///< empty once it has been fetched
  bool expects_weight_;
  Address buffer_;
  Address free_ = Layout::first_buffer;
  Fetched current_{};
  Fetched queue_[in_flight] = {};
};

}  // namespace heed::detail::gpu
