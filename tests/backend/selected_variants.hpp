#pragma once

// Variants with SelectedKeys, in the form of variants.hpp.

#include <heed/heed.hpp>

#include "backend/trial.hpp"
#include "backend/variants.hpp"
#include "support/selection.hpp"

namespace heed::test::variants {

inline Selection selection(const Parameters& p, Index seed = 0) {
  constexpr Index blocks[] = {1, 3, 32, 64, 300};
  return {blocks[(p.reach + seed) % 5], static_cast<Selection::Owner>(p.reach % 3), seed};
}

struct Selected {
  static constexpr std::string_view name = "Selected";
  static constexpr bool reads_query_rows = true;
  static constexpr bool gathers = true;
  static auto apply(const auto& source, const Trial& t) {
    return source | AlibiBias(slopes(t)) | selection(t.parameters).stage(t.shape) | CausalMask();
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    return keep_if(selection(p).keeps(at) && at.k_pos <= at.q_pos, alibi(p, s, at));
  }
};

/// The first list drives, and does not hold all that is kept. The second is only a condition.
struct SelectedOrWindow {
  static constexpr std::string_view name = "SelectedOrWindow";
  static constexpr bool reads_query_rows = true;
  static constexpr bool gathers = true;
  static auto apply(const auto& source, const Trial& t) {
    return source |
           (selection(t.parameters).stage(t.shape) ||
            (SlidingWindow(t.parameters.reach) && !selection(t.parameters, 1).stage(t.shape)));
  }
  static Outcome define(const Parameters& p, auto s, const Pair& at) {
    const bool is_near = std::abs(at.q_pos - at.k_pos) < p.reach;
    return keep_if(selection(p).keeps(at) || (is_near && !selection(p, 1).keeps(at)), s);
  }
};

}  // namespace heed::test::variants
