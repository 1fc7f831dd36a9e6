# The CPU's kernels, with their arithmetic compiled once for each Highway target. They need no
# Kokkos, so they can be cross-compiled and tested alone, and never go through a GPU compiler.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)

add_library(heed_cpu OBJECT ${sources})
target_compile_features(heed_cpu PUBLIC cxx_std_20)
target_include_directories(heed_cpu PUBLIC .. include ../core/include ../../dsl/include)
target_link_libraries(heed_cpu PUBLIC hwy::hwy)
set_target_properties(heed_cpu PROPERTIES POSITION_INDEPENDENT_CODE ON)

# Every build type, or none, gets the code that was tuned and measured.
target_compile_options(heed_cpu PRIVATE -O2)

# On Arm its assembler directive must not reach other files' code.
set_source_files_properties(src/simd/native_dot_product.cpp PROPERTIES COMPILE_OPTIONS -fno-lto)

# With a sanitizer's checks in every copy of the unrolled loops, Clang would take minutes.
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang"
   AND "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}}" MATCHES "-fsanitize=")
  target_compile_options(heed_cpu PRIVATE "SHELL:-mllvm -unroll-count=1"
                                          "SHELL:-mllvm -unroll-threshold=1000000")
endif()
