// Checks on the arguments that `backward` has beyond those of `run`.

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/dsl/error.hpp"

namespace heed::detail {

void check_backward(const Problem& problem, const Array& d_out, const Array& d_lse,
                    std::span<const GradientTarget> targets,
                    std::span<const GradientTarget> promised) {
  for (const GradientTarget& wanted : promised) {
    const auto is_wanted = [&](const GradientTarget& target) {
      return is_same_array(target.array, wanted.array);
    };
    if (std::ranges::any_of(targets, is_wanted)) continue;
    fail("backward",
         {wanted.name, " is given, expected a gradient only for what the pipeline reads"});
  }
  expect_shape("backward", "d_out", d_out, std::to_array(problem.out.extent), problem.out.rank,
               "that of out");
  if (d_lse.is_present())
    expect_shape("backward", "d_lse", d_lse, std::to_array(problem.lse.extent), problem.lse.rank,
                 "that of lse");
  for (const GradientTarget& target : targets) {
    const auto refuse = [&](const Phrase& other, const char* expected) {
      fail("backward",
           {"the gradient of ", target.name, " overlaps ", other, ", expected ", expected});
    };
    if (may_overlap_itself(target.array)) refuse("itself", "strides that keep its entries apart");
    if (may_overlap(target.array, problem.out)) refuse("out", "separate memory");
    if (may_overlap(target.array, d_out)) refuse("d_out", "separate memory");
    if (may_overlap(target.array, d_lse)) refuse("d_lse", "separate memory");
    for (const GradientTarget& other : targets) {
      if (is_same_array(target.array, other.array) || !may_overlap(target.array, other.array))
        continue;
      refuse(concatenate({"that of ", other.name}), "the very same View or separate memory");
    }
  }
}

}  // namespace heed::detail
