#pragma once

// Which kernels a call takes on a GPU.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>
#include <type_traits>

#include "heed/detail/gpu/attention.hpp"
#include "heed/detail/gpu/backward/kernel.hpp"
#include "heed/detail/gpu/decode.hpp"
#include "heed/detail/gpu/elementwise.hpp"
#include "heed/detail/gpu/select_mma.hpp"
#include "heed/detail/core/operand_pass.hpp"
#include "heed/detail/core/launch/teams.hpp"

namespace heed::detail::gpu {

/// A `Device` is a Hardware that launches the kernels of its forms, as launch.hpp's does.
template <class Space, class Device>
struct BackEndOn {
  static constexpr bool reads_views = false;
  static constexpr bool sums_in_place = false;
  static constexpr bool widens_operands = false;

  /// `NamedWidth` is as for `with_form`. Steps are a kernel of their own, as many teams read each
  /// row of K and V.
  template <class Kind, int NamedWidth, class Fused>
  void run(Problem problem, const Fused& given, WorkspaceLease& lease) const {
    do_steps_first<typename Fused::Real, typename Kind::Element, false>(space, problem, given.steps,
                                                                        lease);
    const auto fused = given.with_steps(Unchanged{}, Unchanged{}, Unchanged{});
    if constexpr (Kind::elementwise) {
      run_elementwise<Kind>(problem, fused);
    } else {
      if constexpr (Kind::stop == Stop::output && !Kind::given) {
        if (needs_decode_kernel(problem)) decode<Kind, NamedWidth>(problem, fused, lease);
      }
      if (needs_prompt_kernel(problem)) run_prompts<Kind, NamedWidth>(problem, fused, lease);
    }
  }

  template <class Real, class Steps>
  void transform(const Problem& problem, const Steps& steps) const {
    transform_operand<Real>(space, problem, Side::queries, steps, problem.out);
  }

  template <class Kind, int NamedWidth, class Fused, class Derived>
  void backward(Problem problem, const Gradients& gradients, const Fused& given,
                const Derived& derived, WorkspaceLease& lease) const {
    using Real = typename Fused::Real;
    using Plain = typename Kind::template With<typename Kind::Element, Caching::plain>;
    do_steps_first<Real, typename Kind::Element, Kind::caching != Caching::plain>(
        space, problem, given.steps, lease);
    auto fused = given.with_steps(Unchanged{}, Unchanged{}, Unchanged{});
    const std::int64_t rows = problem.query_batches() * problem.heads() * problem.queries();
    if (problem.batches() * problem.heads() == 0) return;
    const RowStates<Real> states{lease.take<typename RowStates<Real>::Entry>(space, rows)};
    const BackwardCall<decltype(fused), Derived> call{problem, gradients, fused, derived, states};
    if (Kind::stop != Stop::scores)
      for_each_row(backward_label(), EachRow<Real, true>{problem, gradients, states}, rows);
    with_form<Device, Plain, Role::backward, NamedWidth>(
        problem, [&]<class Form>(std::type_identity<Form>) {
          derive_queries<Form, Plain>(call);
          if constexpr (!Kind::given) derive_cache<Form, Plain, Side::keys>(call);
          if constexpr (Kind::stop == Stop::output) derive_cache<Form, Plain, Side::values>(call);
        });
    if (gradients.sink_terms.given())
      for_each_row(backward_label(), EachRow<Real, false>{problem, gradients, states}, rows);
  }

  const Space& space;
  Device device = {};

 private:
  static const std::string& attention_label() {
    static const std::string label = "heed::attention";
    return label;
  }
  static const std::string& backward_label() {
    static const std::string label = "heed::backward";
    return label;
  }

  /// With a warp for each.
  template <class Functor>
  void for_each_row(const std::string& label, const Functor& functor, std::int64_t rows) const {
    launch_teams(label, functor, rows, [&](int teams) {
      return Kokkos::TeamPolicy<Space>(space, teams, 1, is_host_space<Space> ? 1 : 32);
    });
  }

