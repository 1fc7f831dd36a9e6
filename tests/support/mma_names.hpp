#pragma once

// What launches.hpp calls the MMA traits of the GPU kernel.

#include <heed/heed.hpp>

#include "support/launches.hpp"

namespace heed::test {

template <class Mma>
inline constexpr const char* mma_name = Mma::has_producer                        ? "hopper"
                                        : !Mma::on_matrix_cores                  ? "portable"
                                        : detail::gpu::hardware_lanes<Mma> == 32 ? "nvidia"
                                                                                 : "amd";

/// A GPU goes by the name of its MMA traits for prefill in 16 bits.
template <class Gpu>
inline constexpr const char* gpu_name = mma_name<
    typename Gpu::template Mma<detail::KernelTraits<float16, float16, false, detail::Stop::output>,
                               64, detail::gpu::Role::prefill>>;

template <class Mma>
Launch launch_of() {
  using detail::gpu::Role;
  constexpr Kernel kernel = Mma::role == Role::prefill  ? Kernel::prefill
                            : Mma::role == Role::decode ? Kernel::decode
                                                        : Kernel::backward;
  return {kernel, mma_name<Mma>, Mma::head_dim};
}

}  // namespace heed::test
