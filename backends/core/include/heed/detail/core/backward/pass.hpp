#pragma once

// All of a backward pass but the loop over the pairs, which is the back end's. Before that loop it
// opens a buffer for each gradient. Afterwards it closes each: it takes the gradient back through
// any operand transforms, and delivers it to the user's View.

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "heed/detail/core/backward/differentiate.hpp"
#include "heed/detail/core/backward/gradient_buffers.hpp"
#include "heed/detail/core/backward/operand_stages.hpp"
#include "heed/detail/core/backward/ownership.hpp"
#include "heed/detail/core/backward/projections.hpp"
#include "heed/detail/core/gather.hpp"
#include "heed/detail/core/operand_pass.hpp"
#include "heed/detail/core/run.hpp"

namespace heed::detail {

/// The targets of Q, K, V, the sinks and the value term. Those of look-ups are in the formula.
struct NamedGradients {
  Array operands[3];  ///< for each Side
  Array sinks;
  const TableInfo* value_table = nullptr;
};

template <class Traits, int HeadDimLimit, class BackEnd, class Fused>
class BackwardPass {
  using Real = typename Fused::Real;
  using T = typename Traits::Element;
  using Space = std::remove_cvref_t<decltype(BackEnd::space)>;

 public:
  BackwardPass(const BackEnd& back_end, const Problem& problem, Fused& fused,
               const NamedGradients& wanted, std::span<GradientTarget> targets,
               WorkspaceLease& lease)
      : back_end_(back_end),
        problem_(problem),
        fused_(fused),
        wanted_(wanted),
        lease_(lease),
        buffers_(back_end.space, targets, lease) {}

  void run(const Array& d_out, const Array& d_lse) {
    if (d_out.size() == 0 && !d_lse.is_present()) return buffers_.finish();
    gradients_.d_out = d_out;
    gradients_.d_lse = d_lse;
    if (!BackEnd::widens_operands && Traits::stop == Stop::output &&
        d_out.element != element_of<T>) {
      round_incoming();
    }
    prepare_formula<Traits, HeadDimLimit>(back_end_, problem_, fused_, lease_);
    Projected<Real> products{{nullptr, {}, {}, wanted_.value_table}};
    if constexpr (Fused::has_value_term) {
      project(back_end_.space, problem_, gradients_.d_out, 1, products, fused_.value_row, lease_,
              products_runner<Traits, HeadDimLimit>(back_end_, lease_));
    }

    for_each_side([&](Side side, const auto& transforms) { open_operand(side, transforms); });
    if (wanted_.sinks.is_present()) gradients_.sink_terms = sink_terms();
    auto derived = differentiate(fused_, products);
    std::array<Sums, decltype(derived)::table_count> sums;
    change_each_read(derived.tables,
                     [&](auto& read, std::size_t n) { sums[n] = open_table(read); });

    back_end_.template backward<Traits, HeadDimLimit>(problem_, gradients_, fused_, derived,
                                                      lease_);

    for_each_read(derived.tables, [&](const auto& read, std::size_t n) {
      close_table(read.use, read.flow, sums[n]);
    });
    for_each_side([&](Side side, const auto& transforms) { close_operand(side, transforms); });
    if (wanted_.sinks.is_present()) close_sinks();
    buffers_.finish();
  }

 private:
  /// One look-up's gradient sums, which cover only the `entries` that it can read. `array`
  /// is not present if the gradient is not wanted.
  struct Sums {
    Array array;
    IndexBox entries;
  };

  /// Brings the output's gradient to the operands' type, for matrix cores.
  void round_incoming() {
    const auto& space = back_end_.space;
    LossScale scale;
    if constexpr (!BackEnd::widens_operands && std::same_as<T, float16>) {
      auto* const largest = static_cast<float*>(buffers_.zeros({1, 1, 1, 1}).data);
      scale = loss_scale_for(space, problem_, gradients_.d_out, largest);
      buffers_.unscale = scale.inverse();
    }
    const auto copy = [&](Array& gradient, const Array& room) {
      transfer<Real>(space, gradient, room, false, scale);
      gradient = room;
    };
    copy(gradients_.d_out, buffers_.template room<T>(gradients_.d_out.extent));
    if (gradients_.d_lse.is_present())
      copy(gradients_.d_lse, buffers_.room(gradients_.d_lse.extent));
  }

