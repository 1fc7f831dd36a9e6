// Whether strided arrays share memory. Slices of one buffer, such as Q, K and V from one
// projection, interleave without touching, so it is not enough to compare their first and last
// addresses.

#include <algorithm>
#include <array>
#include <cstdint>

#include "heed/detail/core/checks/overlap.hpp"

namespace heed::detail {
namespace {

bool is_empty(const Array& array) {
  return !array.is_present() || std::ranges::count(array.extent, 0) > 0;
}

/// The sums of multiples of some strides, each stride taken up to its own number of times.
class Sums {
 public:
  void add(std::int64_t stride, std::int64_t most) {
    if (stride == 0 || most == 0) return;
    Term* const end = terms_.data() + count_;
    Term* const place =
        std::find_if(terms_.data(), end, [&](Term t) { return t.stride <= stride; });
    if (place == end || place->stride != stride) {
      std::move_backward(place, end, end + 1);
      *place = {stride, 0};
      ++count_;
    }
    place->most += most;
    largest_ += stride * most;
  }

  void add_axes(const Array& array) {
    for (int axis = 0; axis < 4; ++axis) {
      add(array.stride[axis] * array.element_size, array.extent[axis] - 1);
    }
  }

  std::int64_t largest() const { return largest_; }

  /// Whether a sum lies in [low, high]; also true if the search runs too long.
  bool may_reach(std::int64_t low, std::int64_t high) { return search(0, largest_, low, high); }

 private:
  struct Term {
    std::int64_t stride;
    std::int64_t most;
  };

  /// `room` is the largest sum of the terms from `index` on. With the longest stride first, nested
  /// layouts leave one or two multiples to try at each.
  bool search(std::size_t index, std::int64_t room, std::int64_t low, std::int64_t high) {
    if (high < 0 || low > room) return false;
    if (index == count_ || --patience_ < 0) return true;
    const auto [stride, most] = terms_[index];
    const std::int64_t rest = room - stride * most;
    for (std::int64_t n = std::min(most, high / stride); n >= 0 && n * stride + rest >= low; --n) {
      if (search(index + 1, rest, low - n * stride, high - n * stride)) return true;
    }
    return false;
  }

  std::array<Term, 9>
      terms_{};  // by falling stride: four axes of two arrays, and one to shift into
  std::size_t count_ = 0;
  std::int64_t largest_ = 0;
  int patience_ = 1 << 20;  // the nodes that a search may still visit, which take milliseconds
};

}  // namespace

bool may_overlap(const Array& a, const Array& b) {
  if (is_empty(a) || is_empty(b)) return false;
  // Counting b's entries back from its last, an entry of a starts (sum - gap) bytes after one of b.
  Sums sums;
  sums.add_axes(b);
  const auto gap = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(b.data) -
                                             reinterpret_cast<std::uintptr_t>(a.data)) +
                   sums.largest();
  sums.add_axes(a);
  return sums.may_reach(gap - a.element_size + 1, gap + b.element_size - 1);
}

bool is_same_array(const Array& a, const Array& b) {
  for (int axis = 0; axis < 4; ++axis) {
    if (a.extent[axis] != b.extent[axis] ||
        (a.extent[axis] > 1 && a.stride[axis] != b.stride[axis]))
      return false;
  }
  return a.data == b.data && a.element == b.element && a.rank == b.rank;
}

bool may_overlap_itself(const Array& array) {
  if (is_empty(array)) return false;
  // Two different indices first differ on some axis: compare entry 0 on that axis with the later
  // ones, while the axes after it are free.
  Array rest = array;
  for (int axis = 0; axis < 4; ++axis) {
    Array later = rest;
    rest.extent[axis] = 1;
    if (--later.extent[axis] == 0) continue;
    later.data = static_cast<char*>(array.data) + array.stride[axis] * array.element_size;
    if (may_overlap(rest, later)) return true;
  }
  return false;
}

}  // namespace heed::detail
