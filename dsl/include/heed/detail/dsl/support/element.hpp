#pragma once

// The one table of element types, and the one way from a type's run-time code back to the type.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <tuple>
#include <type_traits>

#include "heed/detail/dsl/support/config.hpp"
#include "heed/dsl/float16.hpp"
#include "heed/dsl/float8.hpp"

// For the sentences that refuse any other type, which must be string literals.
#define HEED_DETAIL_FLOATING_TYPES_JOINED_BY(word) \
  "float, double, heed::float16 " word " heed::bfloat16"
#define HEED_DETAIL_FLOATING_TYPES HEED_DETAIL_FLOATING_TYPES_JOINED_BY("or")

namespace heed::detail {

/// How a type's bits stand for a number. These are DLPack's codes, by which the C interface tells
/// types apart.
enum class Encoding : std::uint8_t {
  signed_integer = 0,
  unsigned_integer = 1,
  ieee = 2,
  brain = 4,
  e4m3 = 10,
  other = 255  ///< a format that DLPack lacks, so that no caller can pass it for another
};

struct ElementInfo {
  const char* name;
  Encoding encoding;
  int size;        ///< in bytes
  double epsilon;  ///< the spacing of its numbers just above 1
  double largest;  ///< its largest finite number
};

template <class T>
struct ElementRow : ElementInfo {
  using type = T;

  constexpr ElementRow(const char* spelling, Encoding bits, double spacing, double greatest)
      : ElementInfo{spelling, bits, sizeof(T), spacing, greatest} {}

