#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "heed/detail/dsl/ops/table.hpp"
#include "heed/detail/dsl/support/view.hpp"
#include "heed/dsl/expression.hpp"

namespace heed {
namespace detail {

template <class View>
concept TableView = ViewOfRank<View, 0, 1, 2, 3, 4> && Numeric<ElementOf<View>>;

/// A View that is copied and destroyed by a call. Building an expression does that often, and
/// inlined it would be much of the code that a pipeline compiles.
template <class View>
struct Held {
  [[gnu::noinline]] Held(const View& other) : view(other) {}
  [[gnu::noinline]] Held(const Held&) = default;
  [[gnu::noinline]] Held& operator=(const Held&) = default;
  [[gnu::noinline]] ~Held() = default;

  View view;
};

/// A table read that keeps its View alive.
template <class View>
struct Lookup {
  Held<View> held;
  TableInfo info;

  /// Lets an axis that must match something have extent 1 instead, as in NumPy.
  [[nodiscard]] Lookup broadcast() const {
    Lookup table = *this;
    table.info.broadcasts = true;
    return table;
  }

  template <class... Texts>
  Text text(const Texts&... indices) const {
    return table_text(info, {indices...});
  }

  template <class Result>
  auto lower() const {
    using Entry = ElementOf<View>;
    constexpr int rank = View::rank == 0 ? 1 : int{View::rank};
    // An empty table has no entry to clamp to, so a single zero stands in for it.
    static constexpr Entry zero{};
    const bool empty = info.array.size() == 0;
    Table<Result, Entry, rank> table{empty ? &zero : data_of(held.view), {}, {}, &info};
    for (int axis = 0; axis < rank; ++axis) {
      table.extent[axis] = empty ? 1 : info.array.extent[4 - rank + axis];
      table.stride[axis] = info.array.stride[4 - rank + axis];
    }
    if constexpr (has_gradient<View>) {
      return LearnedTable<Result, Entry, rank>{table};
    } else {
      return table;
    }
  }
};

template <class Op>
inline constexpr bool is_lookup = false;
template <class View>
inline constexpr bool is_lookup<Lookup<View>> = true;

/// Whether kernels of `Space` can read every table of a tree.
template <class Space, class T, class Op, class... Children>
inline constexpr bool reaches<Space, Node<T, Op, Children...>> =
    (reaches<Space, Op> && ... && reaches<Space, typename Children::tree_type>);
template <class Space, class View>
inline constexpr bool reaches<Space, Lookup<View>> = reaches<Space, View>;

}  // namespace detail

/// A View as the argument of a stage, to pass to `lookup` in its place. Errors then name the stage
/// (a string literal) and the argument, and `run` checks the View's last axes against `axes`:
///
///     lookup(named_table("AlibiBias", "slopes", slopes, {TableAxis::heads}), head)
template <class View>
auto named_table(const char* stage, std::string_view argument, const View& view,
                 std::initializer_list<TableAxis> axes = {}) {
  if constexpr (detail::TableView<View>) {
    detail::Lookup<View> table{
        view, detail::describe_table(detail::array_of(view), stage, argument, axes)};
    table.info.gradient = detail::with_an_axis(detail::gradient_of(view));
    return table;
  } else {
    return view;  // for lookup to refuse
  }
}

template <class View, detail::Term... Indices>
auto lookup(const detail::Lookup<View>& table, const Indices&... indices) {
  using detail::TypeOf;
  constexpr bool integers = (std::integral<TypeOf<Indices>> && ...);
  constexpr bool complete = sizeof...(Indices) == View::rank;
  static_assert(complete, "heed: lookup takes one index for each axis of its View.");
  static_assert(!complete || integers,
                "heed: lookup takes integer indices; convert with cast<int>(floor(x)).");
  using T = detail::ExpressionType<detail::ElementOf<View>>;
  if constexpr (complete && View::rank == 0) {
    return Expression(detail::make_node<T>(table, detail::tree_of(0)));
  } else if constexpr (complete && integers) {
    return Expression(
        detail::make_node<T>(table, detail::convert<detail::Common<std::int32_t, TypeOf<Indices>>>(
                                        detail::tree_of(indices))...));
  } else {
    return Expression(detail::make_number<T>(0));
  }
}

/// The entry of a View of rank 0 to 4, which is read when the kernel runs. Indices are expressions
/// or integers. They are clamped, so that a read on a masked pair or in a branch not taken is
/// harmless; any other that is out of range is an Error.
template <class View, detail::Term... Indices>
  requires detail::AnyView<View> || detail::Terms<Indices...>
auto lookup(const View& view, const Indices&... indices) {
  if constexpr (detail::TableView<View>) {
    return heed::lookup(named_table(nullptr, view.label(), view), indices...);
  } else {
    static_assert(detail::never<View>,
                  "heed: lookup reads a Kokkos View of numbers, of rank 0 to 4.");
    return detail::refused_expression();
  }
}

}  // namespace heed
