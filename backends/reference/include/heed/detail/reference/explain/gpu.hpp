#pragma once

// What the GPU back end makes of a call, from the constants of the Form that it would launch.

#include <cstdint>
#include <type_traits>

#include "heed/detail/gpu/launch.hpp"
#include "heed/detail/reference/explain/explanation.hpp"

namespace heed::detail::gpu {

template <class Machine, class T, int Width, Role For>
const char* matrix_instruction(std::type_identity<PortableForm<Machine, T, Width, For>>) {
  return nullptr;
}
template <class Machine, class T, int Width, Role For>
const char* matrix_instruction(std::type_identity<NvidiaForm<Machine, T, Width, For>>) {
  return "mma.sync";
}
template <class Machine, class T, int Width, bool Plain>
const char* matrix_instruction(std::type_identity<HopperForm<Machine, T, Width, Plain>>) {
  return "wgmma";
}
template <class Machine, class T, int Width, Role For>
const char* matrix_instruction(std::type_identity<AmdForm<Machine, T, Width, For>>) {
  return "MFMA";
}

template <class Slice>
const char* matrix_instruction(std::type_identity<SlicedForm<Slice>>) {
  return matrix_instruction(std::type_identity<Slice>{});
}

template <class Form>
int launched_warps([[maybe_unused]] const Problem& problem) {
  if constexpr (Form::role == Role::decode) {
    return decode_slots<Form>(problem).team_rows() / Form::warp_rows;
  } else {
    return Form::warps;
  }
}

/// Lists the parts of a score that take one of the `rows` of distance_rows.hpp.
template <Input Which, class T>
void list_distance_rows(const Variable<Which, T>&, int&, Explanation&) {}

template <class T, class Op, class... Children>
void list_distance_rows(const Node<T, Op, Children...>& tree, int& rows, Explanation& explanation) {
  if constexpr (is_worth_a_row<Node<T, Op, Children...>>) {
    if (rows-- > 0) explanation.hoisted.push_back({text_of(tree).words, Dependence::distance});
  } else {
    (list_distance_rows(child<Children::index>(tree), rows, explanation), ...);
  }
}

/// Calls `use` with the form that `run` would launch, if its kernel has one.
template <class Traits, int HeadDimLimit, class Space, class Use>
void with_any_form([[maybe_unused]] const Problem& problem, [[maybe_unused]] const Use& use) {
  if constexpr (!Traits::elementwise) {
    if (needs_prefill_kernel(problem))
      return with_form<HardwareOf<Space>, Traits, Role::prefill, HeadDimLimit>(problem, use);
    with_form<HardwareOf<Space>, Traits, Role::decode, HeadDimLimit>(problem, use);
  }
}

template <class Traits, int HeadDimLimit, class Space>
Tiling tiling_of(const BackEnd<Space>&, const Problem& problem) {
  Tiling tiling{1, max<std::int64_t>(problem.keys(), 1), false};
  with_any_form<Traits, HeadDimLimit, Space>(problem, [&]<class Form>(std::type_identity<Form>) {
    tiling = {launched_warps<Form>(problem) * Form::warp_rows, Form::tile_keys};
  });
  return tiling;
}

template <class Traits, int HeadDimLimit, class Space, class Fused>
void explain_kernel(const BackEnd<Space>&, const Fused& fused, Explanation& explanation) {
  with_any_form<Traits, HeadDimLimit, Space>(
      explanation.problem, [&]<class Form>(std::type_identity<Form> form) {
        explanation.gpu = {chunk_bytes, matrix_instruction(form), Form::width,
                       launched_warps<Form>(explanation.problem) * Form::slices, hardware_lanes<Form>};
        int rows = ScratchLayout<Form>::distance_rows;
        list_distance_rows(fused.score, rows, explanation);
      });
}

}  // namespace heed::detail::gpu
