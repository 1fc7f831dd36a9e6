#pragma once

// Sweep, Slot and Choice: alternatives for each place in a pipeline, and their cartesian product.

#include <boost/hana/at.hpp>
#include <boost/hana/cartesian_product.hpp>
#include <boost/hana/for_each.hpp>
#include <boost/hana/range.hpp>
#include <boost/hana/tuple.hpp>
#include <concepts>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "heed/detail/benchmark/rows.hpp"
#include "heed/detail/benchmark/subjects.hpp"

namespace heed {
namespace detail::bench {

template <class Stages>
struct NamedChoice {
  std::string name;
  Stages stages;
};

template <class T>
inline constexpr bool is_choice = false;
template <class Stages>
inline constexpr bool is_choice<NamedChoice<Stages>> = true;

template <class... Alternatives>
struct SlotOf {
  static constexpr std::size_t size = sizeof...(Alternatives);

  SlotNames names;
  hana::tuple<Alternatives...> alternatives;
};

template <class... Alternatives>
SlotOf<Alternatives...> slot_of(const SlotOf<Alternatives...>& slot) {
  return slot;
}

template <class Stages>
SlotOf<Stages> slot_of(const Stages& stages) {
  return {{}, hana::tuple<Stages>(stages)};
}

/// The stages that a choice stands for in one row.
template <class T, class Stages>
auto stages_for(const Stages& stages, [[maybe_unused]] const Shape& shape) {
  if constexpr (requires { stages(shape); }) {
    return stages(shape);
  } else if constexpr (requires { stages.template operator()<T>(shape); }) {
    return stages.template operator()<T>(shape);
  } else {
    return stages;
  }
}

template <class... Ts>
struct Types {};

template <class ElementTypes, class HeadDimList, class... Slots>
struct SweepOf {
  /// The element types to compile, of which `--types` chooses. By default float, float16 and
  /// bfloat16.
  template <class... Ts>
  [[nodiscard]] auto types() const {
    constexpr bool is_valid = sizeof...(Ts) > 0 && (Floating<Ts> && ...);
    static_assert(
        is_valid,
        "heed: types takes one or more of " HEED_DETAIL_FLOATING_TYPES_JOINED_BY("and") ".");
    using Chosen = std::conditional_t<is_valid, Types<Ts...>, Types<>>;
    return SweepOf<Chosen, HeadDimList, Slots...>{name, slots};
  }

  /// The head widths for which a GPU compiles kernels. A row takes the first that is wide enough,
  /// and a wider `--width` than the last is refused. By default every width works.
  template <int... Dims>
  [[nodiscard]] auto head_widths() const {
    constexpr bool is_valid = are_rising_head_dims({0, Dims...});
    static_assert(is_valid, "heed: head_widths takes one or more rising widths from 1 to 1024.");
    using Chosen = std::conditional_t<is_valid, HeadDims<Dims...>, HeadDimList>;
    return SweepOf<ElementTypes, Chosen, Slots...>{name, slots};
  }

  std::string name;
  hana::tuple<Slots...> slots;
};

/// Makes the subject for one choice from each slot, in element type T.
template <class T, class HeadDimList, class Slots, std::size_t... Choices>
struct CombinationFactory {
  static void add_to(Family& family) { family.add({Choices...}, element_of<T>, make); }

  static FullSubject* make(const void* slots, const Operands& operands) {
    return from(*static_cast<const Slots*>(slots), operands,
                std::make_index_sequence<sizeof...(Choices)>{});
  }

  template <std::size_t... Ns>
  static FullSubject* from(const Slots& slots, const Operands& operands,
                           std::index_sequence<Ns...>) {
    return new_subject<FullSubject, T>(
        HeadDimList{}, operands,
        stages_for<T>(hana::at_c<Choices>(hana::at_c<Ns>(slots).alternatives), operands.shape)...);
  }
};

template <class... Ts, class HeadDimList, class... Slots>
Family family_of(const SweepOf<Types<Ts...>, HeadDimList, Slots...>& sweep) {
  using Tuple = hana::tuple<Slots...>;
  Family family{
      sweep.name, {}, std::make_shared<const Tuple>(sweep.slots), {}, HeadDimList::largest};
  hana::for_each(sweep.slots, [&](const auto& slot) { family.names.push_back(slot.names); });
  const auto product = hana::cartesian_product(
      hana::make_tuple(hana::to_tuple(hana::range_c<std::size_t, 0, Slots::size>)...));
  hana::for_each(product, [&]<class... Choices>(const hana::tuple<Choices...>&) {
    (CombinationFactory<Ts, HeadDimList, Tuple, Choices::value...>::add_to(family), ...);
  });
  return family;
}

}  // namespace detail::bench

/// An alternative that adds no stage.
[[nodiscard]] inline auto Choice(const std::string& name) {
  return detail::bench::NamedChoice<detail::Absent>{name, {}};
}

/// An alternative: a stage, a run of stages, or an operand stage, which Q and K both get. For
/// tables that depend on the row, it may be a function object that makes one of those, such as
/// `[](const Shape&)`, or `[]<class T>(const Shape&)` for the element type too.
template <class Stages>
[[nodiscard]] auto Choice(const std::string& name, Stages stages) {
  return detail::bench::NamedChoice<Stages>{name, stages};
}

/// A place in a pipeline, and the alternatives for it. Reports take the first as the baseline of
/// the others.
template <class... Choices>
[[nodiscard]] auto Slot([[maybe_unused]] const std::string& name,
                        [[maybe_unused]] const Choices&... choices) {
  if constexpr (sizeof...(Choices) > 0 && (detail::bench::is_choice<Choices> && ...)) {
    return detail::bench::SlotOf<decltype(Choices::stages)...>{
        {name, {choices.name...}}, boost::hana::make_tuple(choices.stages...)};
  } else {
    static_assert(detail::never<detail::bench::Types<Choices...>>,
                  "heed: Slot takes a name and then alternatives, each as Choice(name, stage).");
    return detail::Refused{};
  }
}

/// Every pipeline `Scores(q, k) | a | b | ... | Values(v)` with a choice from each Slot. In place
/// of a Slot it takes anything that a Choice does, which every pipeline then has.
template <class First, class... Rest>
[[nodiscard]] auto Sweep(const std::string& name, const First& first, const Rest&... rest) {
  using namespace detail::bench;
  return SweepOf<Types<float, float16, bfloat16>, HeadDims<>, decltype(slot_of(first)),
                 decltype(slot_of(rest))...>{
      name, boost::hana::make_tuple(slot_of(first), slot_of(rest)...)};
}

}  // namespace heed
