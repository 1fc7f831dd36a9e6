#pragma once

// The kernel for a form with a supplier. A team stays on its multiprocessor for task after task.
// One warpgroup, the supplier, claims the tasks, walks their tiles and copies them, running ahead
// into the next task. The other warps run the main loop of attention.hpp and nothing else.

#include <cstdint>

#include "heed/detail/core/problem.hpp"
#include "heed/detail/gpu/attention.hpp"
#include "heed/detail/gpu/common/config.hpp"
#include "heed/detail/gpu/common/task.hpp"
#include "heed/detail/gpu/common/tile_fetch.hpp"
#include "heed/detail/gpu/sm90/pipeline.hpp"

namespace heed::detail::gpu {

/// Where a team's tasks come from. It starts with the one of its own number.
struct TaskSource {
  std::int64_t first;
  std::int64_t teams;
  unsigned long long* claimed;  ///< counts from 0 those taken since; null if there are no more
};

template <class Form, class Fused, class Traits>
class Supplier {
  using Machine = typename Form::machine_type;
  static constexpr int team_rows = Form::warps * Form::warp_rows;

  /// It learns only afterwards which tasks need another attempt, so it keeps records of this many:
  /// the task's number, and the votes of two attempts.
  static constexpr int records = 32;
  static_assert(Ring<Form>::end + records * chunk_bytes <= ScratchLayout<Form>::bytes);
  static_assert(team_rows <= 2 * Form::tile_keys, "Q goes through one buffer");

 public:
  HEED_DETAIL_KERNEL Supplier(Machine& machine, const Problem& problem, const Fused& fused,
                              Ring<Form>& ring, const TaskSource& source)
      : machine_(machine), problem_(problem), fused_(fused), ring_(ring), source_(source) {}

  /// Passes alternate: the first attempts at some tasks, and then any further attempts at those.
  HEED_DETAIL_KERNEL void run() {
    int count = records;
    HEED_DETAIL_ROLLED
    for (bool again = false;; again = !again) {
      HEED_DETAIL_ROLLED
      for (int n = 0; n < count; ++n) {
        const Address record = Ring<Form>::end + n * chunk_bytes;
        if (again || claim(record)) {
          attempt(record, again);
        } else {
          count = n;
        }
      }
      if (again && count < records) break;
      ring_.drain();
    }
    ring_.await_free();
    ring_.send(Parcel::stop);
  }

 private:
  HEED_DETAIL_KERNEL static Address vote(Address record, int attempt) {
    return record + 8 + 4 * attempt;
  }

  HEED_DETAIL_KERNEL std::uint32_t word(Address address) const {
    return machine_.uniform(machine_.template load<std::int32_t>(address));
  }
  HEED_DETAIL_KERNEL std::int64_t index_in(Address record) const {
    return std::int64_t{word(record + 4)} << 32 | word(record);
  }

  HEED_DETAIL_KERNEL bool claim(Address record) {
    const std::int64_t tasks = task_count(problem_, team_rows);
    if (machine_.warp() == Form::warps && machine_.lane() == 0) {
      std::int64_t index = started_ ? tasks : source_.first;
      if (started_ && source_.claimed != nullptr)
        index = source_.teams + machine_.count(source_.claimed);
      machine_.store(record, Pack<std::int64_t, 2>{index, 0});
    }
    started_ = true;
    machine_.supplier_barrier();
    return index_in(record) < tasks;
  }

  HEED_DETAIL_KERNEL void attempt(Address record, bool again) {
    const int last = again ? static_cast<int>(last_attempt<typename Form::Element>) : 0;
    HEED_DETAIL_ROLLED
    for (int number = again ? 1 : 0; number <= last; ++number) {
      if (again && word(vote(record, number - 1)) == 0) return;
      const Task task = uniform(machine_, task_of(problem_, team_rows, index_in(record)));
      supply({task, static_cast<Attempt>(number), vote(record, number)});
      if (again) ring_.drain();
    }
  }

  HEED_DETAIL_KERNEL void supply(const Job& job) {
    ring_.await_free();
    fetch_rows<Form, team_rows>(queries_of<Form>(machine_, problem_, job.task),
                                own_rows<Form>(job.task), 0, ring_.buffer());
    ring_.send(job);
    TileFetch<Form, Fused, Traits> fetch(machine_, problem_, fused_, job.task.pairs, job.attempt);
    HEED_DETAIL_ROLLED
    while (true) {
      const Tile tile = fetch.find();
      if (tile.keys == 0) return;
      ring_.await_free();
      fetch.start(tile, ring_.buffer());
      ring_.send(tile.full ? Parcel::full_tile : Parcel::partial_tile, tile);
    }
  }

  Machine& machine_;
  const Problem& problem_;
  const Fused& fused_;
  Ring<Form>& ring_;
  TaskSource source_;
  bool started_ = false;
};

/// Every thread of a team calls this: those of `Form::warps`, and then the supplier's.
template <class Form, class Traits, class Fused>
HEED_DETAIL_KERNEL void run_supplied(typename Form::machine_type& machine, const Problem& problem,
                                     const Fused& fused, const TaskSource& source) {
  Ring<Form> ring(machine);
  if (machine.warp() >= Form::warps) {
    machine.template give_up_registers<Form::supplier_registers>();
    Supplier<Form, Fused, Traits>(machine, problem, fused, ring, source).run();
  } else {
    machine.template take_registers<Form::registers>();
    std::uint32_t pending = 0;
    HEED_DETAIL_ROLLED
    for (ring.receive(); ring.parcel() != Parcel::stop;) {
      if (ring.parcel() == Parcel::pause) {
        ring.next();
        continue;
      }
      Job job = ring.job();
      job.task.pairs.first_key_index = problem.shape.keys.first;
      Attention<Form, Fused, Traits> attention(machine, problem, fused, job.task);
      attention.load_queries(ring.buffer());
      pending = attention.attend(ring, job.attempt, pending);
      if (pending != 0 && job.attempt != last_attempt<typename Form::Element>)
        machine.store(job.vote, std::uint32_t{1});
      attention.clear_unused_rows();
    }
  }
}

}  // namespace heed::detail::gpu
