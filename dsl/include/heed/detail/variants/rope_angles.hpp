#pragma once

// The three sources of RoPE's angles. Each has
//
//   within_reach<Space>    as the stage has
//   by_position            whether a token's angles follow its position
//   pairs()                how many pairs it is for, or -1 for any number
//   check(use, positions)  throws Error if it cannot serve an operand
//   lower()                its form in a kernel, whose turn<Real>(t, of_pair(t, pairs),
//                          of_token(token)) is the turn of a token's pair t

#include <cmath>
#include <cstdint>

#include "heed/dsl/math.hpp"
#include "heed/dsl/operand_stage.hpp"

namespace heed::builtin_impl {

using namespace authoring;

/// An angle is the position times a frequency, in double whatever the operand.
struct ByFrequency {
  static constexpr bool by_position = true;

  KOKKOS_FUNCTION static double of_token(const Token& token) {
    return static_cast<double>(token.position);
  }

  template <class Real>
  KOKKOS_FUNCTION static math::CosSin<Real> turn(int, double frequency, double position) {
    return math::cos_sin<Real>(position * frequency);
  }
};

struct GeometricAngles : ByFrequency {
  template <class Space>
  static constexpr bool within_reach = true;

  static std::int64_t pairs() { return -1; }
  static void check(const OperandUse&, const Array&) {}
  GeometricAngles lower() const { return *this; }

  KOKKOS_FUNCTION double of_pair(int t, int pairs) const {
    return std::exp2(-log2_theta * t / pairs);
  }

  double log2_theta;
};

template <class View>
struct FrequencyAngles {
  template <class Space>
  static constexpr bool within_reach = reaches<Space, View>;
  static constexpr bool by_position = true;

  struct Lowered : ByFrequency {
    KOKKOS_FUNCTION double of_pair(int t, int) const {
      return static_cast<double>(data[t * stride]);
    }

    const ElementOf<View>* data;
    std::int64_t stride;
  };

  std::int64_t pairs() const { return array_of(view).extent[3]; }
  void check(const OperandUse& use, const Array&) const {
    use.expect_apart("Rope", "frequencies", array_of(view));
  }
  Lowered lower() const { return {{}, data_of(view), array_of(view).stride[3]}; }

  View view;
};

template <class Cosines, class Sines>
struct TableAngles {
  template <class Space>
  static constexpr bool within_reach = reaches<Space, Cosines> && reaches<Space, Sines>;
  static constexpr bool by_position = Cosines::rank == 2;

  struct Lowered {
    static constexpr bool by_position = TableAngles::by_position;

    struct Rows {
      typename PositionTable<ElementOf<Cosines>>::Row cos;
      typename PositionTable<ElementOf<Sines>>::Row sin;

      bool is_packed() const { return cos.is_packed() && sin.is_packed(); }
    };

    KOKKOS_FUNCTION static Absent of_pair(int, int) { return {}; }
    KOKKOS_FUNCTION Rows of_token(const Token& token) const {
      if constexpr (by_position) {
        return {cos.row(token.position), sin.row(token.position)};
      } else {
        return {cos.row(token.row, token.batch), sin.row(token.row, token.batch)};
      }
    }

    template <class Real>
    KOKKOS_FUNCTION static math::CosSin<Real> turn(int t, Absent, const Rows& rows) {
      return {rows.cos.template at<Real>(t), rows.sin.template at<Real>(t)};
    }

    PositionTable<ElementOf<Cosines>> cos;
    PositionTable<ElementOf<Sines>> sin;
  };

  std::int64_t pairs() const { return array_of(cos).extent[3]; }
  void check(const OperandUse& use, [[maybe_unused]] const Array& positions) const {
    expect_shape("Rope", "sin", array_of(sin), std::to_array(array_of(cos).extent), Cosines::rank,
                 "that of cos");
    if constexpr (by_position) {
      use.expect_table_rows("Rope", "cos", array_of(cos), positions);
      use.expect_table_rows("Rope", "sin", array_of(sin), positions);
    } else {
      use.expect_token_rows("Rope", "cos", array_of(cos));
      use.expect_token_rows("Rope", "sin", array_of(sin));
    }
  }
  Lowered lower() const {
    return {PositionTable<ElementOf<Cosines>>(array_of(cos)),
            PositionTable<ElementOf<Sines>>(array_of(sin))};
  }

  Cosines cos;
  Sines sin;
};

}  // namespace heed::builtin_impl
