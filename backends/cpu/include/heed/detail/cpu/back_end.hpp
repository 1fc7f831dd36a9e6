#pragma once

// The CPU back end's Kokkos kernels.

#include <Kokkos_Core.hpp>
#include <string>

#include "heed/detail/cpu/backward_kernel.hpp"
#include "heed/detail/cpu/decode_kernel.hpp"
#include "heed/detail/cpu/derivative.hpp"
#include "heed/detail/cpu/kernel.hpp"
#include "heed/detail/cpu/lookup_check.hpp"
#include "heed/detail/cpu/formula_functions.hpp"
#include "heed/detail/cpu/workers.hpp"
#include "heed/detail/dsl/ops/projection.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"
#include "heed/detail/core/min_max_trees.hpp"
#include "heed/workspace.hpp"

namespace heed::detail::cpu {

/// Whether a tree reads a table at a place of its own for each pair. Its bounds over a tile then
/// cost as much as its values.
template <class Tree>
inline constexpr bool reads_matrix = false;
template <class T, class Op, class... Operands>
inline constexpr bool reads_matrix<Node<T, Op, Operands...>> =
    (LookupNode<Node<T, Op, Operands...>> &&
     dependence_of<Node<T, Op, Operands...>>() == Dependence::pair) ||
    (reads_matrix<typename Operands::tree_type> || ...);

template <class Kind>
inline constexpr Lanes axis_of = Kind::elementwise ? Lanes::keys : Lanes::queries;

/// Whether the score's bounds could show that far tiles change nothing.
template <class Kind, class Score>
inline constexpr bool may_fade =
    Kind::stop == Stop::output && !Kind::given && reads_key<Score> && !reads_matrix<Score>;

inline bool has_far_tiles(const Problem& problem) {
  return problem.keys() > std::int64_t{2} * max_lines<Lanes::queries>;
}

template <class Space>
struct BackEnd {
  static constexpr bool reads_views = true;
  static constexpr bool sums_in_place = true;
  static constexpr bool widens_operands = true;

  template <class Kind, int, class Fused>
  void run(const Problem& problem, Fused fused, WorkspaceLease& lease) const {
    using Real = typename Fused::Real;
    using Score = typename Fused::score_type;
    static const std::string label = "heed::attention";
    refuse_misreads_by_score(space, problem, fused);
    if constexpr (Kind::stop == Stop::output && !Kind::given) {
      if (!decode(problem, fused, lease)) return;
    }
    with_variant<axis_of<Kind>, Space>({space, problem, &lease}, fused, [&](Variant<Real>& stages) {
      [[maybe_unused]] const BoundsOver<Real, Score> score_bounds{fused.score};
      if constexpr (may_fade<Kind, Score>) {
        if (has_far_tiles(problem)) {
          attach_pyramids(space, fused.score, lease);
          stages.score_bounds = score_bounds;
        }
      }
      stages.between_tasks = between_tasks;
      Kernel<Real> kernel(problem, stages, space.concurrency());
      if (kernel.shared_count() > 0) kernel.share(lease.take<Real>(space, kernel.shared_count()));
      launch(label, space, kernel);
    });
  }

  /// Returns whether any item is left.
  template <class Fused>
  bool decode(const Problem& problem, const Fused& fused, WorkspaceLease& lease) const {
    using Real = typename Fused::Real;
    static const std::string label = "heed::decode";
    bool leaves_prompts = true;
    with_variant<Lanes::keys, Space>({space, problem, nullptr}, fused, [&](Variant<Real>& stages) {
      stages.between_tasks = between_tasks;
      leaves_prompts = launch_decode(label, space, problem, stages, lease);
    });
    return leaves_prompts;
  }

  template <class Kind, int, class Fused, class Derived>
  void backward(const Problem& problem, const Gradients& gradients, const Fused& fused,
                const Derived& derived, WorkspaceLease& lease) const {
    using Real = typename Fused::Real;
    static const std::string label = "heed::backward";
    with_variant<Lanes::queries, Space>(
        {space, problem, &lease}, fused, [&](const Variant<Real>& stages) {
          with_derivative<Real>(derived, [&](const DerivedVariant<Real>& derivative) {
            BackwardKernel<Real> kernel(problem, gradients, stages, derivative,
                                        space.concurrency());
            kernel.share(lease.take<std::int64_t>(space, kernel.shared_count()));
            launch(label, space, kernel);
          });
        });
  }

  template <class Real, class Steps>
  void transform(const Problem& problem, const Steps& steps) const {
    static const std::string label = "heed::operand";
    Variant<Real> stages;
    stages.steps[0] = row_function<Real>(steps);
    Kernel<Real> kernel(problem, stages, space.concurrency());
    launch(label, space, kernel);
  }

  const Space& space;
  // NOLINTNEXTLINE(readability-redundant-member-init): it may be left out
  FunctionRef<void()> between_tasks = {};
};

}  // namespace heed::detail::cpu
