# Each type, and on a GPU each width, compiles all the combinations again.
if(Kokkos_ENABLE_CUDA OR Kokkos_ENABLE_HIP)
  set(usual_types float16)
elseif(CMAKE_BUILD_TYPE STREQUAL "Checked")
  set(usual_types float)
else()
  set(usual_types "float,float16,bfloat16")
endif()
set(HEED_BENCH_TYPES "${usual_types}" CACHE STRING "The types of heed-bench's sweep, with commas")
set(HEED_BENCH_WIDTHS 64 CACHE STRING "The head widths of heed-bench's sweep on a GPU, with commas")
configure_file(compiled.hpp.in compiled.hpp @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(heed-bench ${sources})
target_include_directories(heed-bench PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(heed-bench PRIVATE heed::benchmark)
set_target_properties(heed-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bench")

if(CMAKE_BUILD_TYPE STREQUAL "Checked")
  # The tests' builds only check that it works, and one unit compiles the shared pipelines once.
  target_compile_options(heed-bench PRIVATE -O0)
  set_target_properties(heed-bench PROPERTIES UNITY_BUILD ON)
else()
  # The figures are those of a consumer who builds at plain -O2.
  target_compile_options(heed-bench PRIVATE -O2)
endif()
