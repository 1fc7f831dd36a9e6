#pragma once

// What `authoring::RowStage` makes of a row function: an operand stage and its transform.

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "heed/detail/dsl/operand_row.hpp"
#include "heed/detail/dsl/stages/operand.hpp"
#include "heed/dsl/ops/lookup.hpp"

namespace heed::detail {

/// One head's weights. Knowing that they are `Packed` lets a compiler load them as vectors.
template <class Real, class Entry, bool Packed>
struct WeightRow {
  HEED_DETAIL_FUNCTION Real operator[](int feature) const {
    return static_cast<Real>(data[Packed ? feature : feature * stride]);
  }

  const Entry* data;
  std::int64_t stride;
};

/// A transform that passes a row function the weights of each row's head.
template <class Real, class Entry, class Function>
struct WeightedTransform {
  static constexpr const char* name = Function::name;

  template <class Row>
  HEED_DETAIL_FUNCTION void apply(const Row& x) const {
    with_weights(x.token(), [&](const auto& weight) { function.apply(x, weight); });
  }

  template <class Input, class Row>
  HEED_DETAIL_FUNCTION void backward(const Input& x, const Row& d, const Row& d_weight) const
    requires requires(Function of, WeightRow<Real, Entry, false> weight) {
      of.backward(x, weight, d, d_weight);
    }
  {
    with_weights(x.token(), [&](const auto& weight) { function.backward(x, weight, d, d_weight); });
  }

  template <class Use>
  HEED_DETAIL_FUNCTION void with_weights(const Token& token, const Use& use) const {
    const Entry* const first = weights + token.head * head_stride;
    if constexpr (!HEED_DETAIL_ON_DEVICE) {
      if (stride == 1) return use(WeightRow<Real, Entry, true>{first, 1});
    }
    use(WeightRow<Real, Entry, false>{first, stride});
  }

  Function function;
  const Entry* weights;
  std::int64_t head_stride;
  std::int64_t stride;
  Array weight_gradient;
};

/// `Weight` is Absent or a Lookup.
template <class Function, class Weight>
struct RowFunctionStage : OperandStage {
  template <class Space>
  static constexpr bool within_reach = reaches<Space, Weight>;
  static constexpr bool reads_offset = !requires { requires !Function::reads_position; };

  void check([[maybe_unused]] const OperandUse& use) const {
    if constexpr (is_lookup<Weight>)
      use.expect_weight(weight.info.stage, weight.info.name, weight.info.array);
    if constexpr (requires { function.check(use); }) function.check(use);
  }

  template <class Real>
  auto lower(std::int64_t) const {
    if constexpr (is_lookup<Weight>) {
      const Array& array = weight.info.array;
      return WeightedTransform<Real, ElementOf<decltype(weight.held.view)>, Function>{
          function, data_of(weight.held.view), array.stride[2], array.stride[3],
          weight.info.gradient};
    } else {
      return function;
    }
  }

  Function function;
  Weight weight;
};

/// Whether `apply` takes a row, and then any `Weights`. If not, it stops the compilation.
template <class Function, class... Weights>
consteval bool is_row_function() {
  constexpr bool is_complete = requires(const Function function, AnyRow<float> x, Weights... w) {
    { Function::name } -> std::convertible_to<const char*>;
    function.apply(x, w...);
  };
  static_assert(is_complete,
                "heed: RowStage takes a struct with a static name and a const apply(x), or "
                "apply(x, weight) if the stage has a weight.");
  static_assert(!is_complete || std::is_trivially_copyable_v<Function>,
                "heed: a row function is copied into kernels, so it cannot hold a View; pass that "
                "to RowStage as the weight.");
  return is_complete && std::is_trivially_copyable_v<Function>;
}

}  // namespace heed::detail