  template <class Visit>
  void for_each_side(const Visit& visit) const {
    visit(Side::queries, fused_.transforms.queries);
    visit(Side::keys, fused_.transforms.keys);
    visit(Side::values, fused_.transforms.values);
  }

  /// Chooses where the back end puts an operand's gradient: straight into the target if that suits
  /// it, and otherwise into the workspace.
  template <class Transforms>
  void open_operand(Side side, const Transforms& transforms) {
    const Array& target = wanted_.operands[static_cast<int>(side)];
    if (!target.is_present() && !learns(transforms)) return;
    const bool is_source = side == Side::queries;
    const std::int64_t multiple = is_source ? 1 : BackEnd::gradient_padding;
    const bool is_real = target.element == element_of<Real>;
    const bool suits = multiple == 1
                           ? is_real || target.element == element_of<T>
                           : is_real && target.stride[3] == 1 && target.extent[3] % multiple == 0;
    const bool is_final =
        !has_transforms<Transforms> && !(is_source && reads_projection<decltype(fused_.score)>);
    // K or V that serves all sequences gets a gradient for each, and then their sum.
    const bool is_shared = !is_source && target.extent[0] != problem_.batches();
    Array& gradient = gradients_.operands[static_cast<int>(side)];
    if (is_final && suits && !is_shared && buffers_.claim_in_place(target)) {
      gradient = target;
      const bool is_all_written = !Traits::given_scores && !problem_.varies_by_sequence() &&
                                  (is_source || !BackEnd::sums_in_place);
      if (!is_all_written || problem_.heads() == 0) buffers_.clear(target);
    } else {
      const OperandRows operand = problem_.stored(side);
      const Array& shape = is_source ? problem_.source() : operand.entries;
      gradient = buffers_.zeros({is_source ? shape.extent[0] : operand.sequences(), shape.extent[1],
                                 is_source ? shape.extent[2] : operand.rows(), shape.extent[3]},
                                1, multiple);
    }
  }

  template <class Transforms>
  void close_operand(Side side, [[maybe_unused]] const Transforms& transforms) {
    const Array& target = wanted_.operands[static_cast<int>(side)];
    const Array& gradient = gradients_.of(side);
    if (!gradient.is_present() || gradient.data == target.data) return;
    if constexpr (has_transforms<Transforms>) {
      OperandBackward<Real, Traits::caching, BackEnd>{back_end_, problem_, buffers_,
                                                      side,      gradient, target.is_present()}
          .pull_back(NoTransform{}, transforms);
    }
    buffers_.deliver(gradient, target);
  }

  /// The entries that a look-up can read. A projection's products are cut to those already.
  template <class Entry>
  IndexBox entries_of(Entry& entry, const TableUse& use) const {
    IndexBox entries = whole_of(use.extent);
    entries[3] = {use.first_row, use.first_row + use.extent[3]};
    const auto narrow = [&]<class Result, class Op, class... Indices>(
                            [[maybe_unused]] const Node<Result, Op, Indices...>& node) {
      if constexpr (std::same_as<Op, EntryPlace>) {
        constexpr std::size_t first = 4 - sizeof...(Indices);
        ((entries[first + Indices::index] = range_of_index<Space, Real>(
              problem_, child<Indices::index>(node), use.extent[first + Indices::index])),
         ...);
      }
    };
    if (!use.projected) for_each_node(entry, narrow);
    return entries;
  }

