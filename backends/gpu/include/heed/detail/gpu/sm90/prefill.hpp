#pragma once

// Hopper's prefill kernel, which is persistent and warp-specialised, as in FlashAttention-3. A team
// stays on its multiprocessor for task after task. One warpgroup, the producer, claims tasks, finds
// their tiles and copies them, running ahead into the next task. The other warps, the consumers,
// run only the main loop of forward_loop.hpp.

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/non_finite.hpp"
#include "heed/detail/gpu/common/operands.hpp"
#include "heed/detail/gpu/common/scratch_layout.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/common/tile_fetch.hpp"
#include "heed/detail/gpu/forward_loop.hpp"
#include "heed/detail/gpu/sm90/pipeline.hpp"

namespace heed::detail::gpu {

/// Where a team's tasks come from. Its first task has the team's own index, and it claims later
/// ones from an atomic counter.
struct WorkQueue {
  std::int64_t first;
  std::int64_t teams;
  unsigned long long* claimed;  ///< counts the later tasks taken; null if there are none
};

template <class Mma, class Fused, class Traits>
class Producer {
  using Arch = typename Mma::arch_type;
  static constexpr int team_rows = Mma::warps * Mma::warp_rows;

  /// The producer runs ahead, so it learns only later which tasks need a retry. It keeps a record
  /// of up to this many tasks, and drains the pipeline once for all of them. A record is one chunk:
  /// the task's index, and the votes after its first two passes.
  static constexpr int records = 32;
  static_assert(TilePipeline<Mma>::end + records * chunk_bytes <= ScratchLayout<Mma>::bytes);
  static_assert(team_rows <= 2 * Mma::tile_keys, "Q goes through one buffer");

 public:
  HEED_DETAIL_KERNEL Producer(Arch& arch, const Problem& problem, const Fused& fused,
                              TilePipeline<Mma>& pipeline, const WorkQueue& queue)
      : arch_(arch), problem_(problem), fused_(fused), pipeline_(pipeline), queue_(queue) {}

  /// Alternates between the first passes of up to `records` tasks, and any retries of those.
  HEED_DETAIL_KERNEL void run() {
    int count = records;
    HEED_DETAIL_ROLLED
    for (bool retrying = false;; retrying = !retrying) {
      HEED_DETAIL_ROLLED
      for (int n = 0; n < count; ++n) {
        const Address record = TilePipeline<Mma>::end + n * chunk_bytes;
        if (retrying || claim(record)) {
          produce_passes(record, retrying);
        } else {
          count = n;
        }
      }
      if (retrying && count < records) break;
      pipeline_.drain();
    }
    pipeline_.await_free();
    pipeline_.send(Message::stop);
  }

 private:
  HEED_DETAIL_KERNEL static Address vote(Address record, int pass) { return record + 8 + 4 * pass; }

  HEED_DETAIL_KERNEL std::uint32_t word(Address address) const {
    return arch_.uniform(arch_.template load<std::int32_t>(address));
  }
  HEED_DETAIL_KERNEL std::int64_t index_in(Address record) const {
    return std::int64_t{word(record + 4)} << 32 | word(record);
  }

  HEED_DETAIL_KERNEL bool claim(Address record) {
    const std::int64_t tasks = task_count(problem_, team_rows);
    if (arch_.warp() == Mma::warps && arch_.lane() == 0) {
      std::int64_t index = started_ ? tasks : queue_.first;
      if (started_ && queue_.claimed != nullptr)
        index = queue_.teams + arch_.fetch_increment(queue_.claimed);
      arch_.store(record, Pack<std::int64_t, 2>{index, 0});
    }
    started_ = true;
    arch_.producer_barrier();
    return index_in(record) < tasks;
  }

  HEED_DETAIL_KERNEL void produce_passes(Address record, bool retrying) {
    const int last = retrying ? static_cast<int>(last_retry<typename Mma::Element>) : 0;
    HEED_DETAIL_ROLLED
    for (int number = retrying ? 1 : 0; number <= last; ++number) {
      if (retrying && word(vote(record, number - 1)) == 0) return;
      const Task task = uniform(arch_, task_of(problem_, team_rows, index_in(record)));
      produce({task, static_cast<Retry>(number), vote(record, number)});
      if (retrying) pipeline_.drain();
    }
  }

  HEED_DETAIL_KERNEL void produce(const TaskPass& pass) {
    pipeline_.await_free();
    fetch_rows<Mma, team_rows>(queries_of<Mma>(arch_, problem_, pass.task),
                               own_rows<Mma>(pass.task), 0, pipeline_.buffer());
    pipeline_.send(pass);
    TileFetch<Mma, Fused, Traits> fetch(arch_, problem_, fused_, pass.task.pairs, pass.retry);
    HEED_DETAIL_ROLLED
    while (true) {
      const Tile tile = fetch.find();
      if (tile.keys == 0) return;
      pipeline_.await_free();
      fetch.start(tile, pipeline_.buffer());
      pipeline_.send(tile.full ? Message::full_tile : Message::partial_tile, tile);
    }
  }

  Arch& arch_;
  const Problem& problem_;
  const Fused& fused_;
  TilePipeline<Mma>& pipeline_;
  WorkQueue queue_;
  bool started_ = false;
};

/// The kernel's body. The first `Mma::warps` warps are the consumers, and the rest the producer.
template <class Mma, class Traits, class Fused>
HEED_DETAIL_KERNEL void run_warp_specialised(typename Mma::arch_type& arch, const Problem& problem,
                                             const Fused& fused, const WorkQueue& queue) {
  TilePipeline<Mma> pipeline(arch);
  if (arch.warp() >= Mma::warps) {
    arch.template setmaxnreg_dec<Mma::producer_registers>();
    Producer<Mma, Fused, Traits>(arch, problem, fused, pipeline, queue).run();
  } else {
    arch.template setmaxnreg_inc<Mma::registers>();
    std::uint32_t pending = 0;
    HEED_DETAIL_ROLLED
    for (pipeline.receive(); pipeline.message() != Message::stop;) {
      if (pipeline.message() == Message::pause) {
        pipeline.next();
        continue;
      }
      TaskPass pass = pipeline.pass();
      pass.task.pairs.first_key_index = problem.shape.keys.first;
      Forward<Mma, Fused, Traits> forward(arch, problem, fused, pass.task);
      forward.load_queries(pipeline.buffer());
      pending = forward.attend(pipeline, pass.retry, pending);
      if (pending != 0 && pass.retry != last_retry<typename Mma::Element>)
        arch.store(pass.vote, std::uint32_t{1});
      forward.clear_unused_rows();
    }
  }
}

}  // namespace heed::detail::gpu
