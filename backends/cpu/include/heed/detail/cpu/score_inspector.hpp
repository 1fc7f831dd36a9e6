#pragma once

#include <mutex>

#include "heed/detail/cpu/kernel.hpp"
#include "heed/detail/dsl/support/function_ref.hpp"
#include "heed/detail/dsl/tree/out_of_range.hpp"

namespace heed::detail::cpu {

/// Takes the place of a kernel's score function, and records the first out-of-range look-up.
template <class Real>
class ScoreInspector {
 public:
  using InBox = FunctionRef<OutOfRange(const Box<Real>&)>;
  using AtPair = FunctionRef<OutOfRange(const Point<Real>&)>;

  ScoreInspector(InBox in_box, AtPair at_pair) : in_box_(in_box), at_pair_(at_pair) {}

  /// A problem with the same scores, whose V and output have no columns.
  static Problem without_output(Problem problem);

  /// Takes the place of the mask's coverage: skips keys whose bounds prove every look-up in range.
  Coverage coverage(const Region& pairs) const;

  TileFunction<Real> function(Lanes lanes);

  /// The first out-of-range look-up, if `happens`, and the pair that made it.
  const OutOfRange& first() const { return first_; }
  const Region& first_pair() const { return first_pair_; }

 private:
  struct Tile;

  void inspect(const Region& tile, Lanes lanes, const SubTile<Real>& sub_tile);
  void record(const Region& pair, const OutOfRange& out_of_range);

  InBox in_box_;
  AtPair at_pair_;
  std::mutex mutex_;
  Region first_pair_;
  OutOfRange first_;
};

extern template class ScoreInspector<float>;
extern template class ScoreInspector<double>;

}  // namespace heed::detail::cpu
