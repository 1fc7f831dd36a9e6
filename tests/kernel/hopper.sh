#!/usr/bin/env bash
# Tests what HEED_CUDA_SM90A makes of the options that each kind of Kokkos exports.

source "$(dirname "${BASH_SOURCE[0]}")/../scripts/harness.sh"

# It is included twice, as by two calls of find_package(heed).
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.25)
project(hopper NONE)
add_library(Kokkos::kokkoscore INTERFACE IMPORTED)
target_compile_options(Kokkos::kokkoscore INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${OPTIONS}>")
include("${MODULE}")
include("${MODULE}")
get_target_property(options Kokkos::kokkoscore INTERFACE_COMPILE_OPTIONS)
get_target_property(definitions Kokkos::kokkoscore INTERFACE_COMPILE_DEFINITIONS)
file(WRITE found.txt "${options} ${definitions}")
END

# with_options OPTIONS: prints the target's options and definitions afterwards.
with_options() {
  cmake -S . -B build -G Ninja -DHEED_CUDA_SM90A=ON -DOPTIONS="$1" \
    -DMODULE="$root/cmake/HeedHopper.cmake" >/dev/null && cat found.txt
}

# refused TEXT OPTIONS
refused() {
  expect "$1" 1 "" with_options "$2"
  tr -s '\n ' ' ' <stderr.txt >joined.txt
  mv joined.txt stderr.txt
  expect_message "$1"
}

language='$<$<COMPILE_LANGUAGE:CXX>'
sm_90a=-gencode=arch=compute_90a,code=sm_90a
expect "nvcc" 0 "$language:-extended-lambda;$sm_90a> HEED_CUDA_SM90A" \
  with_options "-extended-lambda;-arch=sm_90"
expect "nvcc, with relocatable code turned off" 0 "$language:$sm_90a;-rdc=false> HEED_CUDA_SM90A" \
  with_options "-arch=sm_90;-rdc=false"
refused "is compiled by Clang" "-x;cuda;--cuda-gpu-arch=sm_90"
refused "has relocatable device code" "--relocatable-device-code=true;-arch=sm_90"
refused "does not pass -arch=sm_90" "-arch=sm_80"
refused "does not pass -arch=sm_90" "-fopenmp"
