#pragma once

// What the CPU back end makes of a call. Hoisting is read off the type that the kernel evaluates.

#include <concepts>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "heed/detail/core/split_k/splits.hpp"
#include "heed/detail/cpu/back_end.hpp"
#include "heed/detail/dsl/ops/convert.hpp"
#include "heed/detail/reference/explain/explanation.hpp"
#include "heed/dsl/ops/call.hpp"

namespace heed::detail::cpu {

template <class Tree, class Op>
concept NodeOf = std::same_as<decltype(Tree::op), Op>;

template <std::size_t Index, class Tree>
using ChildOf = std::remove_cvref_t<decltype(child<Index>(std::declval<const Tree&>()))>;

template <class Tree>
inline constexpr bool is_hoisted = false;
template <class T, class Real, Lanes Axis, bool ByLine, bool ByLane>
inline constexpr bool is_hoisted<Hoisted<T, Real, Axis, ByLine, ByLane>> = true;

template <class Prepared, Input Which, class T, class Attached>
void list_parts(const Variable<Which, T>&, const Attached&, bool, Explanation&) {}

/// Walks three forms of a tree together: as it was fused, with its memos attached, and as hoisting
/// has `Prepared` it. The last two may have an AxisOffset above each index of a look-up.
template <class Prepared, class T, class Op, class... Children, class Attached>
void list_parts([[maybe_unused]] const Node<T, Op, Children...>& tree,
                [[maybe_unused]] const Attached& attached, [[maybe_unused]] bool within_expensive,
                [[maybe_unused]] Explanation& explanation) {
  using Tree = Node<T, Op, Children...>;
  using enum SlowSubtree::Cause;
  if constexpr (is_hoisted<Prepared> || is_number<Prepared>) {
    bool remembered = false;
    if constexpr (requires { attached.op.fills_distances; })
      remembered = attached.op.memory != nullptr;
    if (!is_number<Tree>)
      explanation.hoisted.push_back({text_of(tree).words, dependence_of<Tree>(), remembered});
  } else if constexpr (NodeOf<Attached, AxisOffset>) {
    list_parts<ChildOf<0, Prepared>>(tree, child<0>(attached), within_expensive, explanation);
  } else if constexpr (NodeOf<Prepared, AxisOffset>) {
    list_parts<ChildOf<0, Prepared>>(tree, attached, within_expensive, explanation);
  } else {
    constexpr bool is_expensive =
        !reads<Tree, Input::score> && cost_of_operation<Op>() > cost_of_memo_read;
    if constexpr (LookupNode<Tree>) {
      explanation.cpu.slow.push_back({text_of(tree).words, gather});
    } else if constexpr (requires { requires Op::template is_scalar<T>; }) {
      explanation.cpu.slow.push_back({text_of(tree).words, no_vectors});
    } else if (is_expensive && !within_expensive) {
      explanation.cpu.slow.push_back({text_of(tree).words, expensive});
    }
    (list_parts<ChildOf<Children::index, Prepared>>(child<Children::index>(tree),
                                                    child<Children::index>(attached),
                                                    within_expensive || is_expensive, explanation),
     ...);
  }
}

template <class Real, class Space>
KernelChoice choice_of(const BackEnd<Space>& back_end, const Problem& problem) {
  FormulaFunctions<Real> functions;
  const auto keep_all = [](const Region&) { return Coverage::full; };
  functions.coverage = keep_all;
  DecodeKernel<Real> decode(problem, functions, back_end.space.concurrency());
  if (decode.needs_prefill() || !may_decode(problem))
    return PrefillKernel<Real>(problem, functions, back_end.space.concurrency()).choice();
  Workspace workspace;
  decode.share(WorkspaceLease(&workspace).take<std::byte>(back_end.space, decode.shared_bytes()));
  return decode.choice();
}

template <class Traits, int, class Fused, class Space>
Tiling tiling_of(const BackEnd<Space>& back_end, const Problem& problem) {
  using Real = AccumulatorOf<typename Traits::Element>;
  const Plan plan = choice_of<Real>(back_end, problem).plan;
  return {plan.block_rows, plan.tile_keys};
}

template <class Traits, int, class Space, class Fused>
void explain_kernel(const BackEnd<Space>& back_end, const Fused& fused, Explanation& explanation) {
  using Real = typename Fused::Real;
  using Score = typename Fused::score_type;
  const Problem& problem = explanation.problem;
  explanation.on_cpu = true;
  explanation.cpu.threads = back_end.space.concurrency();
  if constexpr (gathers<Fused, Traits>) {
    FormulaFunctions<Real> functions;
    const Gathering<Real> gathering{functions, driving_lists(fused), {}};
    explanation.cpu.choice =
        GatherKernel<Real>(problem, gathering, explanation.cpu.threads).choice();
  } else {
    explanation.cpu.choice = choice_of<Real>(back_end, problem);
  }
  constexpr Lanes axis = gathers<Fused, Traits> ? Lanes::gathered : axis_of<Traits>;
#if !defined(__OPTIMIZE__)
  explanation.cpu.optimised = false;
#endif

  const bool cpu_decodes = explanation.decoded_sequences == problem.batches();
  Workspace workspace;
  WorkspaceLease lease(&workspace);
  DistanceMemos<axis, Space> memos(back_end.space, problem, cpu_decodes ? nullptr : &lease);
  const auto list = [&](const auto& tree) {
    auto attached = memos.attach(tree);
    using Prepared = typename Evaluator<axis, Real, decltype(attached)>::Prepared;
    list_parts<Prepared>(tree, attached, false, explanation);
  };
  list(fused.score);
  if constexpr (Fused::masks) list(fused.mask);
  list(fused.weight);
  if constexpr (Fused::has_value_term) list(fused.value_row);

  if (gathers<Fused, Traits> || cpu_decodes || !has_far_tiles(problem)) return;
  if constexpr (may_skip_tiles<Traits, Score>) {
    explanation.cpu.far_tiles = lacks_bounds<Score> ? FarTiles::lacks_bounds : FarTiles::skipped;
  } else if constexpr (reads_matrix<Score> && may_skip_tiles<Traits, Variable<Input::k_pos>>) {
    explanation.cpu.far_tiles = FarTiles::reads_matrix;
  }
}

}  // namespace heed::detail::cpu
