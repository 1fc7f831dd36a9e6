#pragma once

// The queue in scratch by which a supplier's warps hand buffers to those that compute.

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/common/tile_walk.hpp"
#include "heed/detail/gpu/common/values.hpp"

namespace heed::detail::gpu {

/// What a buffer holds. Any but a tile ends the task before it.
enum class Parcel { partial_tile, full_tile, queries, pause, stop };

/// One attempt at a task.
struct Job {
  Task task;
  Attempt attempt;
  Address vote;  ///< to be set if it needs another
};

/// One side's place in the ring. Each buffer has a label, a signal that it is full, and one that it
/// is free; a signal completes a phase whenever all of a side have arrived.
template <class Form>
class Ring {
  using Machine = typename Form::machine_type;
  using Layout = ScratchLayout<Form>;
  static constexpr Address entry_bytes = 4 * chunk_bytes;

 public:
  /// The first byte that it leaves free.
  static constexpr Address end = Layout::control + Layout::buffers * entry_bytes;

  /// All the team's threads make one together.
  HEED_DETAIL_KERNEL explicit Ring(Machine& machine) : machine_(machine) {
    if (machine.warp() == 0 && machine.lane() < Layout::buffers) {
      machine.make_signal(full(machine.lane()), Form::copying_threads);
      machine.make_signal(free(machine.lane()), Form::warps);
    }
    machine.barrier();
  }

  HEED_DETAIL_KERNEL Address buffer() const { return index_ * Layout::buffer; }

  // For the supplier. A new signal counts as having completed an odd phase.

  HEED_DETAIL_KERNEL void await_free() const { machine_.await_signal(free(index_), lap_ ^ 1); }

  /// The buffer is full once every thread has called this, and its copies have landed.
  HEED_DETAIL_KERNEL void send(Parcel parcel, const Tile& tile = {}) {
    if (writes_labels())
      machine_.store(entry(index_),
                     Words<2>{tile.first_key, tile.keys << 8 | static_cast<int>(parcel)});
    machine_.arrive_after_copies(full(index_));
    advance();
  }

  HEED_DETAIL_KERNEL void send(const Job& job) {
    if (writes_labels()) {
      const Region& pairs = job.task.pairs;
      const auto word = [](auto x) { return static_cast<std::int32_t>(x); };
      machine_.store(entry(index_) + 8, Words<2>{word(job.vote), word(pairs.heads_per_kv_head)});
      machine_.store(entry(index_) + 16,
                     Words<4>{word(pairs.batches.begin), word(pairs.heads.begin),
                              word(pairs.query_offset), word(pairs.key_offset)});
      machine_.store(entry(index_) + 32,
                     Words<4>{word(pairs.queries.begin), word(pairs.queries.size()), job.task.rows,
                              word(job.attempt)});
    }
    send(Parcel::queries);
  }

  /// Returns when all that was sent has been dealt with.
  HEED_DETAIL_KERNEL void drain() {
    await_free();
    const Ring before = *this;
    send(Parcel::pause);
    machine_.await_signal(free(before.index_), before.lap_);
  }

  // For the warps that compute.

  HEED_DETAIL_KERNEL void receive() {
    machine_.await_signal(full(index_), lap_);
    machine_.show_scratch_to_products();
    label_ = read<2>(0);
  }

  /// Frees the buffer and receives the next. Returns whether that is a tile.
  HEED_DETAIL_KERNEL bool next() {
    machine_.arrive_as_warp(free(index_));
    advance();
    receive();
    return parcel() <= Parcel::full_tile;
  }

  HEED_DETAIL_KERNEL Parcel parcel() const { return static_cast<Parcel>(label_.values[1] & 0xff); }

  HEED_DETAIL_KERNEL Tile tile() const {
    return {label_.values[0], label_.values[1] >> 8, parcel() == Parcel::full_tile};
  }

  /// Its region has no keys: those come with the tiles.
  HEED_DETAIL_KERNEL Job job() const {
    const auto [vote, heads_per_kv_head] = read<2>(8).values;
    const auto [batch, head, query_offset, key_offset] = read<4>(16).values;
    const auto [first, used, rows, attempt] = read<4>(32).values;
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
            static_cast<Attempt>(attempt),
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
    auto words = machine_.template load<Words<Count>>(entry(index_) + offset);
    HEED_DETAIL_UNROLL
    for (std::int32_t& word : words.values) word = machine_.uniform(word);
    return words;
  }

  HEED_DETAIL_KERNEL bool writes_labels() const {
    return machine_.warp() == Form::warps && machine_.lane() == 0;
  }

  HEED_DETAIL_KERNEL void advance() {
    if (++index_ < Layout::buffers) return;
    index_ = 0;
    lap_ ^= 1;
  }

  Machine& machine_;
  Address index_ = 0;
  int lap_ = 0;  ///< its parity
  Words<2> label_{};
};

}  // namespace heed::detail::gpu
