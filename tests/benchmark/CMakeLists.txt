if(NOT TARGET heed::benchmark)
  return()
endif()

add_executable(heed_benchmark_tests options_test.cpp sweep_test.cpp unfused_test.cpp)
heed_compile_as_unit(heed_benchmark_tests -O0)
heed_reuse_precompiled(heed_benchmark_tests)
target_link_libraries(heed_benchmark_tests PRIVATE heed_test_support heed::benchmark)
add_test(NAME benchmark COMMAND heed_benchmark_tests)

# As the tests of ../compile_fail, with their flags and this library's headers.
if(NOT Kokkos_ENABLE_CUDA AND NOT Kokkos_ENABLE_HIP)
  set(mistakes "${PROJECT_SOURCE_DIR}/tests/compile_fail")
  add_test(
    NAME compile_fail.benchmark
    COMMAND
      "${CMAKE_COMMAND}" -E env
      "CPATH=$<JOIN:$<TARGET_PROPERTY:heed_benchmark,INTERFACE_INCLUDE_DIRECTORIES>,:>"
      "${CMAKE_COMMAND}" "-DCOMPILER=${CMAKE_CXX_COMPILER}" "-DCOMPILER_ID=${CMAKE_CXX_COMPILER_ID}"
      "-DFLAGS_FILE=${PROJECT_BINARY_DIR}/tests/compile_fail/flags-$<CONFIG>"
      "-DSOURCE=${mistakes}/benchmark/sweeps.cpp" -P "${mistakes}/expect_errors.cmake")
endif()
