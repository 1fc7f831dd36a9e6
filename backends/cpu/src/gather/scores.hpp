#pragma once

// What the forward and the backward kernel share: from a task's visits to panels of final scores.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/src/common/operands.hpp"
#include "cpu/src/common/prefetcher.hpp"
#include "cpu/src/gather/key_rows.hpp"
#include "cpu/src/gather/schedule.hpp"
#include "cpu/src/gather/task_rows.hpp"

namespace heed::detail::cpu {

/// The scores of some rows of a visit, which lie along the lanes, with some of its keys.
template <class Real>
struct GatheredPanel {
  GatheredTile tile;
  Numbers rows;
  std::int64_t number;    ///< of the panel, among the visit's
  Range part;             ///< of the visit's keys
  Rows<Real> scores;      ///< a row for each key
  Rows<Real> raw_scores;  ///< before any stage; the same memory as `scores` unless kept
  Rows<Real> keep;        ///< 0 for a masked pair; null if no pair is masked

  std::int64_t keys() const { return part.size(); }
  std::int64_t lanes() const { return std::ssize(rows); }
};

/// One thread's instance of a TileFunction for Lanes::gathered.
template <class Real>
class GatheredFunction {
 public:
  GatheredFunction(const TileFunction<Real>& function, Isa isa, void* memory)
      : function_(function), isa_(isa), memory_(memory) {}
  GatheredFunction(const TileFunction<Real>& function, Isa isa, Scratch<Real>& scratch)
      : GatheredFunction(function, isa,
                         scratch.take_bytes(static_cast<std::int64_t>(function.bytes))) {}

  explicit operator bool() const { return function_.tree != nullptr; }

  void operator()(const GatheredPanel<Real>& panel, Rows<Real> in, Rows<Real> out) const {
    function_.prepare(function_.tree, panel.tile, isa_, memory_);
    function_.apply(memory_,
                    {{0, panel.keys()}, {0, panel.lanes()}, in.data, in.pitch, out.data, out.pitch},
                    isa_);
  }

 private:
  const TileFunction<Real>& function_;
  Isa isa_;
  void* memory_;
};

/// What a pass over a task does with each visit.
template <class Real>
struct GatherPass {
  FunctionRef<void(Numbers keys)> start_keys;
  /// Rows enter a panel, and leave it.
  FunctionRef<void(std::int64_t panel, Numbers rows)> open;
  FunctionRef<void(std::int64_t panel, Numbers rows)> close;
  FunctionRef<void(const GatheredPanel<Real>&)> use;
};

template <class Real>
class GatheredScores {
 public:
  GatheredScores(const GatherContext<Real>& context, Scratch<Real>& scratch,
                 bool keeps_raw_scores = false)
      : operands(context, scratch),
        queries(context, scratch, context.problem.q.extent[3]),
        keys(context, scratch, operands, Side::keys, task, prefetcher),
        values(context, scratch, operands, Side::values, task, prefetcher),
        context_(context),
        ops_(context.ops),
        schedule_(context, scratch),
        modify_(context.functions.modify, ops_.isa, scratch),
        mask_(context.functions.mask, ops_.isa, scratch),
        scores_(scratch.take(context.plan.tile_keys, ops_.pitch)),
        raw_scores_(keeps_raw_scores && modify_ ? scratch.take(context.plan.tile_keys, ops_.pitch)
                                                : scores_),
        keep_(scratch.take(context.plan.tile_keys, ops_.pitch)) {}

  /// Begins a task, which has only rows in use.
  void start(const Region& pairs, bool by_block) {
    task = pairs;
    by_block_ = by_block;
    queries.clear(row_count(task));
    for_each_head([&](const Region& head, std::int64_t n) {
      operands.load(Side::queries, head, queries.of_head(n, task.heads.size()));
    });
    prefetcher.keep_pace_with(round_up(task.heads.size(), ops_.lanes));
  }

  /// Calls `visit(region, n)` for the task's n-th head, for each n.
  template <class Visit>
  void for_each_head(const Visit& visit) const {
    Region head = task;
    for (std::int64_t n = 0; n < task.heads.size(); ++n) {
      head.heads = {task.heads.begin + n, task.heads.begin + n + 1};
      visit(head, n);
    }
  }

  /// Gives `pass` each panel that has a kept pair. V is multiplied by `value_factor`.
  void run(const GatherPass<Real>& pass, Real value_factor = 1) {
    const auto visit = [&](const GatherVisit& next) {
      if (next.has_new_rows) start_rows(pass, next.rows);
      if (next.has_new_keys) {
        keys.start(next, by_block_);
        values.start(next, by_block_, value_factor);
        if (pass.start_keys) pass.start_keys(next.keys);
      }
      for (std::int64_t number = 0; number * panel_rows_ < row_count_; ++number)
        score_panel(pass, next, number);
    };
    if (by_block_) {
      schedule_.by_block(task, visit);
    } else {
      schedule_.by_query(task, visit);
    }
    start_rows(pass, {});
  }

