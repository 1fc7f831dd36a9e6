#pragma once

// For writing a stage that acts on the rows of Q, K or V, as in `q | Rope(Pairs::halves)`.
//
// The stage derives from OperandStage, and has
//
//   within_reach<Space>    whether kernels of that space can read its Views: see `reaches`
//   reads_offset           whether it uses the operand's positions
//   check(use)             throws Error if it cannot serve an OperandUse
//   lower<Real>(head_dim)  its transform, for a kernel that computes in Real
//
// A transform is trivially copyable, and changes a row in place. It cuts the row into groups that
// share no entry, so that a back end may take them in any order, or all at once. It has
//
//   name                   a static string, for `explain`
//   groups()               how many there are
//   of_group(g)            whatever depends on the group alone
//   of_token(tokens, row)  whatever depends on the row alone. If that holds rows of tables, its
//                          `is_packed()` may say that their strides are 1
//   apply(entries, g, of_group, of_token)
//                          changes one group, by entries.get(f) and entries.set(f, x)
//   transposed()           for `backward`: the transform that takes a gradient back through it
//   gradient               in its place, if it only adds the table's row for each position: the
//                          `gradient_of` that table
//   position_use()         optional: a PositionUse, by which a GPU checks the positions

#include "heed/detail/dsl/stages/operand.hpp"
#include "heed/dsl/authoring.hpp"

namespace heed::authoring {

// NOLINTBEGIN(misc-unused-using-decls)

/// NoStage changes nothing, and is what a function returns when it has refused a type.
using detail::NoStage, detail::OperandStage, detail::OperandUse;

/// The arguments and results of a transform's members.
using detail::position_of, detail::PositionTable, detail::PositionUse, detail::Tokens;

/// An Array is a View without its type, which a transform may hold. `array_of(Absent{})` is one
/// that is not present, and so is the `gradient_of` a View that did not come through `with_grad`.
using detail::Absent, detail::Array, detail::array_of, detail::expect_shape, detail::gradient_of;

/// Of the type of a View: its entries, whether it came through `with_grad`, and whether kernels of
/// a space can read it.
using detail::data_of, detail::ElementOf, detail::has_gradient, detail::reaches;

// NOLINTEND(misc-unused-using-decls)

}  // namespace heed::authoring
