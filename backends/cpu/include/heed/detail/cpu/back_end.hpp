#pragma once

// The CPU back end: for each kind of job, it turns the formula into function pointers and launches
// the precompiled kernel that calls them.

#include <Kokkos_Core.hpp>
#include <string>

#include "heed/detail/core/append/rows.hpp"
#include "heed/detail/core/back_end.hpp"
#include "heed/detail/core/kernel_traits.hpp"
#include "heed/detail/core/key_lists.hpp"
#include "heed/detail/core/min_max_trees.hpp"
#include "heed/detail/cpu/backward_kernel.hpp"
#include "heed/detail/cpu/decode_kernel.hpp"
#include "heed/detail/cpu/derivative.hpp"
#include "heed/detail/cpu/formula_functions.hpp"
#include "heed/detail/cpu/gather_kernel.hpp"
#include "heed/detail/cpu/lookup_check.hpp"
#include "heed/detail/cpu/operand_kernel.hpp"
#include "heed/detail/cpu/prefill_kernel.hpp"
#include "heed/detail/cpu/workers.hpp"
#include "heed/detail/dsl/ops/projection.hpp"
#include "heed/detail/dsl/tree/dependence.hpp"
#include "heed/workspace.hpp"

namespace heed::detail::cpu {

/// Whether a tree reads a different table entry for each pair, as a dense bias does. Bounding such
/// a tree over a tile costs as much as evaluating it.
template <class Tree>
inline constexpr bool reads_matrix = false;
template <class T, class Op, class... Children>
inline constexpr bool reads_matrix<Node<T, Op, Children...>> =
    (LookupNode<Node<T, Op, Children...>> &&
     dependence_of<Node<T, Op, Children...>>() == Dependence::pair) ||
    (reads_matrix<typename Children::tree_type> || ...);

template <class Traits>
inline constexpr Lanes axis_of = Traits::elementwise ? Lanes::keys : Lanes::queries;

/// Whether the score's bounds could prove that tiles far from the query are negligible.
template <class Traits, class Score>
inline constexpr bool may_skip_tiles = Traits::stop == Stop::output && !Traits::given_scores &&
                                       reads_key<Score> && !reads_matrix<Score>;

/// With two tiles of keys or fewer, there is too little to skip to pay for the bounds.
inline bool has_far_tiles(const Problem& problem) {
  return problem.keys() > std::int64_t{2} * max_tile_keys;
}

template <class Space>
struct BackEnd {
  static constexpr bool reads_views = true;
  static constexpr bool sums_in_place = true;
  static constexpr int gradient_padding = widest_vector;
  static constexpr bool widens_operands = true;

  template <class, class Fused>
  void check(const Problem& problem, const Fused& fused, WorkspaceLease&) const {
    check_lookups_by_score(space, problem, fused);
  }

  template <class Transforms>
  static void check(const OperandJob&, const Transforms&, WorkspaceLease&) {}

  template <class Transforms>
  static NoAppendCheck check(const AppendJob& job, const Transforms&, WorkspaceLease&) {
    check_quantizable(job);
    return {};
  }

  template <class Mask>
  void sort_lists(const Problem& problem, Mask& mask, WorkspaceLease& lease) const {
    sort_lists_on_host(space, problem, mask, lease);
  }

  template <class Traits, int, class Fused>
    requires gathers<Fused, Traits>
  void run(const Problem& problem, const Fused& fused, WorkspaceLease&) const {
    using Real = typename Fused::Real;
    static const std::string label = "heed::gather";
    with_gathering(space, problem, fused, [&](Gathering<Real>& gathering) {
      gathering.functions.between_tasks = between_tasks;
      GatherKernel<Real> kernel(problem, gathering, space.concurrency());
      launch(label, space, kernel);
    });
  }

