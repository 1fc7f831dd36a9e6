#!/usr/bin/env bash
# Configures Heed as a subproject with the newest CMake and Clang, and with no optional dependency.

source "$(dirname "${BASH_SOURCE[0]}")/harness.sh"

prefix=$("$root/scripts/setup" --prefix clang cmake)

cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.25)
project(parent LANGUAGES CXX)
add_subdirectory("${HEED}" heed)
if(TARGET heed::kernel_runtime)
  heed_add_kernel(windowed SOURCE "${HEED}/examples/kernel/alibi.cpp")
endif()
END

# plan OPTION...: configures the parent, and lists every command of its build in commands.txt.
plan() {
  rm -rf build
  quietly "$deps/cmake/bin/cmake" -S . -B build -G Ninja -DHEED="$root" -DCMAKE_PREFIX_PATH="$prefix" \
    -DCMAKE_CXX_COMPILER=clang++-19 --toolchain "$root/tests/scripts/nothing_optional.cmake" "$@"
  ninja -C build -t commands all >commands.txt
}

plan
expect "a kernel" 0 "" grep -q 'windowed\.cpp' commands.txt
expect "no scan for modules" 1 "" grep -i -e scan-deps -e scan_deps -e '\.modmap' commands.txt
expect "no MPI or benchmarks" 1 "" grep -e heed_mpi -e heed_benchmark build/build.ninja

plan -DCMAKE_DISABLE_FIND_PACKAGE_dlpack=ON
expect "the library without DLPack" 0 "" grep -q 'libheed\.a' commands.txt
expect "no C interface without DLPack" 1 "" grep 'libheed_kernel' build/build.ninja
