#pragma once

// What the GPU back end makes of a call, from the constants of the Form that it would launch.

#include <cstdint>
#include <type_traits>

#include "heed/gpu/launch.hpp"
#include "heed/inspect/account.hpp"

namespace heed::detail::gpu {

template <class Machine, class T, int Width>
const char* matrix_instruction(std::type_identity<PortableForm<Machine, T, Width>>) {
  return nullptr;
}
template <class Machine, class T, int Width>
const char* matrix_instruction(std::type_identity<NvidiaForm<Machine, T, Width>>) {
  return "mma.sync";
}
template <class Machine, class T, int Width>
const char* matrix_instruction(std::type_identity<AmdForm<Machine, T, Width>>) {
  return "MFMA";
}

template <class Kind, int NamedWidth, class Space>
Tiling tiling_of(const BackEnd<Space>&, const Problem& problem) {
  Tiling tiling{1, greater<std::int64_t>(problem.keys(), 1), false};
  if constexpr (!Kind::elementwise) {
    with_form<HardwareOf<Space>, typename Kind::Element, NamedWidth>(
        problem, [&]<class Form>(std::type_identity<Form>) {
          tiling = {Form::warps * Form::warp_rows, Form::tile_keys};
        });
  }
  return tiling;
}

template <class Kind, int NamedWidth, class Space, class Fused>
void account_for_kernel(const BackEnd<Space>&, const Fused&, [[maybe_unused]] Account& account) {
  if constexpr (!Kind::elementwise && Kind::stop != Stop::operand) {
    with_form<HardwareOf<Space>, typename Kind::Element, NamedWidth>(
        account.problem, [&]<class Form>(std::type_identity<Form> form) {
          account.gpu = {chunk_bytes, matrix_instruction(form), Form::width, Form::warps,
                         Form::lanes};
        });
  }
}

}  // namespace heed::detail::gpu
