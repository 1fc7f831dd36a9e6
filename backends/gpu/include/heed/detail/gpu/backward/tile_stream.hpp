#pragma once

#include "heed/detail/gpu/backward/call.hpp"
#include "heed/detail/gpu/backward/walk.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/hoisted_terms.hpp"
#include "heed/detail/gpu/common/operands.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"

namespace heed::detail::gpu {

/// The tiles of one head of a backward task: of K and V, or if `Transposed`, of Q and dO with their
/// rows' states. The next is fetched while one is computed. One barrier a tile ensures both that a
/// copy is complete and that every warp is done with the other buffer.
template <class Mma, class Fused, class Derived, class Traits, bool Transposed>
class TileStream {
  using Arch = typename Mma::arch_type;
  using State = StoredState<typename Mma::Real>;
  using Layout = ScratchLayout<Mma>;
  static constexpr bool has_first = !Traits::given_scores;
  static constexpr bool has_second = Traits::stop == Stop::output;
  static constexpr bool has_states = Transposed && Traits::stop != Stop::scores;
  static constexpr int chunks_per_state = sizeof(State) / chunk_bytes;
  static_assert(Mma::buffers == 2 && chunks_per_state * Mma::tile_keys <= Mma::copying_threads);

 public:
  /// Starts to fetch the first tile.
  HEED_DETAIL_KERNEL TileStream(Arch& arch, const BackwardCall<Fused, Derived>& call,
                                const Task& task)
      : arch_(arch),
        call_(call),
        pairs_(task.pairs),
        columns_(task.columns),
        first_(arch, rows_of(Transposed ? call.problem.q : call.problem.k)),
        second_(arch, rows_of(Transposed ? call.gradients.d_out : call.problem.v)),
        walk_(arch, call, task.pairs, task.columns) {
    prefetch();
  }

  /// Waits until the next tile is in scratch. Returns false if none is left.
  HEED_DETAIL_KERNEL bool next() {
    buffer_ = other(buffer_);
    tile_ = next_;
    if (tile_.keys > 0) {
      if constexpr (has_first) first_.finish(buffer_);
      if constexpr (has_second) second_.finish(buffer_ + Layout::values);
      if (copies_state()) Mma::finish_copy(arch_, staged_state_, own_state_chunk(buffer_));
    }
    Mma::await_copies(arch_);
    arch_.barrier();
    if (tile_.keys == 0) return false;
    prefetch();
    return true;
  }

  HEED_DETAIL_KERNEL const Tile& tile() const { return tile_; }
  HEED_DETAIL_KERNEL Address buffer() const { return buffer_; }

  /// That of the thread's i-th query. One that is not in use has zeros.
  HEED_DETAIL_KERNEL auto state(int i) const {
    const Address first = buffer_ + Layout::row_states + Mma::key(arch_.lane(), 0) * sizeof(State);
    return arch_.template load<State>(first + Mma::key(0, i) * sizeof(State)).state;
  }

 private:
  using Rows = PlainRows<typename Mma::Element>;

  HEED_DETAIL_KERNEL StreamedRows<Mma, Rows> rows_of(const Array& operand) const {
    const std::int64_t head = Transposed ? pairs_.heads.begin : kv_head_of(pairs_);
    return streamed<Mma>(Rows{{operand, pairs_.batches.begin, head}}, columns_);
  }

  /// A thread's chunk of the states of the next tile's queries.
  HEED_DETAIL_KERNEL const Chunk* next_states(int chunk) const {
    if constexpr (is_gathering<Mma>) {
      const int query = columns_[next_.first_key + min(chunk / chunks_per_state, next_.keys - 1)];
      return reinterpret_cast<const Chunk*>(
                 &call_.state(pairs_.batches.begin, pairs_.heads.begin, query)) +
             chunk % chunks_per_state;
    } else {
      return reinterpret_cast<const Chunk*>(&call_.state(pairs_, next_.first_key)) + chunk;
    }
  }

  HEED_DETAIL_KERNEL static Address other(Address buffer) {
    return Layout::first_buffer + Layout::last_buffer - buffer;
  }
  HEED_DETAIL_KERNEL bool copies_state() const {
    return has_states && thread_of<Mma>(arch_) < chunks_per_state * Mma::tile_keys;
  }
  HEED_DETAIL_KERNEL Address own_state_chunk(Address buffer) const {
    return buffer + Layout::row_states + thread_of<Mma>(arch_) * chunk_bytes;
  }

  HEED_DETAIL_KERNEL void prefetch() {
    next_ = walk_.next();
    if (next_.keys == 0) return;
    const Address to = other(buffer_);
    if constexpr (has_first) first_.start(next_.first_key, next_.keys, to);
    if constexpr (has_second) second_.start(next_.first_key, next_.keys, to + Layout::values);
    if (copies_state()) {
      const auto chunk = static_cast<int>(thread_of<Mma>(arch_));
      staged_state_ = Mma::start_copy(arch_, next_states(chunk),
                                      chunk < chunks_per_state * next_.keys, own_state_chunk(to));
    }
    HoistedTerms<Mma, typename Fused::score_type, Transposed>::fill_lines(arch_, call_.fused.score,
                                                                          pairs_, next_, to);
  }

  Arch& arch_;
  const BackwardCall<Fused, Derived>& call_;
  const Region& pairs_;
  const Columns& columns_;
  TileCopy<Mma, typename Mma::KeyTile, StreamedRows<Mma, Rows>> first_;
  TileCopy<Mma, typename Mma::ValueTile, StreamedRows<Mma, Rows>> second_;
  typename Mma::Staged staged_state_ = {};
  GradientWalk<Mma, Fused, Traits, Transposed> walk_;
  Tile tile_{};
  Tile next_{};
  Address buffer_ = Layout::last_buffer;
};

}  // namespace heed::detail::gpu
