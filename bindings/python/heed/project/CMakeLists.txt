# The project behind heed.build: one kernel, against the checkout HEED_CHECKOUT or an installed Heed.
cmake_minimum_required(VERSION 3.25...4.1)
project(heed_build LANGUAGES CXX)

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
add_compile_options(-O2)

# Kokkos sends files to nvcc through a launcher of its own, which a second one would defeat.
find_package(Kokkos CONFIG QUIET)
find_program(HEED_CCACHE ccache)
if(HEED_CCACHE AND NOT Kokkos_ENABLE_CUDA)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${HEED_CCACHE}")
endif()

if(HEED_CHECKOUT)
  add_subdirectory("${HEED_CHECKOUT}" heed)
else()
  find_package(heed 0.1 CONFIG QUIET)
  if(NOT heed_FOUND)
    message(FATAL_ERROR "heed.build needs Heed's C++ library. Install this package from a checkout, "
                        "or set heed_ROOT to an installed Heed 0.1. ${heed_NOT_FOUND_MESSAGE}")
  endif()
endif()

heed_add_kernel(variant ${KERNEL_ARGUMENTS})
target_compile_definitions(variant PRIVATE NDEBUG)
