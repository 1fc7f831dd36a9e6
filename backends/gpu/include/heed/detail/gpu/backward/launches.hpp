#pragma once

// The launches of a backward call.
//
//   any GPU:  norms (if a bias may decay), rows, dQ with the tables, dK with dV, sinks
//   Hopper:   the same, with its one kernel before those for dQ and dK, which do what it leaves
//   gather:   rows, dQ with the tables, the inversion of the lists, dK with dV, sinks

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

#include "heed/detail/core/backward/transfer.hpp"
#include "heed/detail/core/projections.hpp"
#include "heed/detail/gpu/backward/key_kernel.hpp"
#include "heed/detail/gpu/backward/query_kernel.hpp"
#include "heed/detail/gpu/backward/rows.hpp"
#include "heed/detail/gpu/common/plain_launch.hpp"
#include "heed/detail/gpu/select_mma.hpp"
#include "heed/detail/gpu/sm90/backward/kernel.hpp"
#include "heed/workspace.hpp"

namespace heed::detail::gpu {

template <class Space, class Device, class Traits, class Fused, class Derived>
class BackwardLaunches {
  using Real = typename Fused::Real;
  using T = typename Traits::Element;

  /// Hopper's kernel uses one rounded dS for both dQ and dK, which float16 would have to scale
  /// differently. And it owns keys, so it cannot sum a projection's rows.
  static constexpr bool may_use_wgmma = requires { typename Device::WarpgroupArch; } &&
                                        std::same_as<T, bfloat16> && !Traits::given_scores &&
                                        Traits::stop == Stop::output && !has_projections<Fused> &&
                                        !Fused::has_value_term;

 public:
  BackwardLaunches(const Space& space, const Device& device,
                   const BackwardCall<Fused, Derived>& call, WorkspaceLease& lease)
      : space_(space), device_(device), call_(call), lease_(lease) {}

  template <int HeadDimLimit>
  void run() {
    const Problem& problem = call_.problem;
    call_.memory.states = lease_.take<StoredState<Real>>(space_, rows());
    if constexpr (may_decay<Fused, Traits> && !gathers<Fused, Traits>)
      call_.memory.norms = measure_norms<T, Device>(space_, label(), problem, true, lease_);
    with_mma<Device, Traits, Role::backward, HeadDimLimit>(
        problem, [&]<class Mma>(std::type_identity<Mma>) {
          if constexpr (gathers<Fused, Traits>) {
            gather<Gathering<Mma, !needs_list<typename Fused::mask_type>>>();
          } else {
            if (!run_on_wgmma<Mma::head_dim>() && Traits::stop != Stop::scores)
              pass_over_rows<RowPass::start>();
            queries<Mma>();
            keys_and_values<Mma>(call_, Absent{});
          }
        });
    if (call_.gradients.sink_terms.is_present()) pass_over_rows<RowPass::sinks>();
  }

 private:
  static const std::string& label() {
    static const std::string text = "heed::backward";
    return text;
  }

  std::int64_t rows() const {
    return call_.problem.query_batches() * call_.problem.heads() * call_.problem.queries();
  }
  bool wants(Side side) const { return call_.gradients.of(side).is_present(); }

  template <class Test>
  bool any_table(const Test& test) const {
    bool found = false;
    for_each_read(call_.derived.tables, [&](const auto& read, std::size_t) {
      found = found || (read.sums.wanted() && test(read.sums));
    });
    return found;
  }

  /// Whether any gradient comes from the kernel for dQ.
  bool wants_query_kernel() const {
    return wants(Side::queries) || any_table([](const TableSums&) { return true; });
  }

  template <RowPass Pass>
  void pass_over_rows() const {
    const BackwardRows<Real, Pass> kernel{call_.problem, call_.gradients, call_.memory};
    launch_plain(space_, label(), kernel, kernel.teams(), kernel.vector_lanes);
  }

