#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>

#include "heed/detail/variants/rope_angles.hpp"
#include "heed/dsl/operand_stage.hpp"

namespace heed {
namespace builtin_impl {

using namespace authoring;

template <bool Adjacent>
struct Pairing {};

/// A group is a pair of features.
template <class Real, bool Adjacent, class Angles, bool OwnPositions, bool Back = false>
struct TurnPairs {
  static constexpr const char* name = "rope";

  KOKKOS_FUNCTION int groups() const { return pairs; }
  KOKKOS_FUNCTION auto of_group(int t) const { return angles.of_pair(t, pairs); }
  KOKKOS_FUNCTION auto of_token(Token token) const {
    if constexpr (OwnPositions) token.position = positions.integer(token.row, token.batch);
    return angles.of_token(token);
  }

  template <class Entries, class OfPair, class OfToken>
  KOKKOS_FUNCTION void apply(const Entries& entries, int t, const OfPair& of_pair,
                             const OfToken& of_row) const {
    math::CosSin<Real> turn = Angles::template turn<Real>(t, of_pair, of_row);
    if constexpr (Back) turn.sin = -turn.sin;
    const int first = Adjacent ? 2 * t : t;
    const int second = first + (Adjacent ? 1 : pairs);
    const Real x = entries.get(first);
    const Real y = entries.get(second);
    entries.set(first, x * turn.cos - y * turn.sin);
    entries.set(second, x * turn.sin + y * turn.cos);
  }

  TurnPairs<Real, Adjacent, Angles, OwnPositions, !Back> transposed() const {
    return {pairs, angles, positions};
  }

  PositionUse position_use() const {
    if constexpr (requires { angles.cos; } && Angles::by_position) {
      return {"Rope", "cos", angles.cos.rows(), positions};
    } else {
      return {"Rope", nullptr, 0, positions};
    }
  }

  int pairs;
  Angles angles;
  Array positions;
};

template <bool Adjacent, class Angles, class Positions>
class RopeStage : public OperandStage {
  static constexpr bool has_positions = !std::same_as<Positions, Absent>;
  static_assert(!has_positions || Angles::by_position,
                "heed: Rope's tables of rank 3 have a row for each token, and take no positions; "
                "leave out .positions.");

 public:
  template <class Space>
  static constexpr bool within_reach =
      Angles::template within_reach<Space> && reaches<Space, Positions>;
  static constexpr bool reads_offset = !has_positions && Angles::by_position;

  RopeStage(const Angles& angles, const Positions& positions, int width)
      : angles_(angles), positions_(positions), width_(width) {}

  /// How many features turn; the rest pass through. By default all, or twice as many as there are
  /// frequencies or columns in the tables.
  [[nodiscard]] RopeStage width(std::int64_t features) const {
    if (features % 2 != 0) fail("Rope", {"width is ", features, ", expected an even number"});
    return {angles_, positions_, checked_count("Rope", "width", features, 0)};
  }

  // Of the next three setters, the last one called holds.

  /// Pair t turns by `position * base^(-2t / width)`. By default the base is 10000.
  [[nodiscard]] auto theta(double base) const {
    if (!(base > 0) || std::isinf(base))
      fail("Rope", {"theta is ", base, ", expected a positive, finite number"});
    return with(GeometricAngles{{}, std::log2(base)});
  }

  /// Pair t turns by `position * view[t]`.
  template <class View>
  [[nodiscard]] auto frequencies([[maybe_unused]] const View& view) const {
    static_assert(!has_gradient<View>,
                  "heed: the frequencies of Rope cannot have a gradient; pass the plain View.");
    if constexpr (FloatingView<View, 1>) {
      return with(FrequencyAngles<View>{view});
    } else {
      static_assert(
          never<View>,
          "heed: frequencies takes a rank-1 floating-point View, with one for each pair.");
      return *this;
    }
  }

