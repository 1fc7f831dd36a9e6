#pragma once

// From a Derivative to the functions that the CPU's backward kernel calls.

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>

#include "heed/detail/core/backward/differentiate.hpp"
#include "heed/detail/core/backward/table_sums.hpp"
#include "heed/detail/cpu/backward_kernel.hpp"
#include "heed/detail/cpu/formula_functions.hpp"

namespace heed::detail::cpu {

/// The TableFunction::add of a look-up of type Read.
template <class Real, class Read>
void add_line(const void* untyped_read, const Region& line, const Real* terms, const Real* scores) {
  const Read& read = *static_cast<const Read*>(untyped_read);
  const bool down = line.keys.size() == 1;
  Point<Real> at = line.point<Real>(line.queries.begin, line.keys.begin);
  TermRun<Real> run;
  for (std::int64_t n = 0; n < line.queries.size() * line.keys.size(); ++n) {
    if (n > 0) {
      ++at[down ? Input::q_pos : Input::k_pos];
      ++at[down ? Input::q_index : Input::k_index];
    }
    if (terms[n] == 0) continue;
    if (scores != nullptr) at.score = scores[n];
    run.add(read.sums, value_of(read.entry, at), terms[n]);
  }
  run.end(read.sums);
}

template <Lanes Axis, class Real, class Tree>
TileFunction<Real> unless_one([[maybe_unused]] const Tree& tree) {
  if constexpr (std::same_as<Tree, One> || std::same_as<Tree, Absent>) {
    return {};
  } else {
    return tile_function<Axis, Real>(tree);
  }
}

/// Calls `use` with the DerivativeFunctions of `derived`, which are valid only during that call.
template <Lanes Axis, class Real, class Derived, class Use>
void with_derivative(const Derived& derived, const Use& use) {
  std::array<TableFunction<Real>, Derived::table_count> tables;
  for_each_read(derived.tables, [&]<class Read>(const Read& read, std::size_t index) {
    tables[index] = {Read::flow, dependence_of<decltype(read.entry)>(),
                     unless_one<Axis, Real>(read.factor), read.sums.wanted() ? &read : nullptr,
                     add_line<Real, Read>};
  });
  use(DerivativeFunctions<Real>{unless_one<Axis, Real>(derived.of_score),
                                unless_one<Axis, Real>(derived.d_weight), tables});
}

}  // namespace heed::detail::cpu
