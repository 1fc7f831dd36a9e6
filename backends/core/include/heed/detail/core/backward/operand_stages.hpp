#pragma once

// Takes a gradient back through an operand's transforms, and gives their tables and weights theirs.

#include <type_traits>

#include "heed/detail/core/backward/gradient_buffers.hpp"
#include "heed/detail/core/backward/positions.hpp"
#include "heed/detail/core/backward/weight_sums.hpp"
#include "heed/detail/core/operand_pass.hpp"
#include "heed/detail/dsl/stages/operand.hpp"

namespace heed::detail {

// The rules for a gradient that heed/dsl/operand_stage.hpp lists.

template <class Transform>
concept AddsTable = requires(Transform transform) { transform.gradient; };

template <class Transform>
concept HasTranspose = requires(Transform transform) { transform.transposed(); };

template <class Transform>
concept HasWeight = requires(Transform transform) { transform.weight_gradient; };

template <class Transform, class Real>
concept HasBackward =
    (HasWeight<Transform> && requires(const Transform transform, AnyRow<const Real> x,
                                      AnyRow<Real> d) { transform.backward(x, d, d); }) ||
    (!HasWeight<Transform> && requires(const Transform transform, AnyRow<const Real> x,
                                       AnyRow<Real> d) { transform.backward(x, d); });

/// Where the gradient of a transform's own table or weight goes, if one is wanted.
template <class Transform>
GradientTarget own_target([[maybe_unused]] const Transform& transform) {
  if constexpr (AddsTable<Transform>) {
    return {"the table of positions", transform.gradient};
  } else if constexpr (HasWeight<Transform>) {
    return {"an operand stage's weight", transform.weight_gradient};
  } else {
    return {};
  }
}

template <class Transforms>
bool learns(const Transforms& transforms) {
  bool any = false;
  for_each_transform(transforms, [&](const auto& transform) {
    any = any || own_target(transform).array.is_present();
  });
  return any;
}

/// Throws Error if a gradient is to flow through a transform that has no rule for it. `wanted` says
/// whether the operand itself has a gradient.
template <class Real, class Transforms>
void expect_gradient_rules(const char* operand, bool wanted, const Transforms& transforms) {
  for_each_transform(transforms, [&]<class Transform>(const Transform& transform) {
    wanted = wanted || learns(transform);
    if (wanted &&
        !(AddsTable<Transform> || HasTranspose<Transform> || HasBackward<Transform, Real>)) {
      fail("backward", {"a gradient flows through ", Transform::name, " on ", operand,
                        ", expected that stage to have a member backward(",
                        HasWeight<Transform> ? "x, weight, d, d_weight" : "x, d", ")"});
    }
  });
}

/// A transform's `backward`, as a transform of the gradient's rows, so that any back end runs it.
template <class Real, class Transform>
struct Pullback {
  template <class Row>
  HEED_DETAIL_FUNCTION void apply(const Row& d) const {
    // A masked row passes nothing back, even if it holds NaN.
    if (d.sum([&](int f) { return abs(d[f]); }) == 0) return;
    const Token& token = d.token();
    const auto row_of = [&](const Array& array) {
      return static_cast<Real*>(array.at(token.batch, token.head, token.row, 0));
    };
    const auto x = d.template with_entries<const Real>(row_of(input));
    if constexpr (HasWeight<Transform>) {
      transform.backward(x, d, d.with_entries(row_of(weight_terms)));
    } else {
      transform.backward(x, d);
    }
  }

  Transform transform;
  Array input;  ///< what the transform was given
  Array weight_terms;
};

/// The way back through the transforms of one operand. It changes `gradient` in place.
template <class Real, Caching Caches, class BackEnd>
struct OperandBackward {
  using Space = std::remove_cvref_t<decltype(BackEnd::space)>;

  /// `earlier` are the transforms that the operand has been through before these.
  template <class Earlier, class Transforms>
  void pull_back([[maybe_unused]] const Earlier& earlier,
                 [[maybe_unused]] const Transforms& transforms) const {
    if constexpr (is_composed<Transforms>) {
      pull_back(composed(earlier, transforms.first), transforms.second);
      pull_back(earlier, transforms.first);
    } else if constexpr (has_transforms<Transforms>) {
      if (is_wanted || learns(earlier) || learns(transforms)) apply_rule(earlier, transforms);
    }
  }

  template <class Earlier, class Transform>
  void apply_rule([[maybe_unused]] const Earlier& earlier,
                  [[maybe_unused]] const Transform& transform) const {
    [[maybe_unused]] OperandJob job{problem.as_batch(), side, gradient, gradient};
    if constexpr (AddsTable<Transform>) {
      if (!transform.gradient.is_present()) return;
      buffers.open(transform.gradient);
      add_by_position(back_end.space,
                      {problem, side, gradient, transform.gradient, buffers.unscale});
    } else if constexpr (HasBackward<Transform, Real>) {
      const Array terms = HasWeight<Transform> ? buffers.zeros(gradient.extent) : Array{};
      back_end.template transform<Real>(
          job, Pullback<Real, Transform>{transform, recompute(earlier), terms});
      if constexpr (HasWeight<Transform>) {
        if (transform.weight_gradient.is_present())
          buffers.deliver(sum_by_head(back_end.space, terms, buffers), transform.weight_gradient);
      }
    } else if constexpr (HasTranspose<Transform>) {
      job.key_starts = {};  // left padding goes through too, which decides the signs of its zeros
      back_end.template transform<Real>(job, transform.transposed());
    }
  }

  /// The operand after some of its transforms, in the workspace.
  template <class Transforms>
  Array recompute(const Transforms& transforms) const {
    const OperandRows operand = problem.stored(side);
    const OperandJob job{problem.as_batch(), side, operand.entries, buffers.room(gradient.extent)};
    if constexpr (Caches != Caching::plain) {
      if (!operand.storage.is_plain()) {
        transform_operand<Real>(back_end.space, job, transforms, operand.storage);
        return job.to;
      }
    }
    back_end.template transform<Real>(job, transforms);
    return job.to;
  }

  const BackEnd& back_end;
  const Problem& problem;
  GradientBuffers<Space, Real>& buffers;
  Side side;
  const Array& gradient;
  bool is_wanted;  ///< whether the operand itself has a gradient
};

}  // namespace heed::detail
