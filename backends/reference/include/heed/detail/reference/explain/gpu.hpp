#pragma once

// What the GPU back end makes of a call, from the constants of the MMA traits that it would launch.

#include <cstdint>
#include <type_traits>

#include "heed/detail/gpu/launch.hpp"
#include "heed/detail/reference/explain/explanation.hpp"

namespace heed::detail::gpu {

template <class Arch, class T, int HeadDim, Role For>
const char* matrix_instruction(std::type_identity<PortableMma<Arch, T, HeadDim, For>>) {
  return nullptr;
}
template <class Arch, class T, int HeadDim, Role For>
const char* matrix_instruction(std::type_identity<Sm80Mma<Arch, T, HeadDim, For>>) {
  return "mma.sync";
}
template <class Arch, class T, int HeadDim, bool Plain>
const char* matrix_instruction(std::type_identity<Sm90Mma<Arch, T, HeadDim, Plain>>) {
  return "wgmma";
}
template <class Arch, class T, int HeadDim, Role For>
const char* matrix_instruction(std::type_identity<CdnaMma<Arch, T, HeadDim, For>>) {
  return "MFMA";
}

template <class Slice>
const char* matrix_instruction(std::type_identity<SlicedMma<Slice>>) {
  return matrix_instruction(std::type_identity<Slice>{});
}

template <class Mma>
int launched_warps([[maybe_unused]] const Problem& problem) {
  if constexpr (Mma::role == Role::decode) {
    return decode_slots<Mma>(problem).team_rows() / Mma::warp_rows;
  } else {
    return Mma::warps;
  }
}

/// Lists the parts of a score that take one of the `rows` of distance_rows.hpp.
template <Input Which, class T>
void list_distance_rows(const Variable<Which, T>&, int&, Explanation&) {}

template <class T, class Op, class... Children>
void list_distance_rows(const Node<T, Op, Children...>& tree, int& rows, Explanation& explanation) {
  if constexpr (is_worth_a_distance_row<Node<T, Op, Children...>>) {
    if (rows-- > 0) explanation.hoisted.push_back({text_of(tree).words, Dependence::distance});
  } else {
    (list_distance_rows(child<Children::index>(tree), rows, explanation), ...);
  }
}

/// Calls `use` with the MMA traits that `run` would launch, unless its kernel is elementwise.
template <class Traits, int HeadDimLimit, class Space, class Use>
void with_any_mma([[maybe_unused]] const Problem& problem, [[maybe_unused]] const Use& use) {
  if constexpr (!Traits::elementwise) {
    if (needs_prefill_kernel(problem))
      return with_mma<HardwareOf<Space>, Traits, Role::prefill, HeadDimLimit>(problem, use);
    with_mma<HardwareOf<Space>, Traits, Role::decode, HeadDimLimit>(problem, use);
  }
}

template <class Traits, int HeadDimLimit, class Space>
Tiling tiling_of(const BackEnd<Space>&, const Problem& problem) {
  Tiling tiling{1, max<std::int64_t>(problem.keys(), 1), false};
  with_any_mma<Traits, HeadDimLimit, Space>(problem, [&]<class Mma>(std::type_identity<Mma>) {
    tiling = {launched_warps<Mma>(problem) * Mma::warp_rows, Mma::tile_keys};
  });
  return tiling;
}

template <class Traits, int HeadDimLimit, class Space, class Fused>
void explain_kernel(const BackEnd<Space>&, const Fused& fused, Explanation& explanation) {
  with_any_mma<Traits, HeadDimLimit, Space>(explanation.problem, [&]<class Mma>(
                                                                     std::type_identity<Mma> mma) {
    explanation.gpu = {chunk_bytes, matrix_instruction(mma), Mma::head_dim,
                       launched_warps<Mma>(explanation.problem) * Mma::slices, hardware_lanes<Mma>};
    int rows = ScratchLayout<Mma>::distance_rows;
    list_distance_rows(fused.score, rows, explanation);
  });
}

}  // namespace heed::detail::gpu
