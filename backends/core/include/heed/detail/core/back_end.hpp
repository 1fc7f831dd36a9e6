#pragma once

// What the core asks of a back end. It is a small struct that holds a `space`, and has
//
//   reads_views       whether the host may read the contents of Views
//   widens_operands   whether it multiplies in the accumulation type, not in the operands'
//   sums_in_place     whether `backward` adds to dK and dV, where it might overwrite them
//   gradient_padding  the multiple to which the rows of dK and dV are padded
//
//   check<T>(problem, formula, lease)      finds the faults that checks/ could not
//   check(operand_job, transforms, lease)  the same for an operand that runs alone
//   check(append_job, transforms, lease)   returns the check that the kernel of `append` makes
//
//   sort_lists(problem, mask, lease)       as key_lists.hpp describes
//   run<Traits, HeadDimLimit>(problem, formula, lease)
//   backward<Traits, HeadDimLimit>(problem, gradients, formula, derivative, lease)
//   transform<Real>(operand_job, transforms)

namespace heed::detail {

/// Each back end specialises this, with its own `type`, for the execution spaces that it serves.
template <class Space>
struct BackEndFor;

template <class Space>
using BackEndOf = typename BackEndFor<Space>::type;

}  // namespace heed::detail
