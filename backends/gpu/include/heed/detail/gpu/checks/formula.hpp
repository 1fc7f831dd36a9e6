#pragma once

// The kernel that looks for a pair at which a formula faults. It bounds runs of keys, and evaluates
// only the pairs that the bounds leave undecided.

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>

#include "heed/detail/core/checks/call.hpp"
#include "heed/detail/core/device_fault.hpp"
#include "heed/detail/core/index_ranges.hpp"
#include "heed/detail/core/row_blocks.hpp"
#include "heed/detail/gpu/checks/fault_rules.hpp"
#include "heed/detail/gpu/common/task.hpp"

namespace heed::detail::gpu {

template <class Tree>
inline constexpr std::size_t label_count = 0;
template <class T, class Op, class... Children>
inline constexpr std::size_t label_count<Node<T, Op, Children...>> =
    (std::size_t{is_table<Op> || std::same_as<Op, Confine>} + ... +
     label_count<typename Children::tree_type>);

/// `Fused` has no transforms. A thread takes one block of a head's queries and one split of their
/// keys.
template <class Fused>
class CheckFormula {
  using Real = typename Fused::Real;
  using Score = typename Fused::score_type;
  using Mask = typename Fused::mask_type;
  using Weight = typename Fused::weight_type;
  using Row = typename Fused::value_row_type;

 public:
  static constexpr bool is_possible =
      may_fault<Score> || may_fault<Mask> || may_fault<Weight> || may_fault<Row>;
  /// Whether an undecided pair needs its product of Q and K.
  static constexpr bool needs_scores = score_steers<Score> || score_steers<Mask>;

  CheckFormula(const Problem& call, const Fused& fused) : problem(call), fused_(fused) {
    Label* next = labels_;
    for_each_tree(fused_, [&](const auto& tree) {
      for_each_op(tree, [&]<class Op>([[maybe_unused]] const Op& op) {
        if constexpr (is_table<Op>) *next++ = label_of(*op.info);
        if constexpr (std::same_as<Op, Confine>) *next++ = {op.stage, culprit_named(op.stage, "")};
      });
    });
  }

  /// False if the host's bounds rule a fault out.
  bool is_needed() const {
    if (std::min({problem.batches(), problem.heads(), problem.queries(), problem.keys()}) == 0)
      return false;
    Fused unread = fused_;
    for_each_tree(unread,
                  [](auto& tree) { tree = as_seen_from_host<false>(tree, Contents::anything); });
    const Probe<Real, false> all{box_of_any_settings<Real>(problem), labels_};
    return possible_fault_in(unread, all).happens.hi;
  }

  HEED_DETAIL_FUNCTION std::int64_t threads() const { return row_blocks() * key_splits(); }

  HEED_DETAIL_FUNCTION void operator()(std::int64_t index) const {
    const std::int64_t blocks = row_block_count(problem, block_size);
    const std::int64_t block = index / key_splits() % blocks;
    const std::int64_t head = index / key_splits() / blocks;
    const RowBlock rows = row_block(problem, block_size, head / heads(), block);
    Region pairs = clamped_sequence(problem, rows.batch, head % heads());
    const std::int64_t length = divide_up(pairs.keys.size(), key_splits());
    const std::int64_t first = pairs.keys.begin + index % key_splits() * length;
    pairs.queries = pairs.queries.within(rows.rows);
    pairs.keys = Range{first, first + length}.within(pairs.keys);
    if (!pairs.empty()) search(pairs);
  }

  Problem problem;
  FaultSlot* faults = nullptr;

 private:
  /// The queries of a thread, and the longest run of keys that it checks pair by pair.
  static constexpr std::int64_t block_size = 16;

  template <class Trees, class Visit>
  static void for_each_tree(Trees& fused, const Visit& visit) {
    visit(fused.score);
    visit(fused.mask);
    visit(fused.weight);
    if constexpr (Fused::has_value_term) visit(fused.value_row);
  }

  static Label label_of(const TableInfo& table) {
    Label label{&table, culprit_named(table.stage, table.name)};
    for (int axis = 0; axis < table.array.rank; ++axis)
      label.broadcast_axes |= (table.is_broadcast(4 - table.array.rank + axis) ? 1U : 0U) << axis;
    return label;
  }

