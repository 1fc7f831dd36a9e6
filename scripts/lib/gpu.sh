# Compiling for a GPU on a machine that has none. Call use_headers first.
# shellcheck shell=bash

source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

nvcc() { "$(type -P nvcc || echo "$deps/cuda/bin/nvcc")" "$@"; }
nvdisasm() { "$(type -P nvdisasm || echo "$deps/nvdisasm/bin/nvdisasm")" "$@"; }

# compile_cuda ARCHITECTURE NVCC_ARGUMENT...: nvcc with Kokkos's CUDA back end on.
#
# Warnings must be errors: where device code calls a constexpr host function, nvcc only warns, and
# deletes the computation. --expt-relaxed-constexpr would hide such calls, so it is left out.
compile_cuda() {
  local architecture=$1
  shift
  local target=(-arch="$architecture")
  [[ $architecture != sm_90a ]] || target=("-gencode=arch=compute_90a,code=sm_90a" -DHEED_CUDA_SM90A)
  nvcc -std=c++20 -O3 -x cu "${target[@]}" --extended-lambda -Werror all-warnings \
    "-DHEED_TARGET_$architecture" -isystem "$root/scripts/lib/kokkos-gpu" "${includes[@]}" "$@"
}

# compile_hip ARCHITECTURE CLANG_ARGUMENT...: Clang with Kokkos's HIP back end on.
compile_hip() {
  local architecture=$1
  shift
  clang++-19 -std=c++20 -O3 -x hip --offload-arch="$architecture" --rocm-path="$deps/hip" \
    -Werror -Wno-unused-command-line-argument \
    "-DHEED_TARGET_$architecture" -isystem "$root/scripts/lib/kokkos-gpu" "${includes[@]}" "$@"
}

# Adds CuTe's headers to `includes`, with those of the CUDA that nvcc uses.
use_cute() {
  local cuda
  cuda=$(nvcc --dryrun -E -x cu /dev/null 2>&1 | sed -n 's/^#\$ INCLUDES="-I\([^"]*\)".*/\1/p')
  includes+=(-isystem "$deps/cute" -isystem "$cuda" -isystem "$cuda/cccl")
}