  constexpr explicit ElementRow(const char* spelling)
    requires std::integral<T>
      : ElementRow(spelling,
                   std::is_signed_v<T> ? Encoding::signed_integer : Encoding::unsigned_integer, 1,
                   static_cast<double>(std::numeric_limits<T>::max())) {}
};

/// Q, K, V and the output may have any of the floating-point types of more than one byte. A new one
/// needs only explicit conversions from any number, and to float and double. `verify` takes its
/// exponents to be balanced, as IEEE's are.
inline constexpr std::tuple element_table{
    ElementRow<float>("float", Encoding::ieee, 0x1p-23, 0x1.fffffep127),
    ElementRow<double>("double", Encoding::ieee, 0x1p-52, 0x1.fffffffffffffp1023),
    ElementRow<float16>("float16", Encoding::ieee, 0x1p-10, 0x1.ffcp15),
    ElementRow<bfloat16>("bfloat16", Encoding::brain, 0x1p-7, 0x1.fep127),
    ElementRow<float8_e4m3>("float8_e4m3", Encoding::e4m3, 0x1p-3, 448),
    ElementRow<std::int8_t>("int8"),
    ElementRow<std::uint8_t>("uint8"),
    ElementRow<std::int16_t>("int16"),
    ElementRow<std::uint16_t>("uint16"),
    ElementRow<std::int32_t>("int32"),
    ElementRow<std::uint32_t>("uint32"),
    ElementRow<std::int64_t>("int64")};

template <class... Ts>
consteval bool have_distinct_codes(const std::tuple<ElementRow<Ts>...>& table) {
  const ElementInfo rows[] = {std::get<ElementRow<Ts>>(table)...};
  std::size_t matches = 0;
  for (const ElementInfo& a : rows) {
    for (const ElementInfo& b : rows)
      matches += static_cast<int>(a.encoding) == static_cast<int>(b.encoding) && a.size == b.size;
  }
  return matches == sizeof...(Ts);
}
static_assert(have_distinct_codes(element_table), "two element types share an encoding and a size");

template <class... Ts>
struct TypeList {};

template <class... As, class... Bs>
constexpr TypeList<As..., Bs...> operator+(TypeList<As...>, TypeList<Bs...>) {
  return {};
}

/// The types of the entries of a Quantized cache.
template <class T>
concept QuantizedEntry = std::same_as<T, std::int8_t> || std::same_as<T, float8_e4m3>;
using QuantizedTypes = TypeList<std::int8_t, float8_e4m3>;

template <bool Wanted, class T>
using ListedIf = std::conditional_t<Wanted, TypeList<T>, TypeList<>>;

template <bool Integers, class... Ts>
consteval auto types_in(const std::tuple<ElementRow<Ts>...>&) {
  return (
      ListedIf<(Integers ? std::integral<Ts> : !std::integral<Ts> && !QuantizedEntry<Ts>), Ts>{} +
      ...);
}

using FloatingTypes = decltype(types_in<false>(element_table));
using IntegerTypes = decltype(types_in<true>(element_table));

/// The types of the entries of K and V.
using CacheTypes = decltype(FloatingTypes{} + QuantizedTypes{});

/// A row of the table, by its number. It is a whole word because ptxas keeps a byte of a kernel's
/// arguments in a register throughout, and Hopper's prefill kernel has none to spare.
enum class Element : std::uint32_t {
  first = 0,
  /// Of a type with no row, such as long double. Only `lookup` takes such a View, and it knows the
  /// type.
  unlisted = std::tuple_size_v<decltype(element_table)>
};

/// Any integer type has the row of its size and sign, except that 64 bits are always signed. Any
/// other T may be incomplete: nvcc asks about a class while it is defining that class.
template <class T, class Listed>
consteval bool has_row_of() {
  if constexpr (std::integral<T> && std::integral<Listed>) {
    return sizeof(T) == sizeof(Listed) &&
           (std::is_signed_v<T> || sizeof(T) == 8) == std::is_signed_v<Listed>;
  } else {
    return std::same_as<T, Listed>;
  }
}

template <class T, class... Ts>
consteval Element find_element(const std::tuple<ElementRow<Ts>...>&) {
  constexpr bool matches[] = {has_row_of<T, Ts>()...};
  std::size_t row = 0;
  while (row < sizeof...(Ts) && !matches[row]) ++row;
  return static_cast<Element>(row);
}

template <class T>
inline constexpr Element element_of = find_element<T>(element_table);

/// The element types of operands. The rows are compared as integers: for two Elements, nvcc would
/// consider the DSL's `!=`, whose constraint is written in terms of this one.
template <class T>
concept Floating = !std::integral<T> && !QuantizedEntry<T> &&
                   static_cast<int>(element_of<T>) != static_cast<int>(Element::unlisted);

/// Those that are for storage only, and have no arithmetic.
template <class T>
concept NarrowFloat = Floating<T> && !std::floating_point<T>;

/// The type in which operands of type T are accumulated.
template <class T>
using AccumulatorOf = std::conditional_t<std::same_as<T, double>, double, float>;

/// A plain number, since device code cannot read the table.
template <class T>
inline constexpr double largest_element = std::get<ElementRow<T>>(element_table).largest;

/// Ends the program. Types are checked before any kernel starts, so this is a fault of Heed's.
[[noreturn, gnu::cold]] inline void abort_on_element(Element element) {
  std::fprintf(stderr, "heed: internal error: no case for element type %d\n",
               static_cast<int>(element));
  std::abort();
}

/// Returns `visit(std::type_identity<T>{})`, where T is the type that `element` stands for. That
/// must be among those listed, or the host aborts. Device code relies on the host's checks of the
/// call, because a trap here makes Hopper's prefill kernel spill registers.
HEED_DETAIL_FOR_EITHER_SIDE
template <class First, class... Rest, class Visit>
HEED_DETAIL_FUNCTION auto visit_element(TypeList<First, Rest...>, [[maybe_unused]] Element element,
                                        const Visit& visit) {
  if constexpr (sizeof...(Rest) > 0) {
    if (element != element_of<First>) return visit_element(TypeList<Rest...>{}, element, visit);
  } else {
#if !HEED_DETAIL_ON_DEVICE
    if (element != element_of<First>) abort_on_element(element);
#endif
  }
  return visit(std::type_identity<First>{});
}

inline ElementInfo info_of(Element element) {
  return visit_element(FloatingTypes{} + TypeList<float8_e4m3>{} + IntegerTypes{}, element,
                       []<class T>(std::type_identity<T>) -> ElementInfo {
                         return std::get<ElementRow<T>>(element_table);
                       });
}

}  // namespace heed::detail