  template <bool Exact>
  HEED_DETAIL_FUNCTION static PossibleFault possible_fault_in(const Fused& fused,
                                                              const Probe<Real, Exact>& probe) {
    PossibleFault found = out_of_range_in_formula(fused.score, fused.mask, fused.weight, probe);
    if constexpr (Fused::has_value_term) {
      found = likelier(only_where(out_of_range_in(fused.value_row, probe),
                                  [&] { return bounds_of(fused.mask, probe); }),
                       found);
    }
    return found;
  }

  /// The heads to check: just one, if the formula cannot tell them apart.
  HEED_DETAIL_FUNCTION std::int64_t heads() const {
    constexpr bool differ = needs_scores || reads<Score, Input::head, Input::kv_head> ||
                            reads<Mask, Input::head, Input::kv_head> ||
                            reads<Weight, Input::head, Input::kv_head>;
    return differ ? problem.heads() : 1;
  }
  HEED_DETAIL_FUNCTION std::int64_t row_blocks() const {
    return problem.query_batches() * heads() * row_block_count(problem, block_size);
  }
  /// How many threads share a block's keys: enough to fill a device, and no more, so that a sparse
  /// mask costs little.
  HEED_DETAIL_FUNCTION std::int64_t key_splits() const {
    constexpr std::int64_t min_keys = 4 * block_size;
    constexpr std::int64_t enough_threads = 1 << 16;
    return min(divide_up(problem.keys(), min_keys), divide_up(enough_threads, row_blocks()));
  }

  /// The run of keys doubles when bounds clear it, and halves when they do not.
  HEED_DETAIL_FUNCTION void search(const Region& pairs) const {
    std::int64_t length = pairs.keys.size();
    for (std::int64_t key = pairs.keys.begin; key < pairs.keys.end;) {
      const Region run = pairs.with_keys(Range{key, key + length}.within(pairs.keys));
      if (!possible_fault_in(fused_, Probe<Real, false>{run.box<Real>(), labels_}).happens.hi) {
        key = run.keys.end;
        length = 2 * run.keys.size();
      } else if (run.keys.size() > block_size) {
        length = run.keys.size() / 2;
      } else {
        if (reports_any(run)) return;
        key = run.keys.end;
      }
    }
  }

  HEED_DETAIL_FUNCTION bool reports_any(const Region& pairs) const {
    for (std::int64_t query = pairs.queries.begin; query < pairs.queries.end; ++query) {
      for (std::int64_t key = pairs.keys.begin; key < pairs.keys.end; ++key) {
        Point<Real> at = pairs.point<Real>(query, key);
        if constexpr (needs_scores) at.score = score_at(at, query, key);
        const PossibleFault fault = possible_fault_in(fused_, Probe<Real, true>{at, labels_});
        if (!fault.happens.lo) continue;
        report(fault, at);
        return true;
      }
    }
    return false;
  }

  /// The score that the source gives to a pair. Q and K must have been through their transforms.
  HEED_DETAIL_FUNCTION Real score_at(const Point<Real>& at, std::int64_t query,
                                     std::int64_t key) const {
    const std::int64_t batch = at[Input::batch];
    if (!problem.q.is_present())
      return problem.scores.real<Real>(batch, at[Input::head], query, key);
    const OperandRows keys = problem.stored(Side::keys);
    const RowSlot slot = keys.slot(batch, key);
    Real sum = 0;
    for (std::int64_t f = 0; f < problem.q.extent[3]; ++f) {
      sum += problem.q.real<Real>(batch, at[Input::head], query, f) *
             keys.real<Real>(slot, at[Input::kv_head], f);
    }
    return sum * static_cast<Real>(problem.scale);
  }

  HEED_DETAIL_FUNCTION void report(const PossibleFault& fault, const Point<Real>& at) const {
    const Label* const label = fault.label;
    const Culprit culprit =
        culprit_named(label != nullptr ? label->culprit.stage : "run",
                      label != nullptr && fault.name == nullptr ? label->culprit.name : fault.name);
    faults->report({fault.cause, culprit, at[Input::batch], fault.found, 0, fault.most, fault.place,
                    at[Input::head], at[Input::q_pos], at[Input::k_pos]});
  }

  Fused fused_;
  /// One is spare, as an array cannot be empty.
  Label
      labels_[label_count<Score> + label_count<Mask> + label_count<Weight> + label_count<Row> + 1];
};

}  // namespace heed::detail::gpu