  /// Returns whether Hopper's kernel serves the call.
  template <int HeadDim>
  bool run_on_wgmma() {
    if constexpr (may_use_wgmma && HeadDim <= 256) {
      using Mma = Sm90BackwardMma<typename Device::WarpgroupArch, T, HeadDim>;
      const Problem& problem = call_.problem;
      if (!wants(Side::queries) || any_table([](const TableSums& sums) { return !sums.exact; }))
        return false;
      const std::int64_t heads = problem.batches() * problem.kv_heads();
      const std::int64_t teams = heads * divide_up(problem.keys(), team_rows<Mma>);
      // The ticket counter, each team's progress and each head's leftover all start at 0.
      int* const words = lease_.take<int>(space_, 1 + teams + heads);
      transfer<Real>(space_, {}, packed_array(words, {1, 1, 1, 1 + teams + heads}), false);
      call_.memory.leftovers = words + 1 + teams;
      call_.memory.query_sums = lease_.take<float>(space_, rows() * HeadDim);
      call_.memory.sum_pitch = HeadDim;
      pass_over_rows<RowPass::start>();
      device_.launch(
          space_, label(),
          Sm90BackwardKernel<Mma, Fused, Derived, Traits>{
              {}, backward_tma_operands<Mma>(problem, call_.gradients), call_, words, words + 1},
          teams);
      pass_over_rows<RowPass::round_sums>();
      return true;
    } else {
      return false;
    }
  }

  template <class Mma>
  void queries() {
    const std::int64_t blocks = row_block_count(call_.problem, team_rows<Mma>);
    std::int64_t shared_bytes = 0;
    for_each_read(call_.derived.tables, [&](const auto& read, std::size_t) {
      shared_bytes += read.sums.shared_span * std::int64_t{sizeof(Real)};
    });
    const SharedRows sharing(call_.problem, call_.gradients, blocks, shared_bytes,
                             4 * Device::wave);
    const int copies = sharing.copies();
    change_each_read(call_.derived.tables, [&](auto& read, std::size_t) {
      const std::int64_t count = (copies - 1) * read.sums.shared_span;
      if (count == 0) return;
      Real* const sums = lease_.take<Real>(space_, count);
      transfer<Real>(space_, {}, packed_array(sums, {1, 1, 1, count}), false);
      read.sums.copies = sums;
    });
    device_.launch(
        space_, label(),
        QueryGradientKernel<Mma, Fused, Derived, Traits>{{}, call_, sharing, wants_query_kernel()},
        sharing.turns() * blocks);
    for_each_read(call_.derived.tables, [&](const auto& read, std::size_t) {
      if (read.sums.copies != nullptr)
        for_each_index(label(), space_, read.sums.shared_span,
                       MergeCopies<Real>{read.sums, copies});
    });
  }

  template <class Mma>
  void gather() const {
    const auto call_with = [&](auto fused) {
      return BackwardCall<decltype(fused), Derived>{call_.problem, call_.gradients, fused,
                                                    call_.derived, call_.memory};
    };
    KeyLists lists{};
    const auto by_query = call_with(with_driver(call_.fused, lists));
    const GatherTasks<Mma> tasks(call_.problem, {lists});
    pass_over_rows<RowPass::start>();
    device_.launch(space_, label(),
                   GatherQueryGradientKernel<Mma, decltype(by_query.fused), Derived, Traits>{
                       {}, by_query, tasks, wants_query_kernel()},
                   tasks.count());
    if (!wants(Side::keys) && !wants(Side::values)) return;
    keys_and_values<Mma>(call_with(with_driver<false>(call_.fused, lists)),
                         invert_lists(space_, call_.problem, lists, team_rows<Mma>, lease_));
  }

  /// `lists` are the QueryLists of a kernel that gathers, and otherwise Absent.
  template <class Mma, class Call, class Lists>
  void keys_and_values(const Call& call, const Lists& lists) const {
    constexpr bool has_keys = !Traits::given_scores;
    constexpr bool has_values = Traits::stop == Stop::output;
    // At head dim 256, a warp's rows of both would fill its registers.
    if constexpr (Mma::on_matrix_cores && Mma::head_dim > 128) {
      launch_for_keys<Mma, has_keys, false>(call, lists);
      launch_for_keys<Mma, false, has_values>(call, lists);
    } else {
      launch_for_keys<Mma, has_keys, has_values>(call, lists);
    }
  }

  template <class Mma, bool OfKeys, bool OfValues, class Call, class Lists>
  void launch_for_keys([[maybe_unused]] const Call& call,
                       [[maybe_unused]] const Lists& lists) const {
    if constexpr (OfKeys || OfValues) {
      if (!(OfKeys && wants(Side::keys)) && !(OfValues && wants(Side::values))) return;
      const Problem& problem = call.problem;
      device_.launch(
          space_, label(),
          KeyGradientKernel<Mma, decltype(call.fused), Derived, Traits, OfKeys, OfValues>{
              {}, call, lists},
          problem.batches() * problem.kv_heads() * divide_up(problem.keys(), team_rows<Mma>));
    }
  }

  const Space& space_;
  const Device& device_;
  BackwardCall<Fused, Derived> call_;
  WorkspaceLease& lease_;
};

}  // namespace heed::detail::gpu
