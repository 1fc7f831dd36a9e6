#include <algorithm>
#include <array>
#include <string>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/dsl/error.hpp"

namespace heed::detail {
namespace {

struct Named {
  const char* name;
  const Array& array;
};

}  // namespace

void check_merge(const Partial& a, const Partial& b, const Partial& merged) {
  const std::array<Named, 3> outs{{{"out_a", a.out}, {"out_b", b.out}, {"out", merged.out}}};
  const std::array<Named, 3> lses{{{"lse_a", a.lse}, {"lse_b", b.lse}, {"lse", merged.lse}}};
  const auto extents = std::to_array(a.out.extent);
  for (const auto& [name, out] : outs)
    expect_shape("merge", name, out, extents, 4, "that of out_a");
  for (const auto& [name, lse] : lses) {
    expect_shape("merge", name, lse, {1, extents[0], extents[1], extents[2]}, 3,
                 "an entry for each row of out_a");
  }
  for (const auto& [name, written] : {outs[2], lses[2]}) {
    if (may_overlap_itself(written)) {
      fail("merge", {name, " overlaps itself, expected strides that keep its entries apart"});
    }
    for (const auto& views : {outs, lses}) {
      for (const Named& other : views) {
        if (is_same_array(written, other.array) || !may_overlap(written, other.array)) continue;
        fail("merge",
             {name, " overlaps ", other.name, ", expected separate memory or the very same View"});
      }
    }
  }
}

}  // namespace heed::detail