  template <class Kind, class Fused>
  void run_elementwise(const Problem& problem, const Fused& fused) const {
    const Elementwise<Fused, Kind> kernel{problem, fused};
    if (kernel.line_length() == 0) return;
    launch_teams(attention_label(), kernel, problem.batches() * problem.heads() * kernel.lines(),
                 [&](int teams) { return Kokkos::TeamPolicy<Space>(space, teams, Kokkos::AUTO); });
  }

  template <class Kind, int NamedWidth, class Fused>
  void run_prompts(const Problem& problem, const Fused& fused,
                   [[maybe_unused]] WorkspaceLease& lease) const {
    using Out = typename Kind::Out;
    if constexpr (Kind::caching == Caching::either) {
      if (problem.has_stored_cache())
        return run_prompts<typename Kind::template With<Out, Caching::stored>, NamedWidth>(
            problem, fused, lease);
      run_prompts<typename Kind::template With<Out, Caching::plain>, NamedWidth>(problem, fused,
                                                                                 lease);
    } else {
      with_form<Device, Kind, Role::prompt, NamedWidth>(
          problem, [&]<class Form>(std::type_identity<Form>) {
            if constexpr (Form::has_supplier) {
              device.template launch_supplied<Form, Kind>(space, attention_label(), problem, fused,
                                                          lease);
            } else {
              device.template launch<Form>(space, attention_label(),
                                           PromptTeam<Form, Fused, Kind>{problem, fused},
                                           task_count(problem, Form::warps * Form::warp_rows));
            }
          });
    }
  }

  template <class Kind, int NamedWidth, class Fused>
  void decode(const Problem& problem, const Fused& fused, WorkspaceLease& lease) const {
    using Real = typename Fused::Real;
    using ToParts =
        typename Kind::template With<Real, Kind::caching == Caching::plain ? Caching::plain
                                                                           : Caching::stored>;
    static const std::string label = "heed::decode";
    with_form<Device, ToParts, Role::decode, NamedWidth>(problem, [&]<class Form>(
                                                                      std::type_identity<Form>) {
      const auto slots = decode_slots<Form>(problem);
      const std::int64_t heads = problem.batches() * problem.kv_heads();
      Problem split = problem;
      write_parts_to(
          split, lease.take<Real>(space, heads * slots.parts() * part_pitch(problem.v.extent[3])),
          problem.batches(), problem.kv_heads(), slots.parts());
      device.template launch<Form>(space, label,
                                   DecodeTeam<Form, Fused, ToParts>{split, fused, slots},
                                   heads * slots.count(), slots.team_rows() / Form::warp_rows);
      const JoinDecoded<Real> join{problem, slots, split.out};
      for_each_row(label, join, problem.batches() * problem.heads() * join.rows());
    });
  }

  /// Items or heads that add to the same sums go in launches of their own, one after another.
  template <class Form, class Kind, class Fused, class Derived>
  void derive_queries(const BackwardCall<Fused, Derived>& call) const {
    const auto& [problem, gradients, fused, derived, states] = call;
    BackwardTeam<Form, Fused, Derived, Kind, Side::queries> team{
        call, {}, {}, gradients.of(Side::queries).given()};
    for_each_read(derived.tables,
                  [&team](const auto& read, std::size_t) { team.derives |= read.sums.wanted(); });
    const std::int64_t items = gradients.items_share_rows ? 1 : problem.query_batches();
    const std::int64_t heads = gradients.heads_share_rows ? 1 : problem.heads();
    for (std::int64_t batch = 0; batch < problem.query_batches(); batch += items) {
      for (std::int64_t head = 0; head < problem.heads(); head += heads) {
        team.batches = {batch, batch + items};
        team.heads = {head, head + heads};
        device.template launch<Form>(space, backward_label(), team, items * heads * team.blocks());
      }
    }
  }

  template <class Form, class Kind, Side Of, class Fused, class Derived>
  void derive_cache(const BackwardCall<Fused, Derived>& call) const {
    if (!call.gradients.of(Of).given()) return;
    const BackwardTeam<Form, Fused, Derived, Kind, Of> team{
        call, {0, call.problem.batches()}, {0, call.problem.kv_heads()}};
    device.template launch<Form>(space, backward_label(), team,
                                 team.batches.size() * team.heads.size() * team.blocks());
  }
};

}  // namespace heed::detail::gpu
