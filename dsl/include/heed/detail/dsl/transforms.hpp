#pragma once

// What the stages on an operand become in a kernel: transforms, each of which changes a row of Q, K
// or V in place. heed/dsl/operand_stage.hpp lists the members of one.

#include <concepts>
#include <cstdint>

#include "heed/detail/dsl/operand_row.hpp"
#include "heed/detail/dsl/support/array.hpp"
#include "heed/detail/dsl/support/range.hpp"

namespace heed::detail {

/// The greatest head dim of Q, K and V.
inline constexpr std::int64_t max_head_dim = 1024;

/// Some rows of an operand, in one sequence.
struct Tokens {
  std::int64_t batch;
  Range rows;
  std::int64_t offset;  ///< the position of row 0
};

struct NoTransform {};

template <class First, class Second>
struct ComposedTransform {
  First first;
  Second second;
};

template <class Transforms>
inline constexpr bool is_composed = false;
template <class First, class Second>
inline constexpr bool is_composed<ComposedTransform<First, Second>> = true;

template <class Transforms>
inline constexpr bool has_transforms = !std::same_as<Transforms, NoTransform>;

template <class First, class Second>
auto composed([[maybe_unused]] const First& first, [[maybe_unused]] const Second& second) {
  if constexpr (!has_transforms<First>) {
    return second;
  } else if constexpr (!has_transforms<Second>) {
    return first;
  } else {
    return ComposedTransform<First, Second>{first, second};
  }
}

/// A single transform that changes groups of entries apart from each other, and not a whole row.
template <class Transform>
concept Groupwise = requires(const Transform transform) { transform.groups(); };

/// Calls `visit(transform)` for each transform, in order.
HEED_DETAIL_FOR_EITHER_SIDE
template <class Transforms, class Visit>
HEED_DETAIL_FUNCTION void for_each_transform([[maybe_unused]] const Transforms& transforms,
                                             [[maybe_unused]] const Visit& visit) {
  if constexpr (is_composed<Transforms>) {
    for_each_transform(transforms.first, visit);
    for_each_transform(transforms.second, visit);
  } else if constexpr (has_transforms<Transforms>) {
    visit(transforms);
  }
}

template <class Queries = NoTransform, class Keys = NoTransform, class Values = NoTransform>
struct OperandTransforms {
  Queries queries;
  Keys keys;
  Values values;
};

/// The entries of a row that is an array.
template <class Real>
struct PlainEntries {
  Real* data;

  HEED_DETAIL_FUNCTION Real get(int feature) const { return data[feature]; }
  HEED_DETAIL_FUNCTION void set(int feature, Real x) const { data[feature] = x; }
};

HEED_DETAIL_FUNCTION std::int64_t position_of(const Tokens& tokens, std::int64_t row) {
  return static_cast<std::int64_t>(modular(tokens.offset) + modular(row));
}

HEED_DETAIL_FUNCTION Token token_of(const Tokens& tokens, std::int64_t head, std::int64_t row) {
  return {tokens.batch, head, row, position_of(tokens, row)};
}

/// Which positions a transform accepts, for a back end that must check them on the device.
struct PositionUse {
  const char* stage;
  const char* table;  ///< the name of a table that needs a row for each position, or null
  std::int64_t table_rows;
  Array positions;  ///< present if they are not the operand's own
};

/// A table with a row for each position, or one such for each batch item, in a transform. A
/// position beyond it, which is an error, takes the nearest row.
template <class Entry>
class PositionTable {
 public:
  struct Row {
    const Entry* data;
    std::int64_t stride;

    bool is_packed() const { return stride == 1; }

    template <class Real>
    HEED_DETAIL_FUNCTION Real at(int column) const {
      return static_cast<Real>(data[column * stride]);
    }
  };

  explicit PositionTable(const Array& table)
      : first_{static_cast<const Entry*>(table.data), table.stride[3]},
        last_(table.extent[2] - 1),
        stride_(table.stride[2]),
        batch_stride_(table.stride[1]) {}

  std::int64_t rows() const { return last_ + 1; }

  HEED_DETAIL_FUNCTION Row row(std::int64_t position, std::int64_t batch = 0) const {
    return {
        first_.data + batch * batch_stride_ + clamped<std::int64_t>(position, 0, last_) * stride_,
        first_.stride};
  }

 private:
  Row first_;
  std::int64_t last_;
  std::int64_t stride_;
  std::int64_t batch_stride_;
};

}  // namespace heed::detail