  /// The cosines and sines themselves, each (positions, pairs). They may carry a factor, as YaRN's
  /// do. With rank 3 they are (batch, rows, pairs), for the rows of the operand whatever their
  /// positions, as for M-RoPE (Wang et al. 2024, "Qwen2-VL").
  template <class Cosines, class Sines>
  [[nodiscard]] auto tables([[maybe_unused]] const Cosines& cos,
                            [[maybe_unused]] const Sines& sin) const {
    static_assert(!has_gradient<Cosines> && !has_gradient<Sines>,
                  "heed: the tables of Rope cannot have a gradient; pass the plain Views.");
    if constexpr ((FloatingView<Cosines, 2> && FloatingView<Sines, 2>) ||
                  (FloatingView<Cosines, 3> && FloatingView<Sines, 3>)) {
      return with(TableAngles<Cosines, Sines>{cos, sin});
    } else {
      static_assert(never<Cosines>,
                    "heed: tables takes two floating-point Views of shape (positions, pairs), "
                    "or (batch, rows, pairs).");
      return *this;
    }
  }

  /// A position for each row of the operand, (rows) or (batch, rows), in place of its offset plus
  /// the row's number. Masks and biases do not see them.
  template <class View>
  [[nodiscard]] auto positions([[maybe_unused]] const View& view) const {
    if constexpr (IntegerView<View, 1, 2>) {
      return RopeStage<Adjacent, Angles, View>(angles_, view, width_);
    } else {
      static_assert(never<View>,
                    "heed: positions takes an integer View of shape (rows) or (batch, rows).");
      return *this;
    }
  }

  void check(const OperandUse& use) const {
    const std::int64_t angle_pairs = angles_.pairs();
    const std::int64_t turned = turned_of(use.head_dim());
    if (angle_pairs >= 0 && turned != 2 * angle_pairs) {
      fail("Rope", {"width is ", turned, ", expected ", 2 * angle_pairs, " for angles of ",
                    angle_pairs, " pairs"});
    }
    if (turned % 2 != 0 || turned > use.head_dim()) {
      fail("Rope", {"width is ", turned, ", expected an even number of at most ", use.head_dim(),
                    ", the head width of ", use.name()});
    }
    if constexpr (has_positions) use.expect_positions("Rope", own_positions());
    angles_.check(use, own_positions());
  }

  template <class Real>
  auto lower(std::int64_t features) const {
    return TurnPairs<Real, Adjacent, decltype(angles_.lower()), has_positions>{
        static_cast<int>(turned_of(features) / 2), angles_.lower(), own_positions()};
  }

 private:
  /// Those of one sequence serve all.
  Array own_positions() const {
    Array array = array_of(positions_);
    if (array.extent[2] == 1) {
      array.rank = std::min<std::uint8_t>(array.rank, 1);
      array.stride[2] = 0;
    }
    return array;
  }

  template <class Other>
  RopeStage<Adjacent, Other, Positions> with(const Other& angles) const {
    return {angles, positions_, width_};
  }

  std::int64_t turned_of(std::int64_t features) const {
    if (width_ >= 0) return width_;
    return angles_.pairs() >= 0 ? 2 * angles_.pairs() : features;
  }

  Angles angles_;
  Positions positions_;
  int width_;  ///< -1 unless it was set
};

}  // namespace builtin_impl

/// Which features RoPE turns together. Models differ, and the wrong choice fails silently.
struct Pairs {
  static constexpr builtin_impl::Pairing<true> adjacent{};  ///< 2t and 2t + 1: RoFormer, GPT-J
  static constexpr builtin_impl::Pairing<false>
      halves{};  ///< t and t + width / 2: GPT-NeoX, Hugging Face's Llama
};

/// On an operand: rotary position embedding (Su et al. 2021, "RoFormer"). Each pair of features
/// (x, y) becomes (x cos - y sin, x sin + y cos), for an angle that grows with the position.
template <bool Adjacent>
[[nodiscard]] auto Rope(builtin_impl::Pairing<Adjacent>) {
  return builtin_impl::RopeStage<Adjacent, builtin_impl::GeometricAngles, authoring::Absent>({}, {},
                                                                                             -1)
      .theta(10000);
}

template <class... Others>
auto Rope(const Others&...) {
  static_assert(authoring::never<Others...>,
                "heed: Rope takes just its pairing; write Rope(Pairs::adjacent) or "
                "Rope(Pairs::halves), and then any setters.");
  return Rope(Pairs::halves);
}

}  // namespace heed
