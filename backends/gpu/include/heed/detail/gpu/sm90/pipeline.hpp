#pragma once

// The circular queue in scratch through which the producer warpgroup hands buffers to the
// consumers.

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/non_finite.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/common/tile_iterator.hpp"

namespace heed::detail::gpu {

/// What a buffer holds. Any message but a tile ends the current task.
enum class Message { partial_tile, full_tile, queries, pause, stop };

/// One pass over a task's keys: the first, or a retry.
struct TaskPass {
  Task task;
  Retry retry;
  Address vote;  ///< a word that consumers set if the task needs another retry
};

/// One thread's position in the pipeline. Each buffer has a header and two mbarriers: `full`, at
/// which the producer's threads arrive, and `free`, at which the consumer warps arrive.
template <class Mma>
class TilePipeline {
  using Arch = typename Mma::arch_type;
  using Layout = ScratchLayout<Mma>;
  /// A buffer's entry: 8 bytes of header, 40 of TaskPass, and the two mbarriers.
  static constexpr Address entry_bytes = 4 * chunk_bytes;

 public:
  /// The first byte of scratch after the pipeline's own.
  static constexpr Address end = Layout::control + Layout::buffers * entry_bytes;

  /// All the team's threads must construct it together.
  HEED_DETAIL_KERNEL explicit TilePipeline(Arch& arch) : arch_(arch) {
    if (arch.warp() == 0 && arch.lane() < Layout::buffers) {
      arch.mbarrier_init(full(arch.lane()), Mma::copying_threads);
      arch.mbarrier_init(free(arch.lane()), Mma::warps);
    }
    arch.barrier();
  }

  HEED_DETAIL_KERNEL Address buffer() const { return index_ * Layout::buffer; }

  // For the producer. A wait for parity 1 on a new mbarrier returns at once, so buffers start free.

  HEED_DETAIL_KERNEL void await_free() const { arch_.mbarrier_wait(free(index_), phase_ ^ 1); }

  /// The buffer is full once every thread has called this, and its copies have landed.
  HEED_DETAIL_KERNEL void send(Message message, const Tile& tile = {}) {
    if (writes_headers())
      arch_.store(entry(index_),
                  Words<2>{tile.first_key, tile.keys << 8 | static_cast<int>(message)});
    arch_.mbarrier_arrive_after_copies(full(index_));
    advance();
  }

  HEED_DETAIL_KERNEL void send(const TaskPass& pass) {
    if (writes_headers()) {
      const Region& pairs = pass.task.pairs;
      const auto word = [](auto x) { return static_cast<std::int32_t>(x); };
      arch_.store(entry(index_) + 8, Words<2>{word(pass.vote), word(pairs.heads_per_kv_head)});
      arch_.store(entry(index_) + 16, Words<4>{word(pairs.batches.begin), word(pairs.heads.begin),
                                               word(pairs.query_offset), word(pairs.key_offset)});
      arch_.store(entry(index_) + 32,
                  Words<4>{word(pairs.queries.begin), word(pairs.queries.size()), pass.task.rows,
                           word(pass.retry)});
    }
    send(Message::queries);
  }

  /// Returns when the consumers have finished with everything sent so far.
  HEED_DETAIL_KERNEL void drain() {
    await_free();
    const TilePipeline before = *this;
    send(Message::pause);
    arch_.mbarrier_wait(free(before.index_), before.phase_);
  }

  // For the consumers.

  HEED_DETAIL_KERNEL void receive() {
    arch_.mbarrier_wait(full(index_), phase_);
    arch_.fence_proxy_async();
    header_ = read<2>(0);
  }

  /// Frees the buffer and receives the next. Returns whether that is a tile.
  HEED_DETAIL_KERNEL bool next() {
    arch_.mbarrier_arrive_as_warp(free(index_));
    advance();
    receive();
    return message() <= Message::full_tile;
  }

  HEED_DETAIL_KERNEL Message message() const {
    return static_cast<Message>(header_.values[1] & 0xff);
  }

  HEED_DETAIL_KERNEL Tile tile() const {
    return {header_.values[0], header_.values[1] >> 8, message() == Message::full_tile};
  }

  /// The pass that a `queries` message starts. Its region has no keys, as those come with the
  /// tiles.
  HEED_DETAIL_KERNEL TaskPass pass() const {
    const auto [vote, heads_per_kv_head] = read<2>(8).values;
    const auto [batch, head, query_offset, key_offset] = read<4>(16).values;
    const auto [first, used, rows, retry] = read<4>(32).values;
    const auto range = [](std::uint32_t begin, std::int64_t size) {
      return Range{begin, begin + size};
    };
    return {{{range(batch, 1),
              range(head, 1),
              range(first, used),
              {},
              query_offset,
              key_offset,
              heads_per_kv_head},
             rows},
            static_cast<Retry>(retry),
            static_cast<Address>(vote)};
  }

 private:
  template <int Count>
  using Words = Pack<std::int32_t, Count>;

  HEED_DETAIL_KERNEL static Address entry(Address index) {
    return Layout::control + index * entry_bytes;
  }
  HEED_DETAIL_KERNEL static Address full(Address index) { return entry(index) + 48; }
  HEED_DETAIL_KERNEL static Address free(Address index) { return entry(index) + 56; }

  template <int Count>
  HEED_DETAIL_KERNEL Words<Count> read(Address offset) const {
    auto words = arch_.template load<Words<Count>>(entry(index_) + offset);
    HEED_DETAIL_UNROLL
    for (std::int32_t& word : words.values) word = arch_.uniform(word);
    return words;
  }

  HEED_DETAIL_KERNEL bool writes_headers() const {
    return arch_.warp() == Mma::warps && arch_.lane() == 0;
  }

  HEED_DETAIL_KERNEL void advance() {
    if (++index_ < Layout::buffers) return;
    index_ = 0;
    phase_ ^= 1;
  }

  Arch& arch_;
  Address index_ = 0;
  int phase_ = 0;  ///< the parity of the current trip round the buffers
  Words<2> header_{};
};

}  // namespace heed::detail::gpu
