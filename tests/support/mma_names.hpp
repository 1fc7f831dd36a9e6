#pragma once

// What launches.hpp calls the MMA traits of the GPU kernel.

#include <heed/heed.hpp>

#include "support/launches.hpp"

namespace heed::test {

template <class Mma>
inline constexpr const char* mma_name = !Mma::on_matrix_cores                    ? "portable"
                                        : !detail::gpu::rounds_weights<Mma>      ? "tf32"
                                        : requires { Mma::producer_registers; }  ? "hopper"
                                        : detail::gpu::hardware_lanes<Mma> == 32 ? "nvidia"
                                                                                 : "amd";

template <class Gpu, class T>
using PrefillMmaOf =
    detail::gpu::MmaOf<Gpu, detail::KernelTraits<T, T, false, detail::Stop::output>, 64,
                       detail::gpu::Role::prefill>;

/// A GPU goes by the name of its MMA traits for prefill: in float if that is on matrix cores, and
/// otherwise in 16 bits.
template <class Gpu>
inline constexpr const char* gpu_name =
    PrefillMmaOf<Gpu, float>::on_matrix_cores ? mma_name<PrefillMmaOf<Gpu, float>>
                                              : mma_name<PrefillMmaOf<Gpu, float16>>;

template <class Body>
inline constexpr bool is_redo = false;
template <class... Arguments>
inline constexpr bool is_redo<detail::gpu::RedoKernel<Arguments...>> = true;

template <class Body, class Mma = typename Body::mma_type>
Launch launch_of() {
  using detail::gpu::Role;
  constexpr Kernel kernel = is_redo<Body>                    ? Kernel::redo
                            : Mma::role == Role::prefill     ? Kernel::prefill
                            : Mma::role == Role::backward    ? Kernel::backward
                            : detail::gpu::is_gathering<Mma> ? Kernel::gather
                                                             : Kernel::decode;
  return {kernel, mma_name<Mma>, Mma::head_dim};
}

}  // namespace heed::test
