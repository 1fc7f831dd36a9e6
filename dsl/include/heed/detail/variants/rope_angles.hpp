#pragma once

// The three sources of RoPE's angles. Each has
//
//   pairs()                how many pairs it is for, or -1 for any number
//   check(use, positions)  throws Error if it cannot serve an operand
//   lower()                its form in a kernel, whose turn<Real>(t, of_pair(t, pairs),
//                          of_position(p)) is the turn of pair t at position p

#include <cmath>
#include <cstdint>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/dsl/transforms.hpp"
#include "heed/dsl/error.hpp"
#include "heed/detail/variants/sincos.hpp"
#include "heed/detail/dsl/support/view.hpp"

namespace heed::detail {

/// An angle is the position times a frequency, in double whatever the operand.
struct ByFrequency {
  HEED_DETAIL_FUNCTION static double of_position(std::int64_t position) {
    return static_cast<double>(position);
  }

  template <class Real>
  HEED_DETAIL_FUNCTION static Turn<Real> turn(int, double frequency, double position) {
    return turn_by<Real>(position * frequency);
  }
};

struct GeometricAngles : ByFrequency {
  static std::int64_t pairs() { return -1; }
  static void check(const OperandUse&, const Array&) {}
  GeometricAngles lower() const { return *this; }

  HEED_DETAIL_FUNCTION double of_pair(int t, int pairs) const {
    return std::exp2(-log2_theta * t / pairs);
  }

  double log2_theta;
};

template <class View>
struct GivenFrequencies {
  struct Lowered : ByFrequency {
    HEED_DETAIL_FUNCTION double of_pair(int t, int) const {
      return static_cast<double>(data[t * stride]);
    }

    const ElementOf<View>* data;
    std::int64_t stride;
  };

  std::int64_t pairs() const { return array_of(view).extent[3]; }
  void check(const OperandUse& use, const Array&) const {
    check_table(use.problem, describe_table(array_of(view), "Rope", "frequencies", {}), true);
  }
  Lowered lower() const { return {{}, data_of(view), array_of(view).stride[3]}; }

  View view;
};

template <class Cosines, class Sines>
struct GivenTurns {
  struct Lowered {
    struct Rows {
      typename PositionTable<ElementOf<Cosines>>::Row cos;
      typename PositionTable<ElementOf<Sines>>::Row sin;

      bool is_packed() const { return cos.is_packed() && sin.is_packed(); }
    };

    HEED_DETAIL_FUNCTION static Absent of_pair(int, int) { return {}; }
    HEED_DETAIL_FUNCTION Rows of_position(std::int64_t position) const {
      return {cos.row(position), sin.row(position)};
    }

    template <class Real>
    HEED_DETAIL_FUNCTION static Turn<Real> turn(int t, Absent, const Rows& rows) {
      return {rows.cos.template at<Real>(t), rows.sin.template at<Real>(t)};
    }

    PositionTable<ElementOf<Cosines>> cos;
    PositionTable<ElementOf<Sines>> sin;
  };

  std::int64_t pairs() const { return array_of(cos).extent[3]; }
  void check(const OperandUse& use, const Array& positions) const {
    expect_shape("Rope", "sin", array_of(sin), std::to_array(array_of(cos).extent), 2,
                 "that of cos");
    check_position_table(use, "Rope", "cos", array_of(cos), positions);
    check_position_table(use, "Rope", "sin", array_of(sin), positions);
  }
  Lowered lower() const {
    return {PositionTable<ElementOf<Cosines>>(array_of(cos)),
            PositionTable<ElementOf<Sines>>(array_of(sin))};
  }

  Cosines cos;
  Sines sin;
};

template <class Space, class View>
inline constexpr bool reaches<Space, GivenFrequencies<View>> = reaches<Space, View>;
template <class Space, class Cosines, class Sines>
inline constexpr bool reaches<Space, GivenTurns<Cosines, Sines>> =
    reaches<Space, Cosines> && reaches<Space, Sines>;

}  // namespace heed::detail
