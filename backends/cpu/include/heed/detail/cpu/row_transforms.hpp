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

/// A transform, with the values that depend only on the feature group computed in advance.
template <class Transform>
class PreparedTransform {
 public:
  explicit PreparedTransform(const Transform& transform) : transform_(transform) {
    for (int group = 0; group < transform.groups(); ++group)
      of_groups_[group] = transform.of_group(group);
  }

  template <int VectorBytes, class Real>
  static void run(const PreparedTransform& self, const Tokens& tokens, Real* rows,
                  std::int64_t pitch) {
    [[maybe_unused]] constexpr int lanes = VectorBytes / static_cast<int>(sizeof(Real));
    const Transform transform = self.transform_;  // a copy, which the stores below cannot alias
    const int groups = transform.groups();
    const auto* const of_groups = self.of_groups_;
    for (std::int64_t row = tokens.rows.begin; row < tokens.rows.end; ++row, rows += pitch) {
      const auto of_token = transform.of_token(tokens, row);
      const PlainEntries<Real> entries{rows};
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
  void apply(const Tokens& tokens, Real* rows, std::int64_t pitch, Isa isa) const {
    run_clone<PreparedTransform>(isa, *this, tokens, rows, pitch);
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
  void apply(const Tokens& tokens, Real* rows, std::int64_t pitch, Isa isa) const {
    first_.apply(tokens, rows, pitch, isa);
    second_.apply(tokens, rows, pitch, isa);
  }

 private:
  PreparedTransform<First> first_;
  PreparedTransform<Second> second_;
};

template <class Real, class Transforms>
RowFunction<Real> row_function([[maybe_unused]] const Transforms& transforms) {
  if constexpr (has_transforms<Transforms>) {
    using Prepared = PreparedTransform<Transforms>;
    return {
        &transforms, sizeof(Prepared),
        [](const void* untyped, void* prepared) {
          new (prepared) Prepared(*static_cast<const Transforms*>(untyped));
        },
        [](const void* prepared, const Tokens& tokens, Real* rows, std::int64_t pitch, Isa isa) {
          static_cast<const Prepared*>(prepared)->apply(tokens, rows, pitch, isa);
        }};
  } else {
    return {};
  }
}

}  // namespace heed::detail::cpu
