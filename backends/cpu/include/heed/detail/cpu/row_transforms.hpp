#pragma once

// Applies an operand's transforms to rows in scratch, in a vectorised loop that is compiled in the
// user's file.

#include <cstdint>
#include <new>

#include "heed/detail/cpu/clones.hpp"
#include "heed/detail/cpu/kernel.hpp"
#include "heed/detail/dsl/transforms.hpp"

namespace heed::detail::cpu {

HEED_DETAIL_BEGIN_LOOPS

/// The loops of an OperandRow, for vectors of `Lanes` entries.
template <int Lanes>
struct VectorLoops {
  template <class Visit>
  static void for_each(int count, const Visit& visit) {
    HEED_DETAIL_SIMD(Lanes)
    for (int f = 0; f < count; ++f) visit(f);
  }

  /// A compiler may not reorder one sum, so each lane has its own, and those are added in a tree.
  template <class Real, class Term>
  static Real sum(int count, const Term& term) {
    Real sums[Lanes] = {};
    int first = 0;
    for (; first + Lanes <= count; first += Lanes)
      for_each(Lanes, [&](int lane) { sums[lane] += static_cast<Real>(term(first + lane)); });
    Real rest = 0;
    for (; first < count; ++first) rest += static_cast<Real>(term(first));
    return total<Lanes>(sums) + rest;
  }

 private:
  template <int Count, class Real>
  static Real total(const Real (&sums)[Count]) {
    if constexpr (Count == 1) {
      return sums[0];
    } else {
      Real halved[Count / 2];
      for (int n = 0; n < Count / 2; ++n) halved[n] = sums[n] + sums[n + Count / 2];
      return total<Count / 2>(halved);
    }
  }
};

/// A transform as a thread holds it. One of whole rows has nothing to prepare.
template <class Transform>
class PreparedTransform {
 public:
  explicit PreparedTransform(const Transform& transform) : transform_(transform) {}

  template <int VectorBytes, class Real>
  static void run(const PreparedTransform& self, const RowsOfHead<Real>& rows) {
    using Row = OperandRow<Real, VectorLoops<VectorBytes / static_cast<int>(sizeof(Real))>>;
    const Transform transform = self.transform_;  // a copy, which the stores below cannot alias
    Real* data = rows.data;
    for (std::int64_t row = rows.tokens.rows.begin; row < rows.tokens.rows.end;
         ++row, data += rows.pitch)
      transform.apply(Row(data, rows.head_dim, token_of(rows.tokens, rows.head, row), {}));
  }

  template <class Real>
  void apply(const RowsOfHead<Real>& rows, Isa isa) const {
    run_clone<PreparedTransform>(isa, *this, rows);
  }

 private:
  Transform transform_;
};

/// The values that depend only on the feature group are computed in advance.
template <Groupwise Transform>
class PreparedTransform<Transform> {
 public:
  explicit PreparedTransform(const Transform& transform) : transform_(transform) {
    for (int group = 0; group < transform.groups(); ++group)
      of_groups_[group] = transform.of_group(group);
  }

  template <int VectorBytes, class Real>
  static void run(const PreparedTransform& self, const RowsOfHead<Real>& rows) {
    [[maybe_unused]] constexpr int lanes = VectorBytes / static_cast<int>(sizeof(Real));
    const Transform transform = self.transform_;  // a copy, which the stores below cannot alias
    const int groups = transform.groups();
    const auto* const of_groups = self.of_groups_;
    Real* data = rows.data;
    for (std::int64_t row = rows.tokens.rows.begin; row < rows.tokens.rows.end;
         ++row, data += rows.pitch) {
      const auto of_token = transform.of_token(token_of(rows.tokens, rows.head, row));
      const PlainEntries<Real> entries{data};
      const auto apply_to_groups = [&] {
        HEED_DETAIL_SIMD(lanes)
        for (int group = 0; group < groups; ++group)
          transform.apply(entries, group, of_groups[group], of_token);
      };
      if constexpr (requires { of_token.is_packed(); }) {
        if (of_token.is_packed()) {
          apply_to_groups();  // a second copy of the loop, in which the strides are known
          continue;
        }
      }
      apply_to_groups();
    }
  }

  template <class Real>
  void apply(const RowsOfHead<Real>& rows, Isa isa) const {
    run_clone<PreparedTransform>(isa, *this, rows);
  }

 private:
  Transform transform_;
  decltype(transform_.of_group(0)) of_groups_[max_head_dim];
};

HEED_DETAIL_END_LOOPS

template <class First, class Second>
class PreparedTransform<ComposedTransform<First, Second>> {
 public:
  explicit PreparedTransform(const ComposedTransform<First, Second>& transforms)
      : first_(transforms.first), second_(transforms.second) {}

  template <class Real>
  void apply(const RowsOfHead<Real>& rows, Isa isa) const {
    first_.apply(rows, isa);
    second_.apply(rows, isa);
  }

 private:
  PreparedTransform<First> first_;
  PreparedTransform<Second> second_;
};

template <class Real, class Transforms>
RowFunction<Real> row_function([[maybe_unused]] const Transforms& transforms) {
  if constexpr (has_transforms<Transforms>) {
    using Prepared = PreparedTransform<Transforms>;
    return {&transforms, sizeof(Prepared),
            [](const void* untyped, void* prepared) {
              new (prepared) Prepared(*static_cast<const Transforms*>(untyped));
            },
            [](const void* prepared, const RowsOfHead<Real>& rows, Isa isa) {
              static_cast<const Prepared*>(prepared)->apply(rows, isa);
            }};
  } else {
    return {};
  }
}

}  // namespace heed::detail::cpu
