#include <cstdint>
#include <mutex>
#include <new>
#include <tuple>

#include "heed/detail/cpu/score_inspector.hpp"

namespace heed::detail::cpu {

template <class Real>
struct ScoreInspector<Real>::Tile {
  template <Lanes Axis>
  static void prepare(const void* inspector, const Region& pairs, Isa, void* memory) {
    new (memory) Tile{static_cast<ScoreInspector*>(const_cast<void*>(inspector)), pairs, Axis};
  }

  static void apply(const void* memory, const SubTile<Real>& sub_tile, Isa) {
    const Tile& tile = *static_cast<const Tile*>(memory);
    tile.inspector->inspect(tile.pairs, tile.lanes, sub_tile);
  }

  ScoreInspector* inspector;
  Region pairs;
  Lanes lanes;
};

template <class Real>
Problem ScoreInspector<Real>::without_output(Problem problem) {
  const auto no_columns = [](std::int64_t batches, std::int64_t heads, std::int64_t rows) {
    static Real nothing = 0;
    return packed_array(&nothing, {batches, heads, rows, 0});
  };
  problem.replace(Side::values, no_columns(problem.batches(), problem.kv_heads(), problem.keys()));
  problem.out = no_columns(problem.query_batches(), problem.heads(), problem.queries());
  problem.drop_statistics();
  problem.sinks = problem.value_table = {};
  problem.stop = Stop::output;
  problem.pointwise = false;
  return problem;
}

template <class Real>
Coverage ScoreInspector<Real>::coverage(const Region& pairs) const {
  if (!in_box_(pairs.box<Real>()).happens.hi) return Coverage::empty;
  // The tile walk halves a partial run of tiles. A single tile is reported as full, because the
  // kernel would call a mask function for a partial one.
  return pairs.keys.size() > max_tile_keys ? Coverage::partial : Coverage::full;
}

template <class Real>
TileFunction<Real> ScoreInspector<Real>::function(Lanes lanes) {
  return {this, sizeof(Tile),
          lanes == Lanes::keys ? Tile::template prepare<Lanes::keys>
                               : Tile::template prepare<Lanes::queries>,
          Tile::apply};
}

/// Bounds over the actual scores clear most sub-tiles at once. The rest are checked pair by pair.
/// The scores are left as they are.
template <class Real>
void ScoreInspector<Real>::inspect(const Region& tile, Lanes lanes, const SubTile<Real>& sub_tile) {
  const bool by_key = lanes == Lanes::keys;
  const auto from = [](std::int64_t corner, Range part) {
    return Range{corner + part.begin, corner + part.end};
  };
  Region pairs = tile;
  pairs.queries = from(tile.queries.begin, by_key ? sub_tile.lines : sub_tile.lanes);
  pairs.keys = from(tile.keys.begin, by_key ? sub_tile.lanes : sub_tile.lines);
  const auto for_each_score = [&](const auto& visit) {
    for (std::int64_t line = 0; line < sub_tile.lines.size(); ++line) {
      for (std::int64_t lane = 0; lane < sub_tile.lanes.size(); ++lane) {
        visit(pairs.queries.begin + (by_key ? line : lane),
              pairs.keys.begin + (by_key ? lane : line),
              sub_tile.in[line * sub_tile.in_pitch + lane]);
      }
    }
  };

  Box<Real> box = pairs.box<Real>();
  box.score = Interval<Real>::exactly(*sub_tile.in);
  for_each_score([&](std::int64_t, std::int64_t, Real score) {
    box.score = hull(box.score, Interval<Real>::exactly(score));
  });
  if (!in_box_(box).happens.hi) return;
  for_each_score([&](std::int64_t query, std::int64_t key, Real score) {
    Point<Real> at = pairs.point<Real>(query, key);
    at.score = score;
    const OutOfRange out_of_range = at_pair_(at);
    if (!out_of_range.happens.lo) return;
    Region pair = pairs.with_keys({key, key + 1});
    pair.queries = {query, query + 1};
    record(pair, out_of_range);
  });
}

template <class Real>
void ScoreInspector<Real>::record(const Region& pair, const OutOfRange& out_of_range) {
  const auto place = [](const Region& of) {
    return std::tuple(of.batches.begin, of.heads.begin, of.queries.begin, of.keys.begin);
  };
  const std::scoped_lock lock(mutex_);
  if (first_.happens.lo && place(first_pair_) <= place(pair)) return;
  first_pair_ = pair;
  first_ = out_of_range;
}

template class ScoreInspector<float>;
template class ScoreInspector<double>;

}  // namespace heed::detail::cpu
