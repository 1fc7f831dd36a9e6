#pragma once

// An operand's steps, as a loop over rows in scratch.

#include <cstdint>
#include <new>

#include "heed/detail/cpu/clones.hpp"
#include "heed/detail/cpu/kernel.hpp"
#include "heed/detail/dsl/transforms.hpp"

namespace heed::detail::cpu {

HEED_DETAIL_BEGIN_LOOPS

/// A step, with what depends on each group alone.
template <class Step>
class PreparedSteps {
 public:
  explicit PreparedSteps(const Step& step) : step_(step) {
    for (int group = 0; group < step.groups(); ++group) of_groups_[group] = step.of_group(group);
  }

  template <int VectorBytes, class Real>
  static void run(const PreparedSteps& self, const Tokens& tokens, Real* rows, std::int64_t pitch) {
    [[maybe_unused]] constexpr int lanes = VectorBytes / static_cast<int>(sizeof(Real));
    const Step step = self.step_;  // a copy, which the stores below cannot alias
    const int groups = step.groups();
    const auto* const of_groups = self.of_groups_;
    for (std::int64_t row = tokens.rows.begin; row < tokens.rows.end; ++row, rows += pitch) {
      const auto of_token = step.of_token(tokens, row);
      const PlainEntries<Real> entries{rows};
      const auto apply_to_groups = [&] {
        HEED_DETAIL_SIMD(lanes)
        for (int group = 0; group < groups; ++group)
          step.apply(entries, group, of_groups[group], of_token);
      };
      if constexpr (requires { of_token.is_packed(); }) {
        if (of_token.is_packed()) {
          apply_to_groups();  // in which the compiler knows the strides
          continue;
        }
      }
      apply_to_groups();
    }
  }

  template <class Real>
  void apply(const Tokens& tokens, Real* rows, std::int64_t pitch, Isa isa) const {
    run_clone<PreparedSteps>(isa, *this, tokens, rows, pitch);
  }

 private:
  Step step_;
  decltype(step_.of_group(0)) of_groups_[max_head_width];
};

HEED_DETAIL_END_LOOPS

template <class First, class Second>
class PreparedSteps<InTurn<First, Second>> {
 public:
  explicit PreparedSteps(const InTurn<First, Second>& steps)
      : first_(steps.first), second_(steps.second) {}

  template <class Real>
  void apply(const Tokens& tokens, Real* rows, std::int64_t pitch, Isa isa) const {
    first_.apply(tokens, rows, pitch, isa);
    second_.apply(tokens, rows, pitch, isa);
  }

 private:
  PreparedSteps<First> first_;
  PreparedSteps<Second> second_;
};

template <class Real, class Steps>
RowFunction<Real> row_function([[maybe_unused]] const Steps& steps) {
  if constexpr (has_steps<Steps>) {
    using Prepared = PreparedSteps<Steps>;
    return {
        &steps, sizeof(Prepared),
        [](const void* given, void* prepared) {
          new (prepared) Prepared(*static_cast<const Steps*>(given));
        },
        [](const void* prepared, const Tokens& tokens, Real* rows, std::int64_t pitch, Isa isa) {
          static_cast<const Prepared*>(prepared)->apply(tokens, rows, pitch, isa);
        }};
  } else {
    return {};
  }
}

}  // namespace heed::detail::cpu