  Region task;
  Prefetcher prefetcher;
  Operands<Real> operands;
  TaskRows<Real> queries;
  KeyRows<Real> keys;
  KeyRows<Real> values;

 private:
  using RowNumbers = std::array<std::int32_t, max_task_heads>;

  /// One panel's part of an array that has an entry for each row of the visit.
  Numbers of_panel(const RowNumbers& numbers, std::int64_t panel) const {
    return {numbers.data() + panel * panel_rows_,
            numbers.data() + std::min((panel + 1) * panel_rows_, row_count_)};
  }

  /// Closes the open panels, and deals new rows out evenly, in whole vectors.
  void start_rows(const GatherPass<Real>& pass, Numbers rows) {
    for (std::int64_t number = 0; number * panel_rows_ < row_count_; ++number) {
      if (std::exchange(is_open_[static_cast<std::size_t>(number)], false))
        pass.close(number, of_panel(rows_, number));
    }
    row_count_ = std::ssize(rows);
    if (rows.empty()) return;
    panel_rows_ =
        round_up(divide_up(row_count_, divide_up(row_count_, ops_.block_rows)), ops_.lanes);
    const auto heads = static_cast<std::int32_t>(task.heads.size());
    for (std::size_t n = 0; n < rows.size(); ++n) {
      rows_[n] = rows[n];
      row_heads_[n] = static_cast<std::int32_t>(task.heads.begin) + rows[n] % heads;
      row_queries_[n] = static_cast<std::int32_t>(task.queries.begin) + rows[n] / heads;
    }
  }

  void score_panel(const GatherPass<Real>& pass, const GatherVisit& visit, std::int64_t number) {
    const Problem& problem = context_.problem;
    GatheredPanel<Real> panel{
        {task, of_panel(row_heads_, number), of_panel(row_queries_, number), visit.keys},
        of_panel(rows_, number),
        number,
        {0, std::ssize(visit.keys)},
        scores_,
        raw_scores_,
        {}};
    GatheredTile& tile = panel.tile;
    tile.queries = {tile.lane_queries.front(), tile.lane_queries.back() + 1};
    tile.keys = {visit.keys.front(), visit.keys.back() + 1};
    const Coverage coverage = context_.gathering.coverage(tile, visit.listed);
    if (coverage == Coverage::empty) return;
    const bool is_partial = coverage == Coverage::partial;
    if (is_partial) panel.keep = keep_;
    if (is_partial && !context_.functions.mask_reads_scores && !narrow(panel)) return;

    const auto scale = static_cast<Real>(problem.scale);
    if (!std::exchange(is_open_[static_cast<std::size_t>(number)], true)) {
      queries.to_panel(number, panel.rows, scales_queries(problem) ? scale : 1);
      pass.open(number, panel.rows);
    }
    keys.score(panel.part, queries.panel(number), panel.lanes(), raw_scores_.data);
    if (!scales_queries(problem)) ops_.scale(raw_scores_.data, panel.keys(), panel.lanes(), scale);
    if (is_partial && context_.functions.mask_reads_scores) mask_(panel, raw_scores_, keep_);
    if (modify_) modify_(panel, raw_scores_, scores_);
    if (is_partial)
      ops_.mask(panel.keep, panel.keys(), panel.lanes(), problem.masked_score<Real>(), scores_);
    pass.use(panel);
  }

  /// Evaluates the mask, and trims from both ends the keys that no row keeps. Returns whether any
  /// is left.
  bool narrow(GatheredPanel<Real>& panel) const {
    mask_(panel, scores_, keep_);
    const Range kept = ops_.kept_part(keep_.data, panel.keys(), panel.lanes()).rows;
    const std::int32_t* const all = panel.tile.line_keys.data();
    panel.tile.line_keys = {all + kept.begin, all + kept.end};
    panel.part = kept;
    panel.keep = keep_.from(kept.begin);
    return !kept.empty();
  }

  const GatherContext<Real>& context_;
  const TileOps<Real>& ops_;
  GatherSchedule<Real> schedule_;
  GatheredFunction<Real> modify_;
  GatheredFunction<Real> mask_;
  Rows<Real> scores_;
  Rows<Real> raw_scores_;
  Rows<Real> keep_;
  bool by_block_ = false;
  // Of the rows that are being visited:
  std::int64_t row_count_ = 0;
  std::int64_t panel_rows_ = 0;
  RowNumbers rows_{};
  RowNumbers row_heads_{};
  RowNumbers row_queries_{};
  std::array<bool, max_task_heads> is_open_{};
};

}  // namespace heed::detail::cpu
