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

/// Allocates the temporary gradients of a backward pass, and moves them into the user's Views, the
/// targets. A View may be named twice in a pipeline, so the first gradient for a target overwrites
/// it, and any other is added.
template <class Space, class Real>
class GradientBuffers {
 public:
  GradientBuffers(const Space& space, std::span<GradientTarget> targets, WorkspaceLease& lease)
      : space_(space), targets_(targets), lease_(lease) {}

  /// Marks a target as written. If this returns true the caller is the first, and must overwrite
  /// it.
  bool claim(const Array& gradient) {
    bool is_first = false;
    for (GradientTarget& target : targets_) {
      if (is_same_array(target.array, gradient)) is_first = !std::exchange(target.written, true);
    }
    return is_first;
  }

  /// Claims a target for a kernel to write directly. That is refused while a loss scale is to be
  /// undone.
  bool claim_in_place(const Array& gradient) {
    return unscale.largest == nullptr && claim(gradient);
  }

  /// Writes or adds `from` to a target, if that is present.
  void deliver(const Array& from, const Array& gradient) {
    if (gradient.is_present()) transfer<Real>(space_, from, gradient, !claim(gradient), unscale);
  }

  /// Delivers to a part of the target. The rest gets a gradient of 0.
  void deliver(const Array& from, const Array& gradient, const IndexBox& part) {
    if (!gradient.is_present() || part == whole_of(gradient.extent)) return deliver(from, gradient);
    open(gradient);
    transfer<Real>(space_, from, slice(gradient, part), true, unscale);
  }

  /// Zeroes a target, unless it has been written, so that it can be added to.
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

  /// A zeroed array in the workspace. Its entries lie `spacing` apart, and its rows are padded to a
  /// multiple of `multiple`.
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

  /// Zeroes the targets that no gradient has reached.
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
