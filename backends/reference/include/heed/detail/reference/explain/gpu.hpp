#pragma once

// What the GPU back end makes of a call, from the constants of the MMA traits that it would launch.

#include <cstdint>
#include <type_traits>

#include "heed/detail/gpu/launch.hpp"
#include "heed/detail/reference/explain/explanation.hpp"

namespace heed::detail::gpu {

template <class Arch, class T, int HeadDim, Role For, int PairBytes>
const char* matrix_instruction(std::type_identity<PortableMma<Arch, T, HeadDim, For, PairBytes>>) {
  return nullptr;
}
template <class Arch, class T, int HeadDim, Role For, int PairBytes>
const char* matrix_instruction(std::type_identity<Sm80Mma<Arch, T, HeadDim, For, PairBytes>>) {
  return "mma.sync";
}
template <class Arch, int HeadDim>
const char* matrix_instruction(std::type_identity<Tf32Mma<Arch, HeadDim>>) {
  return "mma.sync on TF32 halves";
}
template <class Arch, class T, int HeadDim, int PairBytes>
const char* matrix_instruction(std::type_identity<Sm90Mma<Arch, T, HeadDim, PairBytes>>) {
  return "wgmma";
}
template <class Arch, class T, int HeadDim, Role For, int PairBytes>
const char* matrix_instruction(std::type_identity<CdnaMma<Arch, T, HeadDim, For, PairBytes>>) {
  return "MFMA";
}

template <class Slice>
const char* matrix_instruction(std::type_identity<SlicedMma<Slice>>) {
  return matrix_instruction(std::type_identity<Slice>{});
}

template <class Mma, bool VisitsUnlisted>
const char* matrix_instruction(std::type_identity<Gathering<Mma, VisitsUnlisted>>) {
  return matrix_instruction(std::type_identity<Mma>{});
}

template <class Mma>
int launched_warps([[maybe_unused]] const Problem& problem,
                   [[maybe_unused]] const KeyLists& lists = {}) {
  if constexpr (is_gathering<Mma>) {
    return problem.heads() == 0 ? 0 : decode_warps<Mma>(GatherTasks<Mma>(problem, {lists}));
  } else if constexpr (Mma::role == Role::decode) {
    return decode_warps<Mma>(decode_slots<Mma>(problem));
  } else {
    return Mma::warps;
  }
}

/// Calls `use` with the MMA traits that `run` would launch, unless its kernel is elementwise.
template <class Traits, int HeadDimLimit, class Space, class Fused, class Use>
void with_any_mma([[maybe_unused]] const Problem& problem, [[maybe_unused]] const Use& use) {
  if constexpr (gathers<Fused, Traits>) {
    with_mma<HardwareOf<Space>, Traits, Role::decode, HeadDimLimit>(
        problem, [&]<class Mma>(std::type_identity<Mma>) {
          use(std::type_identity<Gathering<Mma, false>>{});
        });
  } else if constexpr (!Traits::elementwise) {
    if (needs_prefill_kernel(problem))
      return with_mma<HardwareOf<Space>, Traits, Role::prefill, HeadDimLimit, pair_bytes_of<Fused>>(
          problem, use);
    with_mma<HardwareOf<Space>, Traits, Role::decode, HeadDimLimit>(problem, use);
  }
}

template <class Traits, int HeadDimLimit, class Fused, class Space>
Tiling tiling_of(const BackEnd<Space>&, const Problem& problem) {
  Tiling tiling{1, max<std::int64_t>(problem.keys(), 1), false};
  with_any_mma<Traits, HeadDimLimit, Space, Fused>(
      problem, [&]<class Mma>(std::type_identity<Mma>) {
        tiling = {launched_warps<Mma>(problem) * Mma::warp_rows, Mma::tile_keys};
      });
  return tiling;
}

template <class Traits, int HeadDimLimit, class Space, class Fused>
void explain_kernel(const BackEnd<Space>&, const Fused& fused, Explanation& explanation) {
  KeyLists lists{};
  if constexpr (gathers<Fused, Traits>) lists = driving_lists(fused);
  with_any_mma<Traits, HeadDimLimit, Space, Fused>(
      explanation.problem, [&]<class Mma>(std::type_identity<Mma> mma) {
        explanation.gpu = {
            chunk_bytes,         matrix_instruction(mma),
            Mma::head_dim,       launched_warps<Mma>(explanation.problem, lists) * Mma::slices,
            hardware_lanes<Mma>, fuses_query_transform<Fused, Traits>};
        Hoisting<typename Fused::Real>::template for_each<Home::line, ScratchLayout<Mma>::lines>(
            fused.score, [&]<class Tree>(const Tree& tree, int) {
              explanation.hoisted.push_back({text_of(tree).words, dependence_of<Tree>()});
            });
      });
}

}  // namespace heed::detail::gpu
