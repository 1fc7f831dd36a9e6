#pragma once

// The rules with which dsl/tree/out_of_range.hpp searches an expression in device code. They find
// three faults: a look-up out of range, an integer that overflows, and a position that a stage
// cannot serve.

#include <Kokkos_Core.hpp>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include "heed/detail/core/device_fault.hpp"
#include "heed/detail/dsl/ops/confine.hpp"
#include "heed/detail/dsl/tree/out_of_range.hpp"

namespace heed::detail::gpu {

template <class T, class Op>
inline constexpr bool may_overflow = std::integral<T> && requires { requires Op::may_wrap; };

/// Whether some values of its inputs and tables would make a tree fault.
template <class Tree>
inline constexpr bool may_fault = false;
template <class T, class Op, class... Children>
inline constexpr bool may_fault<Node<T, Op, Children...>> =
    ((is_table<Op> || std::same_as<Op, Confine> || may_overflow<T, Op>) || ... ||
     may_fault<typename Children::tree_type>);

/// What a kernel knows of a table or a Confine, whose own names lie in host memory.
struct Label {
  const void* key = nullptr;  ///< the table's TableInfo, or the Confine's stage
  Culprit culprit;
  unsigned broadcast_axes = 0;  ///< a bit for each axis that accepts any index
};

/// One of the three faults, and whether it may or must happen.
struct PossibleFault {
  Interval<bool> happens{};
  DeviceFault::Cause cause = DeviceFault::Cause::index;
  const Label* label = nullptr;  ///< null for an overflow
  const char* name = nullptr;    ///< if set, replaces the label's name
  int place = 0;
  std::int64_t found = 0;
  std::int64_t most = 0;
};

/// A box of pairs, or with `Exact` one pair and its score.
template <class Real, bool Exact>
struct Probe {
  std::conditional_t<Exact, Point<Real>, Box<Real>> inputs;
  const Label* labels;

  HEED_DETAIL_FUNCTION const Label* label_of(const void* key) const {
    const Label* label = labels;
    while (label->key != key) ++label;
    return label;
  }

  HEED_DETAIL_FUNCTION Interval<std::int32_t> range_of(Input input) const {
    if constexpr (Exact) {
      return {inputs[input], inputs[input]};
    } else {
      return inputs[input];
    }
  }
};

/// Whether one thread can bound a table over these indices by reading few entries. If not, the
/// search goes on to smaller boxes, so it never scans a long table repeatedly.
template <class Table, class... Indices>
HEED_DETAIL_FUNCTION bool is_quick_to_bound(const Table& table, Interval<Indices>... indices) {
  constexpr int rank = sizeof...(Indices);
  const double lengths[] = {static_cast<double>(indices.hi) - static_cast<double>(indices.lo)...};
  double entries = 1;
  for (int axis = 0; axis < (table.min_max_trees != nullptr ? rank - 1 : rank); ++axis)
    entries *= min(lengths[axis] + 1, static_cast<double>(table.extent[axis]));
  constexpr double max_scanned_entries = 512;  // not tuned on a GPU
  return entries <= max_scanned_entries;
}

template <Input Which, class T, class Real>
HEED_DETAIL_FUNCTION Interval<T> bounds_of(const Variable<Which, T>& variable,
                                           const Probe<Real, false>& probe) {
  return bounds_of(variable, probe.inputs);
}

// These are not inlined. The search asks for a subtree's bounds once for each node above it, and
// that many copies would take longer to compile than the attention kernel.

template <class T, class Op, class... Children, class Real>
[[gnu::noinline]] KOKKOS_FUNCTION Interval<T> bounds_of(
    const Node<T, Op, Children...>& node, [[maybe_unused]] const Probe<Real, false>& probe) {
  if constexpr (std::same_as<Op, Then>) {
    return bounds_of(child<1>(node), following(child<0>(node), probe));
  } else {
    return [&](auto... children) {
      if constexpr (is_table<Op>) {
        if (!is_quick_to_bound(node.op, children...)) return Interval<T>::everything();
      }
      return node.op.bounds(children...);
    }(bounds_of(child<Children::index>(node), probe)...);
  }
}

template <class Tree, class Real>
[[gnu::noinline]] KOKKOS_FUNCTION Interval<typename Tree::type> bounds_of(
    const Tree& tree, const Probe<Real, true>& probe) {
  return Interval<typename Tree::type>::exactly(value_of(tree, probe.inputs));
}

template <class Tree, class Real, bool Exact>
HEED_DETAIL_FUNCTION Probe<Real, Exact> following(const Tree& before, Probe<Real, Exact> probe) {
  if constexpr (Exact) {
    probe.inputs.score = value_of(before, probe.inputs);
  } else {
    probe.inputs.score = bounds_of(before, probe);
  }
  return probe;
}

/// The fault of a value that must lie in [0, end).
template <class T>
HEED_DETAIL_FUNCTION PossibleFault outside(Interval<T> x, std::int64_t end,
                                           DeviceFault::Cause cause, const Label* label,
                                           const char* name = nullptr, int place = 0) {
  return {is_outside(x, end), cause, label, name, place, x.lo, end - 1};
}

template <class T, class Op, class... Children, class Real, bool Exact>
HEED_DETAIL_FUNCTION PossibleFault
own_out_of_range([[maybe_unused]] const Node<T, Op, Children...>& node,
                 [[maybe_unused]] const Probe<Real, Exact>& probe) {
  using Cause = DeviceFault::Cause;
  PossibleFault found;
  if constexpr (is_table<Op>) {
    const Label* const label = probe.label_of(node.op.info);
    const auto check_axis = [&](int axis, auto index) {
      if ((label->broadcast_axes >> axis & 1U) != 0) return;
      found =
          likelier(found, outside(index, node.op.extent[axis], Cause::index, label, nullptr, axis));
    };
    (check_axis(Children::index, bounds_of(child<Children::index>(node), probe)), ...);
  } else if constexpr (std::same_as<Op, Confine>) {
    const Label* const label = probe.label_of(node.op.stage);
    found = likelier(
        outside(probe.range_of(Input::k_pos), node.op.end, Cause::setting, label, "k_pos"),
        outside(probe.range_of(Input::q_pos), node.op.end, Cause::setting, label, "q_pos"));
  } else if constexpr (may_overflow<T, Op>) {
    const bool may = node.op.bounds(bounds_of(child<Children::index>(node), probe)...).irregular;
    found = {{Exact && may, may}, Cause::overflow, nullptr, "cast<int>", 8 * sizeof(T)};
    if constexpr (requires { Op::name; }) found.name = Op::name;
  }
  return found;
}

}  // namespace heed::detail::gpu

template <class Real, bool Exact>
struct heed::detail::OutOfRangeRules<heed::detail::gpu::Probe<Real, Exact>> {
  using Finding = gpu::PossibleFault;
  template <class Tree>
  static constexpr bool needs_score = score_steers<Tree>;
};