  template <class Read>
  Sums open_table(Read& read) {
    const TableUse& use = read.use;
    const Array& target = use.info->gradient;
    const bool feeds_queries =
        use.projected && Read::flow == Flow::score && gradients_.of(Side::queries).is_present();
    if (!(target.is_present() || feeds_queries) || use.info->array.size() == 0) return {};
    Ownership owned = ownership_of(problem_, use);
    // A kernel that gathers takes several heads at once, so they cannot take turns.
    if (gathers<Fused, Traits> && !(owned.by_sequence && owned.by_head)) owned.by_row = false;
    const bool in_place = owned.by_row && !use.projected && target.element == element_of<Real> &&
                          buffers_.claim_in_place(target);
    const IndexBox entries = in_place ? whole_of(use.extent) : entries_of(read.entry, use);
    const std::int64_t extent[] = {entries[0].size(), entries[1].size(), entries[2].size(),
                                   entries[3].size()};
    if (in_place) buffers_.clear(target);
    const Array sums = in_place ? target
                       : owned.by_row
                           ? buffers_.zeros(extent)
                           : buffers_.template zeros<std::int64_t>(extent, ExactSum<Real>::words);
    gradients_.sequences_share_rows |= owned.by_row && !owned.by_sequence;
    gradients_.heads_share_rows |= owned.by_row && !owned.by_head;
    read.sums = {sums.data, !owned.by_row, owned.by_key};
    if (owned.by_row && !(owned.by_sequence && owned.by_head) && sums.size() > 0) {
      read.sums.shared_span = 1;
      for (int axis = 0; axis < 4; ++axis)
        read.sums.shared_span += (sums.extent[axis] - 1) * sums.stride[axis];
    }
    for_each_op(read.entry, [&]<class Op>([[maybe_unused]] Op& op) {
      if constexpr (std::same_as<Op, EntryPlace>) {
        std::ranges::transform(entries, op.first, &Range::begin);
        std::ranges::copy(extent, op.extent);
        std::ranges::transform(sums.stride, op.stride, [&](std::int64_t n) {
          return owned.by_row ? n : n / ExactSum<Real>::words;
        });
      }
    });
    return {sums, entries};
  }

  void close_table(const TableUse& use, [[maybe_unused]] Flow flow, const Sums& found) {
    const Array& sums = found.array;
    const Array& target = use.info->gradient;
    if (!sums.is_present() || sums.data == target.data) return;
    if (!use.projected) return buffers_.deliver(sums, target, found.entries);
    if constexpr (reads_projection<decltype(fused_.score)> || Fused::has_value_term) {
      const IndexBox in_use = rows_in(use.info->array, found.entries[3]);
      const Real scale = flow == Flow::score ? static_cast<Real>(problem_.scale) : 1;
      if (flow == Flow::score && gradients_.of(Side::queries).is_present()) {
        sum_rows<Real>(back_end_.space,
                       RowsOfTable<Real>{sums, slice(use.info->array, in_use), scale},
                       gradients_.of(Side::queries));
      }
      if (!target.is_present()) return;
      Problem staged = problem_;
      if (flow == Flow::score)
        apply_transforms<Real, Real, false>(back_end_.space, staged,
                                            OperandTransforms<decltype(fused_.transforms.queries)>{
                                                fused_.transforms.queries, {}, {}},
                                            lease_);
      const Array rows =
          buffers_.zeros({sums.extent[0], sums.extent[1], sums.extent[3], target.extent[3]});
      sum_rows<Real>(
          back_end_.space,
          RowsOfQueries<Real>{sums, flow == Flow::score ? staged.q : gradients_.d_out, scale},
          rows);
      buffers_.deliver(rows, target, in_use);
    }
  }

  Array sink_terms() const {
    Array terms =
        buffers_.zeros({1, problem_.query_batches(), problem_.heads(), problem_.queries()});
    if (problem_.is_ragged()) terms.stride[1] = 0;
    return terms;
  }

  /// Sums each row's term of a sink's gradient, first over the queries and then over the sequences.
  void close_sinks() {
    const std::int64_t sequences = problem_.query_batches();
    const Array by_sequence = buffers_.room({1, sequences, problem_.heads(), 1});
    transfer<Real>(back_end_.space, gradients_.sink_terms, by_sequence, false);
    buffers_.deliver(
        packed_array(static_cast<Real*>(by_sequence.data), {1, 1, sequences, problem_.heads()}),
        wanted_.sinks);
  }

  const BackEnd& back_end_;
  const Problem& problem_;
  Fused& fused_;
  const NamedGradients& wanted_;
  WorkspaceLease& lease_;
  GradientBuffers<Space, Real> buffers_;
  Gradients gradients_;
};

}  // namespace heed::detail
