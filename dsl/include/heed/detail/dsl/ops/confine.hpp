#pragma once

#include <cstdint>

#include "heed/dsl/expression.hpp"

namespace heed::detail {

/// A condition that means something only for the positions [0, end). `run` refuses any other.
struct Confine {
  const char* stage;
  const char* limit;  ///< what `end` is, in the stage's terms
  std::int64_t end;

  static Text text(const Text& x) { return x; }
  HEED_DETAIL_FUNCTION static bool value(bool x) { return x; }
  HEED_DETAIL_FUNCTION static Interval<bool> bounds(Interval<bool> x) { return x; }
};

}  // namespace heed::detail
