#pragma once

// For writing a stage that acts on the rows of Q, K or V, as in `q | Rope(Pairs::halves)`. Most
// need only `RowStage`, at the end of this file, which supplies what follows.
//
// The stage derives from OperandStage, and has
//
//   within_reach<Space>    whether kernels of that space can read its Views: see `reaches`
//   reads_offset           whether it uses the operand's positions
//   check(use)             throws Error if it cannot serve an OperandUse
//   lower<Real>(head_dim)  its transform, for a kernel that computes in Real
//
// A transform is trivially copyable, and changes a row in place. It has
//
//   name                   a static string, for `explain` and errors
//   apply(x)               changes a row, by x.for_each(visit) and x.sum(term)
//   position_use()         optional: a PositionUse, by which a GPU checks the positions
//
// If it takes no sum, it may instead cut the row into groups that share no entry. A back end then
// works out only once what depends on the group alone, and a GPU applies it to Q in the kernel:
//
//   groups()               how many there are
//   of_group(g)            whatever depends on the group alone
//   of_token(token)        whatever depends on the row alone. If that holds rows of tables, its
//                          `is_packed()` may say that their strides are 1
//   apply(entries, g, of_group, of_token)
//                          changes one group, by entries.get(f) and entries.set(f, x)
//
// For `backward`, either kind has one of
//
//   backward(x, d)         given the row `x` as it came in, turns `d` from the gradient of the
//                          result into that of `x`
//   backward(x, d, d_weight), with weight_gradient
//                          also writes the row's term of the gradient of a weight, (D) or (H, D).
//                          The terms are summed into that member, the weight's `gradient_of`
//   transposed()           if it is linear: the transform that takes a gradient back through it.
//                          That needs no copy of the operand
//   gradient               if it only adds a table's row for each position: the `gradient_of` that
//                          table

#include "heed/detail/dsl/stages/operand.hpp"
#include "heed/detail/dsl/stages/row_stage.hpp"
#include "heed/dsl/authoring.hpp"

namespace heed::authoring {

// NOLINTBEGIN(misc-unused-using-decls)

/// NoStage changes nothing, and is what a function returns when it has refused a type.
using detail::NoStage, detail::OperandStage, detail::OperandUse;

/// The arguments and results of a transform's members.
using detail::PositionTable, detail::PositionUse, detail::Token;

/// An Array is a View without its type, which a transform may hold. `array_of(Absent{})` is one
/// that is not present, and so is the `gradient_of` a View that did not come through `with_grad`.
using detail::Absent, detail::Array, detail::array_of, detail::expect_shape, detail::gradient_of;

/// Of the type of a View: its entries, whether it came through `with_grad`, and whether kernels of
/// a space can read it.
using detail::data_of, detail::ElementOf, detail::has_gradient, detail::reaches;

// NOLINTEND(misc-unused-using-decls)

/// An operand stage from a row function: a transform with `name`, `apply(x)` and, for training,
/// `backward(x, d)`. It may also have `check(use)`, and `reads_position = false`.
template <class Function>
[[nodiscard]] auto RowStage([[maybe_unused]] const Function& function) {
  if constexpr (detail::is_row_function<Function>()) {
    return detail::RowFunctionStage<Function, Absent>{{}, function, {}};
  } else {
    return NoStage{};
  }
}

/// The same with a weight: a `named_table` of shape (D) or (H, D), which may have a gradient. The
/// members are then `apply(x, weight)` and `backward(x, weight, d, d_weight)`, and get the weights
/// of the row's head.
template <class Function, class Table>
[[nodiscard]] auto RowStage([[maybe_unused]] const Function& function,
                            [[maybe_unused]] const Table& weight) {
  if constexpr (!requires { requires FloatingView<decltype(weight.held.view), 1, 2>; }) {
    static_assert(
        never<Table>,
        "heed: the weight of RowStage is a named_table of a floating-point View, of shape "
        "(D) or (H, D).");
    return NoStage{};
  } else if constexpr (detail::is_row_function<Function, detail::WeightRow<float, float, true>>()) {
    return detail::RowFunctionStage<Function, Table>{{}, function, weight};
  } else {
    return NoStage{};
  }
}

}  // namespace heed::authoring
