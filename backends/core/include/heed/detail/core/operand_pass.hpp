#pragma once

// An operand's transforms as a kernel of their own, in plain Kokkos: a team loads some rows of one
// head into scratch, applies each transform, and stores them. A warp has whole rows. A lane has the
// same groups in each, so it works out `of_group` once.

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>

#include "heed/detail/core/launch/row_teams.hpp"
#include "heed/detail/core/operand_job.hpp"
#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/support/view.hpp"
#include "heed/detail/dsl/transforms.hpp"
#include "heed/workspace.hpp"

namespace heed::detail {

/// The loops of an OperandRow, which the lanes of a warp share.
template <class Team>
struct LaneLoops {
  template <class Visit>
  KOKKOS_FUNCTION void for_each(int count, const Visit& visit) const {
    across_lanes(team, count, [&](std::int64_t f) { visit(static_cast<int>(f)); });
  }

  template <class Real, class Term>
  KOKKOS_FUNCTION Real sum(int count, const Term& term) const {
    return sum_across_lanes<Real>(
        team, count, [&](std::int64_t f) { return static_cast<Real>(term(static_cast<int>(f))); });
  }

  const Team& team;
};

template <class Real, class Transforms>
struct OperandPass {
  template <class Member>
  KOKKOS_FUNCTION void operator()(const Member& team) const {
    const OperandRows from{job.from, storage};
    const Array& to = job.to;
    const OperandJob::Block block = job.block(team_rows(), first_task + team.league_rank());
    const Tokens& tokens = block.tokens;
    if (tokens.rows.empty()) return;
    const std::int64_t batch = tokens.batch;
    const std::int64_t head = block.head;
    const std::int64_t first = tokens.rows.begin;
    const auto rows = static_cast<int>(tokens.rows.size());
    const auto head_dim = static_cast<int>(to.extent[3]);
    Real* const scratch = scratch_of<Real>(team, scratch_bytes());

    // Calls `visit_of(n)(row, entries)` for each n below `count`, and for each row.
    const auto sweep = [&](int count, const auto& visit_of) {
      across_lanes(team, count, [&](std::int64_t n) {
        const auto visit = visit_of(static_cast<int>(n));
        for (int r = team.team_rank(); r < rows; r += team.team_size())
          visit(first + r, PlainEntries<Real>{scratch + r * head_dim});
      });
      team.team_barrier();
    };
    sweep(head_dim, [&](int f) {
      return [&, f](std::int64_t row, PlainEntries<Real> entries) {
        entries.set(f, from.real<Real>(from.slot(batch, row), head, f));
      };
    });
    for_each_transform(transforms, [&]<class Transform>(const Transform& transform) {
      if constexpr (Groupwise<Transform>) {
        sweep(transform.groups(), [&](int g) {
          return [&, g, of_group = transform.of_group(g)](std::int64_t row,
                                                          PlainEntries<Real> entries) {
            transform.apply(entries, g, of_group, transform.of_token(token_of(tokens, head, row)));
          };
        });
      } else {
        for (int r = team.team_rank(); r < rows; r += team.team_size()) {
          transform.apply(OperandRow<Real, LaneLoops<Member>>(
              scratch + r * head_dim, head_dim, token_of(tokens, head, first + r), {team}));
        }
        team.team_barrier();
      }
    });
    sweep(head_dim, [&](int f) {
      return [&, f](std::int64_t row, PlainEntries<Real> entries) {
        to.set_real(batch, head, row, f, entries.get(f));
      };
    });
  }

  KOKKOS_FUNCTION int row_bytes() const {
    return static_cast<int>(job.to.extent[3] * sizeof(Real));
  }
  static constexpr int max_team_rows = 64;  // so that a short operand still makes several teams
  KOKKOS_FUNCTION int team_rows() const {
    return min(max_row_scratch_bytes / row_bytes(), int{max_team_rows});
  }
  KOKKOS_FUNCTION int scratch_bytes() const { return team_rows() * row_bytes(); }
  OperandJob job;
  Storage storage;  ///< of `job.from`
  Transforms transforms;
  std::int64_t first_task = 0;
};

template <class Real, class Space, class Transforms>
void transform_operand(const Space& space, const OperandJob& job, const Transforms& transforms,
                       const Storage& storage = {}) {
  static const std::string label = "heed::operand";
  if (job.to.size() == 0) return;
  const OperandPass<Real, Transforms> pass{job, storage, transforms};
  launch_row_teams(label, space, pass, job.block_count(pass.team_rows()),
                   {.warps = 4, .scratch_bytes = pass.scratch_bytes()});
}

/// Puts in an operand's place a plain copy of type `T` in the workspace, with its transforms done.
template <class Real, class T, class Space, class Transforms>
void copy_operand(const Space& space, Problem& problem, Side side, const Transforms& transforms,
                  WorkspaceLease& lease) {
  const OperandRows original = problem.stored(side);
  Array copy = packed_array<T>(nullptr, {original.sequences(), original.entries.extent[1],
                                         original.rows(), original.entries.extent[3]});
  copy.data = lease.take<T>(space, copy.size());
  const OperandJob job{problem.as_batch(), side, original.entries, copy};
  if (has_transforms<Transforms> && original.storage.is_transformed) {
    transform_operand<Real>(space, job, NoTransform{}, original.storage);
  } else {
    transform_operand<Real>(space, job, transforms, original.storage);
  }
  problem.replace(side, copy);
}

/// Replaces each operand that has transforms to do by a transformed copy. With `Unpacks`, a paged,
/// quantised or mixed-type cache is also replaced, by a plain copy.
template <class Real, class T, bool Unpacks, class Space, class Transforms>
void apply_transforms([[maybe_unused]] const Space& space, Problem& problem,
                      const Transforms& transforms, [[maybe_unused]] WorkspaceLease& lease) {
  [[maybe_unused]] const bool stored = problem.has_stored_cache();
  const auto copy = [&]<class Of>([[maybe_unused]] Side side, [[maybe_unused]] const Of& of_side) {
    if constexpr (has_transforms<Of> || Unpacks) {
      const bool changes = has_transforms<Of> && !problem.stored(side).storage.is_transformed;
      if (changes ||
          (Unpacks && stored && side != Side::queries && problem.operand(side).is_present())) {
        copy_operand<Real, T>(space, problem, side, of_side, lease);
      }
    }
  };
  copy(Side::queries, transforms.queries);
  copy(Side::keys, transforms.keys);
  copy(Side::values, transforms.values);
}

}  // namespace heed::detail
