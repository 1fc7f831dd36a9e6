// The decode kernel: cuts the decoded sequences into tasks, and hands them to the threads.

#include <algorithm>
#include <cstdint>
#include <new>
#include <span>

#include "cpu/src/common/operands.hpp"
#include "cpu/src/common/work_queue.hpp"
#include "cpu/src/decode/plan.hpp"
#include "cpu/src/decode/results.hpp"
#include "cpu/src/decode/worker.hpp"
#include "heed/detail/cpu/decode_kernel.hpp"

namespace heed::detail::cpu {
namespace {

/// Head groups are widened only while each thread keeps this many tasks. With fewer, the threads
/// would wait long for the last one.
constexpr std::int64_t tasks_per_thread = 8;

/// Items are stacked only while each thread keeps this many tasks.
constexpr std::int64_t stacked_tasks_per_thread = 2;

/// Whether items may be stacked. A transform of K or V may differ from item to item.
template <class Real>
bool may_stack(const Problem& problem, const FormulaFunctions<Real>& functions) {
  return shares_cache(problem) && is_read_as_stored(problem, functions, Side::keys) &&
         is_read_as_stored(problem, functions, Side::values);
}

/// Room for the items of a task.
template <class Real>
DecodeItem* take_items(Scratch<Real>& scratch) {
  return static_cast<DecodeItem*>(
      scratch.take_bytes(max_stacked_rows * std::int64_t{sizeof(DecodeItem)}));
}

template <class Visit>
void for_each_decoded(const Problem& problem, const Visit& visit) {
  for (std::int64_t batch = 0; problem.heads() > 0 && batch < problem.batches(); ++batch) {
    if (const Region sequence = problem.sequence(batch); is_decoded(problem, sequence))
      visit(DecodeSequence(sequence));
  }
}

/// The keys from the first tile that the mask's bounds do not rule out, to the last such tile.
template <class Real>
Range kept_keys(const FormulaFunctions<Real>& functions, const Region& sequence) {
  const Range none{sequence.keys.begin, sequence.keys.begin};
  if (sequence.empty()) return none;
  const auto coverage = [&](Range keys) { return functions.coverage(sequence.with_keys(keys)); };
  const KeyTile first =
      KeptTiles<KeyOrder::ascending>(sequence.keys, max_decode_keys).next(coverage);
  if (!first) return none;
  const KeyTile last =
      KeptTiles<KeyOrder::descending>({first.keys.begin, sequence.keys.end}, max_decode_keys)
          .next(coverage);
  return {first.keys.begin, std::max(first.keys.end, last.keys.end)};
}

}  // namespace

template <class Real>
DecodeKernel<Real>::DecodeKernel(const Problem& problem, const FormulaFunctions<Real>& functions,
                                 int threads)
    : problem_(problem), functions_(functions), threads_(threads) {
  plan_.tile_keys = max_decode_keys;
  for_each_decoded(problem, [&](const DecodeSequence& sequence) {
    const std::int64_t splits =
        most_splits(problem.keys(), min_split_keys, sequence.chunks) / sequence.chunks;
    ++sequence_count_;
    group_count_ += sequence.groups();
    if (splits > 1) partial_count_ += sequence.rows() * splits;
    DecodeSequence widest = sequence;
    widest.widen_groups(problem, max_kv_heads);
    plan_.block_rows = std::max(
        {plan_.block_rows, widest.chunk_heads * sequence.pairs.queries.size(), std::int64_t{1}});
  });
  if (may_stack(problem, functions)) {
    plan_.block_rows =
        std::max(plan_.block_rows, std::min(plan_.block_rows * sequence_count_, max_stacked_rows));
  }
}

template <class Real>
std::int64_t DecodeKernel<Real>::shared_bytes() const {
  if (sequence_count_ == 0) return 0;
  return sequence_count_ * std::int64_t{sizeof(DecodeSequence)} +
         group_count_ * std::int64_t{sizeof *finished_} +
         partial_count_ * DecodeResults<Real>::pitch(problem_) * std::int64_t{sizeof(Real)};
}

template <class Real>
void DecodeKernel<Real>::share(std::byte* memory) {
  partials_ = reinterpret_cast<Real*>(memory);
  finished_ = reinterpret_cast<std::int64_t*>(partials_ + partial_count_ *
                                                              DecodeResults<Real>::pitch(problem_));
  sequences_ = reinterpret_cast<DecodeSequence*>(finished_ + group_count_);
  std::fill_n(finished_, group_count_, 0);
  DecodeSequence* next = sequences_;
  std::int64_t groups = 0;
  std::int64_t partials = 0;
  const bool stacks = sequence_count_ > 1 && may_stack(problem_, functions_);
  for_each_decoded(problem_, [&](DecodeSequence sequence) {
    sequence.narrow(kept_keys(functions_, sequence.pairs));
    const std::int64_t own_tasks = sequence.groups() * sequence.splits;
    sequence.first_task = plan_.tasks;
    if (!stacks) {
      sequence.widen_groups(problem_,
                            own_tasks / divide_up(tasks_per_thread * threads_, sequence_count_));
    } else if (next != sequences_ && sequence.lines_up_with(next[-1]) &&
               next[-1].stacked_on + 1 <
                   std::min(sequence.most_stacked(),
                            own_tasks * sequence_count_ / (stacked_tasks_per_thread * threads_))) {
      sequence.stacked_on = next[-1].stacked_on + 1;
      sequence.first_task = next[-1].first_task;
    }
    sequence.first_group = groups;
    sequence.first_partial = partials;
    plan_.tasks = std::max(plan_.tasks, sequence.first_task + sequence.groups() * sequence.splits);
    groups += sequence.groups();
    if (sequence.splits > 1) partials += sequence.rows() * sequence.splits;
    new (next++) DecodeSequence(sequence);
  });
}

template <class Real>
std::size_t DecodeKernel<Real>::scratch_bytes() const {
  const Context<Real> context{problem_, functions_, tile_ops<Real>(), plan_, nullptr};
  const DecodeResults<Real> results(context, finished_, partials_);
  Scratch<Real> measure(nullptr);
  const DecodeWorker<Real> worker(context, measure, results);
  take_items(measure);
  return measure.bytes();
}

template <class Real>
KernelChoice DecodeKernel<Real>::choice() const {
  const TileOps<Real>& ops = tile_ops<Real>();
  return {DecodeWorker<Real>::name, ops.target, ops.isa, ops.lanes, plan_};
}

template <class Real>
std::span<const DecodeSequence> DecodeKernel<Real>::stack_of(std::int64_t task) const {
  const DecodeSequence* const end = std::ranges::upper_bound(
      sequences_, sequences_ + sequence_count_, task, {}, &DecodeSequence::first_task);
  return {end - 1 - end[-1].stacked_on, end};
}

template <class Real>
void DecodeKernel<Real>::work(void* memory) {
  const Context<Real> context{problem_, functions_, tile_ops<Real>(), plan_, nullptr};
  const DecodeResults<Real> results(context, finished_, partials_);
  Scratch<Real> scratch(memory);
  DecodeWorker<Real> worker(context, scratch, results);
  DecodeItem* const items = take_items(scratch);
  WorkQueue(next_task_, plan_.tasks, workers(), true)
      .for_each(functions_.between_tasks, [&](std::int64_t index, std::int64_t upcoming) {
        const DecodeTask task = task_of(stack_of(index), index, items);
        if (task.split == 0) {
          task.for_each_head([&](const Region& pairs, std::int64_t) {
            const Range rows = problem_.rows_of(pairs.batches.begin);
            if (rows.size() > pairs.queries.size()) clear_unused_rows(context, pairs, rows);
          });
        }
        if (task.rows() == 0) return;
        worker.run(task,
                   upcoming >= 0 ? stack_of(upcoming).front().part_in(upcoming).pairs : Region{});
      });
}

template class DecodeKernel<float>;
template class DecodeKernel<double>;

}  // namespace heed::detail::cpu