  template <class Traits, int, class Fused>
    requires(!gathers<Fused, Traits>)
  void run(const Problem& problem, Fused fused, WorkspaceLease& lease) const {
    using Real = typename Fused::Real;
    using Score = typename Fused::score_type;
    static const std::string label = "heed::attention";
    if constexpr (Traits::stop == Stop::output && !Traits::given_scores) {
      if (!decode(problem, fused, lease)) return;
    }
    with_functions<axis_of<Traits>, Space>(
        {space, problem, &lease}, fused, [&](FormulaFunctions<Real>& functions) {
          [[maybe_unused]] const BoundsOver<Real, Score> score_bounds{fused.score};
          if constexpr (may_skip_tiles<Traits, Score>) {
            if (has_far_tiles(problem)) {
              attach_min_max_trees(space, fused.score, lease);
              functions.score_bounds = score_bounds;
            }
          }
          functions.between_tasks = between_tasks;
          PrefillKernel<Real> kernel(problem, functions, space.concurrency());
          if (kernel.shared_count() > 0)
            kernel.share(lease.take<Real>(space, kernel.shared_count()));
          launch(label, space, kernel);
        });
  }

  /// Runs the decode kernel. Returns whether any sequence is left for the prefill kernel.
  template <class Fused>
  bool decode(const Problem& problem, const Fused& fused, WorkspaceLease& lease) const {
    using Real = typename Fused::Real;
    static const std::string label = "heed::decode";
    bool needs_prefill = true;
    with_functions<Lanes::keys, Space>(
        {space, problem, nullptr}, fused, [&](FormulaFunctions<Real>& functions) {
          functions.between_tasks = between_tasks;
          needs_prefill = launch_decode(label, space, problem, functions, lease);
        });
    return needs_prefill;
  }

  template <class Traits, int, class Fused, class Derived>
    requires gathers<Fused, Traits>
  void backward(const Problem& problem, const Gradients& gradients, const Fused& fused,
                const Derived& derived, WorkspaceLease& lease) const {
    using Real = typename Fused::Real;
    static const std::string label = "heed::backward";
    with_gathering(space, problem, fused, [&](const Gathering<Real>& gathering) {
      with_derivative<Lanes::gathered, Real>(
          derived, [&](const DerivativeFunctions<Real>& derivative) {
            GatherBackwardKernel<Real> kernel(problem, gradients, gathering, derivative,
                                              space.concurrency());
            kernel.share(lease.take<std::byte>(space, kernel.shared_bytes()));
            while (kernel.start_step()) launch(label, space, kernel);
          });
    });
  }

  template <class Traits, int, class Fused, class Derived>
    requires(!gathers<Fused, Traits>)
  void backward(const Problem& problem, const Gradients& gradients, const Fused& fused,
                const Derived& derived, WorkspaceLease& lease) const {
    using Real = typename Fused::Real;
    static const std::string label = "heed::backward";
    with_functions<Lanes::queries, Space>(
        {space, problem, &lease}, fused, [&](const FormulaFunctions<Real>& functions) {
          with_derivative<Lanes::queries, Real>(
              derived, [&](const DerivativeFunctions<Real>& derivative) {
                BackwardKernel<Real> kernel(problem, gradients, functions, derivative,
                                            space.concurrency());
                kernel.share(lease.take<std::byte>(space, kernel.shared_bytes()));
                launch(label, space, kernel);
              });
        });
  }

  template <class Real, class Transforms>
  void transform(const OperandJob& job, const Transforms& transforms) const {
    static const std::string label = "heed::operand";
    OperandKernel<Real> kernel(job, row_function<Real>(transforms), space.concurrency());
    launch(label, space, kernel);
  }

  const Space& space;
  // NOLINTNEXTLINE(readability-redundant-member-init): lets an initialiser leave it out
  FunctionRef<void()> between_tasks = {};
};

}  // namespace heed::detail::cpu

namespace heed::detail {

template <class Space>
  requires is_host_space<Space>
struct BackEndFor<Space> {
  using type = cpu::BackEnd<Space>;
};

}  // namespace heed::detail
