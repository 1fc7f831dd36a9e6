#pragma once

// K and V as a server keeps them: in pages, or quantised.

#include <concepts>
#include <type_traits>

#include "heed/detail/dsl/support/view.hpp"

namespace heed {
namespace detail {

/// It stands where a View of K or V would. `View` has the type of its entries.
template <class View, class Scales, class Pages>
struct Cache {
  using view_type = View;

  View entries;
  Scales scales;
  Pages pages;
};

template <class T>
concept AnyCache = requires(const T& x) { x.entries, x.scales, x.pages; };

template <class Space, class View, class Scales, class Pages>
inline constexpr bool reaches<Space, Cache<View, Scales, Pages>> =
    reaches<Space, View> && reaches<Space, Scales> && reaches<Space, Pages>;

template <class T>
inline constexpr bool is_quantized = false;
template <class View, class Scales, class Pages>
inline constexpr bool is_quantized<Cache<View, Scales, Pages>> = !std::same_as<Scales, Absent>;

template <class T>
inline constexpr bool is_paged = false;
template <class View, class Scales, class Pages>
inline constexpr bool is_paged<Cache<View, Scales, Pages>> = !std::same_as<Pages, Absent>;

/// Scales that `append` uses as they are: one for all rows, or one for each head.
template <class Scales>
concept FixedScales = std::is_arithmetic_v<Scales> || FloatingView<Scales, 0, 1>;

template <class... Parts>
consteval bool may_be_cached() {
  constexpr bool may = !(has_gradient<Parts> || ...);
  static_assert(may,
                "heed: a Paged or Quantized cache cannot have a gradient; train on plain Views.");
  return may;
}

}  // namespace detail

/// K or V as a View of `std::int8_t` or `float8_e4m3`, (batch, head, position, feature). Each row
/// stands for itself times its scale. `scales` is a View (batch, head, position), which `append`
/// writes; or a View (head), a View of rank 0 or a number, which `append` quantises with.
template <class View, class Scales>
[[nodiscard]] auto Quantized([[maybe_unused]] const View& entries,
                             [[maybe_unused]] const Scales& scales) {
  using namespace detail;
  if constexpr (!(requires { requires ViewOfRank<View, 4> && QuantizedEntry<ElementOf<View>>; } &&
                  (FloatingView<Scales, 3> || FixedScales<Scales>))) {
    static_assert(never<View>,
                  "heed: Quantized takes a rank-4 View of std::int8_t or heed::float8_e4m3, and "
                  "its scales: a number, or a floating-point View with one for each head or row.");
    return Absent{};
  } else if constexpr (may_be_cached<Scales>()) {
    return Cache<View, Scales, Absent>{entries, scales, {}};
  } else {
    return Absent{};
  }
}

/// K or V in the pages of `pool`, which is (page, head, slot, feature) and may be Quantized. With n
/// slots to a page, row r of sequence b is in slot `r % n` of page `page_table(b, r / n)`.
template <class Pool, class Table>
[[nodiscard]] auto Paged([[maybe_unused]] const Pool& pool,
                         [[maybe_unused]] const Table& page_table) {
  using namespace detail;
  if constexpr (std::same_as<Pool, Absent> || !may_be_cached<Pool>()) {
    return Absent{};
  } else if constexpr (IntegerView<Table, 2> && FloatingView<Pool, 4>) {
    return Cache<Pool, Absent, Table>{pool, {}, page_table};
  } else if constexpr (IntegerView<Table, 2> && is_quantized<Pool> && !is_paged<Pool>) {
    return Cache<typename Pool::view_type, decltype(pool.scales), Table>{pool.entries, pool.scales,
                                                                         page_table};
  } else {
    static_assert(never<Pool>,
                  "heed: Paged takes a pool, which is a rank-4 floating-point View or Quantized, "
                  "and a rank-2 View of page numbers.");
    return Absent{};
  }
}

}  // namespace heed
