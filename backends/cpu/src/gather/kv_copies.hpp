#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/src/gather/backward_plan.hpp"

namespace heed::detail::cpu {

/// The copies of dK and dV that one round adds to. Copy 0 is the gradient itself. They are cleared
/// and added up in parts, each of which is some keys of one KV head.
template <class Real>
class KvCopies {
 public:
  /// With null memory, it only measures what is needed.
  KvCopies(const Problem& problem, const Gradients& gradients, const GatherBackwardPlan& plan,
           Real* memory)
      : problem_(problem), gradients_(gradients), plan_(plan), memory_(memory) {}

  std::int64_t bytes() const {
    return plan_.copies > 1 ? plan_.round_copies * slot_size() * std::int64_t{sizeof(Real)} : 0;
  }

  Array of(Side side, std::int64_t copy) const {
    return copy == 0 ? gradients_.of(side) : slot(side, copy % plan_.round_copies);
  }

  std::int64_t parts() const { return problem_.batches() * problem_.kv_heads() * parts_per_head(); }

  void clear(std::int64_t round, std::int64_t part) const {
    for_each_copy(round, part, [](Rows<Real> copy, Rows<Real>, std::int64_t keys) {
      std::fill(copy[0], copy[keys], Real{0});
    });
  }

  /// Adds the copies of a round to the gradients.
  void add_up(std::int64_t round, std::int64_t part) const {
    for_each_copy(round, part, [](Rows<Real> copy, Rows<Real> gradient, std::int64_t keys) {
      for (std::int64_t key = 0; key < keys; ++key) add_row(copy[key], copy.pitch, gradient[key]);
    });
  }

 private:
  static constexpr std::int64_t part_keys = 32;

  /// The rows of dK and dV are padded to whole vectors. Loops of a fixed length are vectorised.
  static void add_row(const Real* __restrict terms, std::int64_t count, Real* __restrict sums) {
    for (std::int64_t first = 0; first < count; first += widest_vector) {
#pragma GCC unroll 16
      for (int n = 0; n < widest_vector; ++n) sums[first + n] += terms[first + n];
    }
  }

  /// Calls `visit(copy, gradient, keys)` with a part's rows, for each of a round's copies in order.
  template <class Visit>
  void for_each_copy(std::int64_t round, std::int64_t part, const Visit& visit) const {
    const std::int64_t head = part / parts_per_head();
    const Region sequence = problem_.sequence(head / problem_.kv_heads());
    const std::int64_t first = part % parts_per_head() * part_keys;
    const Range keys = Range{first, first + part_keys}.within(sequence.keys);
    const Range copies = Range{round * plan_.round_copies, (round + 1) * plan_.round_copies}.within(
        {1, copies_for(plan_, sequence)});
    for (const Side side : {Side::keys, Side::values}) {
      if (pitch(side) == 0 || keys.empty()) continue;
      const auto rows = [&](std::int64_t copy) {
        return rows_of<Real>(matrix_of(of(side, copy), sequence.batches.begin,
                                       head % problem_.kv_heads(), keys, {}));
      };
      for (std::int64_t copy = copies.begin; copy < copies.end; ++copy)
        visit(rows(copy), rows(0), keys.size());
    }
  }

  std::int64_t parts_per_head() const { return divide_up(problem_.keys(), part_keys); }
  std::int64_t row_count() const {
    return problem_.batches() * problem_.kv_heads() * problem_.keys();
  }
  std::int64_t pitch(Side side) const {
    const Array& gradient = gradients_.of(side);
    return gradient.is_present() ? round_up(gradient.extent[3], widest_vector) : 0;
  }
  std::int64_t slot_size() const { return row_count() * (pitch(Side::keys) + pitch(Side::values)); }

  Array slot(Side side, std::int64_t number) const {
    if (pitch(side) == 0) return gradients_.of(side);
    const std::int64_t offset = side == Side::values ? row_count() * pitch(Side::keys) : 0;
    Array array =
        packed_array(memory_ + number * slot_size() + offset,
                     {problem_.batches(), problem_.kv_heads(), problem_.keys(), pitch(side)});
    array.extent[3] = gradients_.of(side).extent[3];
    return array;
  }

  const Problem& problem_;
  const Gradients& gradients_;
  const GatherBackwardPlan& plan_;
  Real* memory_;
};

}  // namespace heed::detail::cpu
