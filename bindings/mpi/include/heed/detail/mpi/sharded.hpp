#pragma once

// `run_ring` and `run_sharded` on one rank. A shard of the keys is treated as a split in split-K.

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>
#include <thread>
#include <vector>

#include "heed/detail/core/split_k/combine.hpp"
#include "heed/detail/mpi/group.hpp"
#include "heed/run.hpp"

namespace heed::detail::mpi {

/// Combines the split-K partials of the shards, with a team for each row. There are `count` arrays
/// of partials, of `rows` rows each.
template <class Real>
struct CombineShards {
  template <class Member>
  KOKKOS_FUNCTION void operator()(const Member& team) const {
    const std::int64_t index = first_task + team.league_rank();
    const std::int64_t pitch = partial_pitch(to.v.extent[3]);
    combine_partials(team, Partials<Real>(to, partials + index * pitch, count, rows * pitch), to,
                     index / to.queries() / to.heads(), index / to.queries() % to.heads(),
                     index % to.queries());
  }

  Problem to;
  const Real* partials;
  std::int64_t count;
  std::int64_t rows;
  std::int64_t first_task = 0;
};

/// One rank's share of a call. Its queries attend to one shard at a time, which gives a partial
/// result for each row.
template <class Space, class Piped, class Out>
class Sharded {
  using T = ElementIn<Piped>;
  using Real = AccumulatorOf<T>;
  using Fused = decltype(fuse<Real>(std::declval<const Piped&>()));
  using Traits = typename TraitsOf<Piped, Out>::template With<Real, caching_in<Piped>()>;
  static constexpr bool readable = is_host_space<Space>;

 public:
  Sharded(Group& group, const Space& space, const Piped& pipeline, const Out& out)
      : group_(group),
        space_(space),
        pipeline_(pipeline),
        fused_(fuse<Real>(pipeline)),
        problem_(problem_of(pipeline)) {
    problem_.out = array_of(out);
  }

  /// `run_sharded`: every rank has the same queries, and combines the partials of all ranks in the
  /// same order.
  void gather() {
    group_.locate_shards(problem_, false, readable);
    group_.try_on_all([&] {
      check();
      if (rows() > highest<int>)
        fail("run_sharded", {"there are ", rows(), " rows of queries, expected fewer than 2^31"});
      partials_ = lease_.take<Real>(space_, group_.size() * rows() * pitch());
      Problem own = problem_;
      // The sinks count once, so only rank 0 has them.
      if (group_.rank() != 0) own.sinks = {};
      attend(own, group_.rank());
    });
    space_.fence(label);
    group_.gather(partials_, rows(), pitch() * std::int64_t{sizeof(Real)});
    combine(problem_, group_.size());
    space_.fence(label);
  }

  /// `run_ring`: in turn n a rank works on the shard of the rank n places before it, and receives
  /// the shard for the next turn. Partial 0 is the running result, and partial 1 that of the
  /// current shard.
  void ring() {
    group_.locate_shards(problem_, true, readable);
    std::vector<char> needs(static_cast<std::size_t>(group_.size()));
    group_.try_on_all([&] { prepare_ring(needs); });
    const std::vector<char> is_needed = group_.exchange(needs);
    const auto owner_in = [&](int turn) {
      return (group_.rank() + group_.size() - turn) % group_.size();
    };
    std::exception_ptr failure;  // a rank that fails still passes its shard to the others
    for (int turn = 0; turn < group_.size(); ++turn) {
      space_.fence(label);
      if (turn + 1 < group_.size()) {
        const int from = owner_in(turn + 1);
        const int to = (group_.rank() + turn + 1) % group_.size();
        for (const Side side : {Side::keys, Side::values}) {
          if (needs[static_cast<std::size_t>(from)] != 0)
            group_.start_receive(with_shard_of(from, turn + 1).operand(side), from);
          if (is_needed[static_cast<std::size_t>(to)] != 0)
            group_.start_send(packed_.operand(side), to);
        }
      }
      try {
        if (turn == 0) {
          attend(problem_, 0);
        } else if (!failure && needs[static_cast<std::size_t>(owner_in(turn))] != 0) {
          attend(with_shard_of(owner_in(turn), turn), 1);
          combine(writing_partial(problem_, 0), 2);
        }
      } catch (const std::exception&) {
        failure = std::current_exception();
      }
      group_.await_transfers();
    }
    group_.try_on_all([&] {
      if (failure) std::rethrow_exception(failure);
    });
    combine(problem_, 1);
    space_.fence(label);
  }

 private:
  static constexpr const char* label = "heed::mpi";

  std::int64_t rows() const {
    return problem_.query_batches() * problem_.heads() * problem_.queries();
  }
  std::int64_t pitch() const { return partial_pitch(problem_.v.extent[3]); }

  void check() const {
    check_call<readable>(problem_, pipeline_, fused_);
    if (problem_.row_max.is_present() && problem_.sinks.is_present())
      fail("Softmax", {"it has both row_max and sinks, expected only one of them on shards"});
    if constexpr (!readable) lease_.throw_earlier_fault(space_);
  }

