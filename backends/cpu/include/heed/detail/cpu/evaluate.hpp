#pragma once

// Evaluates one of a pipeline's expressions over a tile, in a vectorised loop that is compiled in
// the user's file.

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

#include "heed/detail/cpu/clones.hpp"
#include "heed/detail/cpu/hoist.hpp"
#include "heed/detail/cpu/kernel.hpp"

namespace heed::detail::cpu {

HEED_DETAIL_BEGIN_LOOPS

template <class Tree, class Real>
Real evaluate_cell(const Tree& tree, std::int64_t line, std::int64_t lane, Real score) {
  const auto value = value_of(tree, Cell<Real>{line, lane, score});
  if constexpr (std::same_as<typename Tree::type, bool>) {
    return select<Real>(value, 1, 0);
  } else {
    return static_cast<Real>(value);
  }
}

template <Lanes Axis, int VectorBytes, class Tree, class Real>
void evaluate_cells(const Tree& tree, const SubTile<Real>& shared_sub_tile) {
  constexpr std::int64_t vector = VectorBytes / static_cast<int>(sizeof(Real));
  const SubTile<Real> sub_tile = shared_sub_tile;  // a copy, which stores cannot alias
  const std::int64_t lines = sub_tile.lines.size();
  const std::int64_t lanes = sub_tile.lanes.size();

  // A constant trip count of one vector needs no remainder loop, so -O2's cost model vectorises it.
  const auto evaluate_vector = [&](std::int64_t line, std::int64_t first) {
    const Real* in = sub_tile.in + line * sub_tile.in_pitch + first;
    Real* out = sub_tile.out + line * sub_tile.out_pitch + first;
    HEED_DETAIL_SIMD(vector)
    for (std::int64_t i = 0; i < vector; ++i) {
      out[i] =
          evaluate_cell(tree, sub_tile.lines.begin + line, sub_tile.lanes.begin + first + i, in[i]);
    }
  };

  // The inner loop runs along the keys, the longer axis.
  if constexpr (Axis != Lanes::keys) {
    for (std::int64_t first = 0; first < lanes; first += vector) {
#ifndef __NVCC__  // which warns of this pragma
#pragma GCC unroll 2
#endif
      for (std::int64_t line = 0; line < lines; ++line) evaluate_vector(line, first);
    }
  } else {
    for (std::int64_t line = 0; line < lines; ++line) {
      for (std::int64_t first = 0; first < lanes; first += vector) evaluate_vector(line, first);
    }
  }
}

HEED_DETAIL_END_LOOPS

/// Makes the TileFunction of a lowered tree. A condition evaluates to 1 or 0.
template <Lanes Axis, class Real, class Tree, bool FixedRows = false>
class Evaluator {
 public:
  static TileFunction<Real> of(const Tree& tree) {
    return {&tree, sizeof(Prepared), prepare, apply};
  }

  using Prepared = decltype(hoist<FixedRows>(std::declval<const Tree&>(),
                                             std::declval<const Grid<Real, Axis>&>()));

  template <int VectorBytes>
  static void run(const Prepared& hoisted, const SubTile<Real>& sub_tile) {
    evaluate_cells<Axis, VectorBytes>(hoisted, sub_tile);
  }

  [[gnu::flatten]] static void prepare(const void* tree, const Region& tile, Isa isa,
                                       void* prepared) {
    keep_effects();
    const Tree copy = *static_cast<const Tree*>(tree);  // stores cannot alias a copy
    new (prepared) Prepared(hoist<FixedRows>(copy, Grid<Real, Axis>(tile, isa)));
  }

  static void apply(const void* prepared, const SubTile<Real>& sub_tile, Isa isa) {
    run_clone<Evaluator>(isa, *static_cast<const Prepared*>(prepared), sub_tile);
  }
};

/// The same for a tree that reads projections. A tile on which it `has_fixed_rows` gets a loop of
/// its own, which needs no gather.
template <class Real, class Tree>
class ProjectionEvaluator {
 public:
  static TileFunction<Real> of(const Tree& tree) {
    return {&tree, sizeof(Prepared), prepare, apply};
  }

 private:
  using General = Evaluator<Lanes::queries, Real, Tree>;
  using Fixed = Evaluator<Lanes::queries, Real, Tree, true>;

  struct Prepared {
    alignas(cache_line) std::byte
        hoisted[std::max(sizeof(typename General::Prepared), sizeof(typename Fixed::Prepared))];
    bool is_fixed;
  };

  static void prepare(const void* tree, const Region& tile, Isa isa, void* memory) {
    auto* const prepared = new (memory) Prepared;
    prepared->is_fixed = has_fixed_rows(*static_cast<const Tree*>(tree), tile.box<Real>());
    (prepared->is_fixed ? Fixed::prepare : General::prepare)(tree, tile, isa, prepared->hoisted);
  }

  static void apply(const void* memory, const SubTile<Real>& sub_tile, Isa isa) {
    const auto* const prepared = static_cast<const Prepared*>(memory);
    (prepared->is_fixed ? Fixed::apply : General::apply)(prepared->hoisted, sub_tile, isa);
  }
};

}  // namespace heed::detail::cpu
