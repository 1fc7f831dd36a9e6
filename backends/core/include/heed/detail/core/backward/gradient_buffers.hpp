#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "heed/detail/core/backward/transfer.hpp"
#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/core/index_ranges.hpp"
#include "heed/detail/core/problem.hpp"
#include "heed/workspace.hpp"

namespace heed::detail {

/// Knows which of a call's targets have been written, so that the first gradient for each
/// overwrites it, and any other is added.
template <class Space, class Real>
class GradientBuffers {
 public:
  GradientBuffers(const Space& space, std::span<GradientTarget> targets, WorkspaceLease& lease)
      : space_(space), targets_(targets), lease_(lease) {}

  /// Returns whether the caller is the first to write it, as it then must.
  bool claim(const Array& gradient) {
    bool is_first = false;
    for (GradientTarget& target : targets_) {
      if (is_same_array(target.array, gradient)) is_first = !std::exchange(target.written, true);
    }
    return is_first;
  }

  /// The same for a kernel that would write it directly, and so could not undo a loss scale.
  bool claim_in_place(const Array& gradient) {
    return unscale.largest == nullptr && claim(gradient);
  }

  void deliver(const Array& from, const Array& gradient) {
    if (gradient.is_present()) transfer<Real>(space_, from, gradient, !claim(gradient), unscale);
  }

  /// To a part of the gradient. Nothing flows to the rest.
  void deliver(const Array& from, const Array& gradient, const Window& part) {
    if (!gradient.is_present() || part == whole_of(gradient.extent)) return deliver(from, gradient);
    open(gradient);
    transfer<Real>(space_, from, slice(gradient, part), true, unscale);
  }

  /// Makes a gradient ready to be added to.
  void open(const Array& gradient) {
    if (claim(gradient)) clear(gradient);
  }

  void clear(const Array& array) const { transfer<Real>(space_, {}, array, false); }

  /// An array in the workspace, not initialised.
  template <class T = Real>
  Array room(const std::int64_t (&extent)[4]) const {
    Array array = packed_array<T>(nullptr, extent);
    array.data = lease_.take<T>(space_, array.size());
    return array;
  }

  /// One of zeros, with `spacing` entries for each, or with rows padded to `multiple`.
  template <class T = Real>
  Array zeros(const std::int64_t (&extent)[4], std::int64_t spacing = 1,
              std::int64_t multiple = 1) const {
    Array array =
        room<T>({extent[0], extent[1], extent[2], round_up(extent[3] * spacing, multiple)});
    clear(array);
    array.extent[3] = extent[3];
    array.stride[3] = spacing;
    return array;
  }

  /// Clears those to which no gradient has flowed.
  void finish() {
    for (const GradientTarget& target : targets_) open(target.array);
  }

  LossScale unscale;  ///< what is delivered is multiplied by this

 private:
  const Space& space_;
  std::span<GradientTarget> targets_;
  WorkspaceLease& lease_;
};

}  // namespace heed::detail