  /// Checks this rank's K and V as the queries of all ranks will read them, even if this rank has
  /// no queries of its own.
  void check_sent() const {
    Problem sent = problem_;
    sent.shape.queries = RowWindow::whole(problem_.total_queries());
    if (readable) check_pages(sent);
    const CheckScope scope(sent, readable);
    check_operand_stages(sent, scope, Side::keys, hana::front(pipeline_.stages).keys());
    check_operand_stages(sent, scope, Side::values, hana::back(pipeline_.stages).v);
  }

  /// Makes all checks, sets `needs[rank]` if this rank's queries need that rank's shard, takes the
  /// buffers, and packs this rank's K and V, after their transforms, for sending.
  void prepare_ring(std::vector<char>& needs) {
    if (problem_.is_ragged())
      fail("run_ring", {"the batch is ragged, expected a padded one; or use run_sharded"});
    check();
    check_sent();
    std::int64_t longest = 0;
    for (int rank = 0; rank < group_.size(); ++rank) {
      if (rank == group_.rank()) continue;
      const Problem other = with_shard_of(rank, 0);
      const CheckScope scope(other, readable);
      check_operand_stages(other, scope, Side::queries, hana::front(pipeline_.stages).queries());
      if constexpr (Fused::has_expressions) check_formula<readable>(scope, pipeline_, fused_);
      needs[static_cast<std::size_t>(rank)] = may_keep_any(other) ? 1 : 0;
      if (needs[static_cast<std::size_t>(rank)] != 0) longest = std::max(longest, other.keys());
    }
    partials_ = lease_.take<Real>(space_, 2 * rows() * pitch());
    for (auto& buffers : buffers_) {
      const std::int64_t buffer_rows = problem_.batches() * problem_.kv_heads() * longest;
      buffers[0] = lease_.take<T>(space_, buffer_rows * problem_.k.extent[3]);
      buffers[1] = lease_.take<T>(space_, buffer_rows * problem_.v.extent[3]);
    }
    packed_ = problem_;
    if (group_.size() == 1) return;
    copy_operand<Real, T>(space_, packed_, Side::keys, fused_.transforms.keys, lease_);
    copy_operand<Real, T>(space_, packed_, Side::values, fused_.transforms.values, lease_);
  }

  /// The problem with another rank's K and V, in the buffers of a turn.
  Problem with_shard_of(int rank, int turn) const {
    const Range keys = group_.keys_of(rank);
    Problem problem = problem_;
    Storage transformed;
    transformed.is_transformed = true;
    for (const Side side : {Side::keys, Side::values}) {
      problem.replace(side,
                      packed_array(buffers_[turn % 2][side == Side::keys ? 0 : 1],
                                   {problem_.batches(), problem_.kv_heads(), keys.size(),
                                    problem_.operand(side).extent[3]}),
                      transformed);
    }
    problem.shape.keys = {keys.begin, keys.size(), problem_.total_keys()};
    problem.sinks = {};
    return problem;
  }

  /// Whether the queries need a shard. False only if the mask's bounds rule out every pair.
  bool may_keep_any(const Problem& problem) const {
    if (!readable && problem.varies_by_sequence()) return true;
    // Bounds are refined down to tiles of this size. It decides only which shards are sent.
    constexpr std::int64_t tile_keys = 128;
    const auto mask = as_seen_from_host<readable>(fused_.mask, Contents::anything);
    bool any = false;
    for_each_region(problem, readable, [&](const Region& region) {
      any = any || KeptTiles<>(region.keys, tile_keys).next([&](Range keys) {
        return coverage_of<Real>(mask, region.with_keys(keys));
      });
    });
    return any;
  }

  /// The problem with its output redirected to one of the arrays of partials.
  Problem writing_partial(Problem problem, int partial) const {
    write_partials_to(problem, partials_ + partial * rows() * pitch(), problem.query_batches(),
                      problem.heads(), problem.queries());
    return problem;
  }

  void attend(const Problem& problem, int partial) {
    if (rows() == 0) return;
    BackEndOf<Space> back_end{space_};
    [[maybe_unused]] const auto make_progress = [this, caller = std::this_thread::get_id()] {
      if (std::this_thread::get_id() == caller) group_.make_progress();
    };
    if constexpr (readable) back_end.between_tasks = make_progress;
    Fused fused = fused_;
    WorkspaceLease lease(nullptr);
    run_checked<Traits, head_dim_limit<Piped>()>(back_end, writing_partial(problem, partial), fused,
                                                 lease);
  }

  void combine(const Problem& to, int count) const {
    launch_row_teams(label, space_, CombineShards<Real>{to, partials_, count, rows()}, rows());
  }

  Group& group_;
  const Space& space_;
  const Piped& pipeline_;
  Fused fused_;
  Problem problem_;
  Problem packed_;  ///< with this rank's K and V as they are sent
  WorkspaceLease lease_{nullptr};
  Real* partials_ = nullptr;
  T* buffers_[2][2] = {};  ///< K and V, for alternate turns
};

}  // namespace heed::detail::mpi
