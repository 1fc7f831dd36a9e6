#pragma once

// `explain`, `draw` and `verify` evaluate a pipeline on the host. This copies its data there.

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "heed/detail/core/checks/checks.hpp"
#include "heed/detail/core/problem.hpp"
#include "heed/detail/dsl/ops/key_list.hpp"
#include "heed/detail/dsl/ops/projection.hpp"

namespace heed::detail {

/// Redirects arrays and tables to host copies, which live as long as this object. If the host can
/// read the back end's Views, nothing is copied. Each copy fences the instance.
template <class BackEnd>
class HostCopies {
 public:
  explicit HostCopies(const BackEnd& back_end) : back_end_(back_end) {
    back_end.space.fence(label);
  }

  void bring(Array& array) {
    if (!array.is_present() || array.size() == 0) return;
    array.data = copy(array.data, span(array.extent, array.stride) * array.element_size);
  }

  /// Throws Error for a length or an offset that a device would have clamped.
  void bring_settings(Problem& problem) {
    for (PerSequence* setting : {&problem.query_offsets, &problem.key_offsets, &problem.key_starts,
                                 &problem.key_lengths, &problem.query_lengths}) {
      bring(setting->values);
    }
    bring(problem.query_starts);
    for (Storage& storage : problem.storage) bring(storage.pages);
    if constexpr (!BackEnd::reads_views) check_problem(problem, CheckScope(problem, true));
  }

  void bring_source(Problem& problem) {
    for (Array* array : {&problem.q, &problem.k, &problem.scores}) bring(*array);
  }

  template <class Tree>
  void bring_tables(Tree& tree) {
    for_each_op(tree, [this]<class Op>([[maybe_unused]] Op& op) {
      if constexpr (std::same_as<Op, Listed>) {
        this->bring(op.indices);
      } else if constexpr (is_table<Op> || is_projected<Op>) {
        if (is_table<Op> && op.info->array.size() == 0)
          return;  // an empty table points to a zero in host memory
        const std::size_t bytes = span(op.extent, op.stride) * sizeof *op.data;
        op.data = static_cast<decltype(op.data)>(this->copy(op.data, bytes));
      }
    });
  }

 private:
  static constexpr const char* label = "heed::inspect";

  /// The number of entries from an array's first to its last, with any gaps.
  template <std::size_t Rank>
  static std::size_t span(const std::int64_t (&extent)[Rank], const std::int64_t (&stride)[Rank]) {
    std::int64_t last = 0;
    for (std::size_t axis = 0; axis < Rank; ++axis) {
      if (extent[axis] == 0) return 0;
      last += (extent[axis] - 1) * stride[axis];
    }
    return static_cast<std::size_t>(last + 1);
  }

  void* copy(const void* data, [[maybe_unused]] std::size_t bytes) {
    if constexpr (BackEnd::reads_views) {
      return const_cast<void*>(data);
    } else {
      using Memory = typename std::remove_cvref_t<decltype(back_end_.space)>::memory_space;
      char* const to = copies_.emplace_back(bytes).data();
      Kokkos::deep_copy(back_end_.space, Kokkos::View<char*, Kokkos::HostSpace>(to, bytes),
                        Kokkos::View<const char*, Memory>(static_cast<const char*>(data), bytes));
      back_end_.space.fence(label);
      return to;
    }
  }

  const BackEnd& back_end_;
  std::vector<std::vector<char>> copies_;
};

}  // namespace heed::detail
