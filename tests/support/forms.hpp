#pragma once

// What launches.hpp calls the forms of the GPU kernel.

#include <heed/heed.hpp>

#include "support/launches.hpp"

namespace heed::test {

template <class Form>
inline constexpr const char* form_name = Form::has_supplier                        ? "hopper"
                                         : !Form::on_matrix_cores                  ? "portable"
                                         : detail::gpu::hardware_lanes<Form> == 32 ? "nvidia"
                                                                                   : "amd";

/// A GPU goes by the name of its form for prefill in 16 bits.
template <class Gpu>
inline constexpr const char* gpu_name = form_name<
    typename Gpu::template Form<detail::KernelTraits<float16, float16, false, detail::Stop::output>,
                                64, detail::gpu::Role::prefill>>;

template <class Form>
Launch launch_of() {
  using detail::gpu::Role;
  constexpr Kernel kernel = Form::role == Role::prefill  ? Kernel::prefill
                            : Form::role == Role::decode ? Kernel::decode
                                                         : Kernel::backward;
  return {kernel, form_name<Form>, Form::width};
}

}  // namespace heed::test
