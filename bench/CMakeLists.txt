# heed::benchmark exists wherever Google Benchmark does. Only heed-bench insists on it.
if(HEED_BUILD_BENCHMARKS)
  heed_require(benchmark benchmark::benchmark)
elseif(NOT TARGET benchmark::benchmark)
  find_package(benchmark ${HEED_MINIMUM_benchmark} CONFIG QUIET)
endif()
if(NOT TARGET benchmark::benchmark)
  message(STATUS "Google Benchmark was not found, so there is no heed::benchmark")
  return()
endif()

# Highway's loops do not link Kokkos, and so never go through a GPU compiler.
add_library(heed_benchmark_loops OBJECT EXCLUDE_FROM_ALL src/loops.cpp)
target_compile_features(heed_benchmark_loops PRIVATE cxx_std_20)
target_compile_options(heed_benchmark_loops PRIVATE -O2)
target_include_directories(heed_benchmark_loops PRIVATE src)
target_link_libraries(heed_benchmark_loops PRIVATE benchmark::benchmark hwy::hwy)
set_target_properties(heed_benchmark_loops PROPERTIES POSITION_INDEPENDENT_CODE ON)

file(GLOB_RECURSE headers CONFIGURE_DEPENDS include/*.hpp)
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/loops\\.cpp$")

add_library(heed_benchmark ${sources} $<TARGET_OBJECTS:heed_benchmark_loops>)
add_library(heed::benchmark ALIAS heed_benchmark)
target_sources(heed_benchmark PUBLIC FILE_SET HEADERS BASE_DIRS include FILES ${headers})
target_link_libraries(heed_benchmark PUBLIC heed::heed benchmark::benchmark PRIVATE hwy::hwy)
set_target_properties(
  heed_benchmark
  PROPERTIES EXPORT_NAME benchmark
             POSITION_INDEPENDENT_CODE ON
             UNITY_BUILD ON
             VERSION ${PROJECT_VERSION}
             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
# Optimising a sanitiser's checks takes far longer than the tests run.
if(HEED_TESTS_SANITIZED)
  target_compile_options(heed_benchmark PRIVATE -O0)
endif()

heed_install_component(benchmark heedBenchmark)

if(HEED_BUILD_BENCHMARKS)
  add_subdirectory(program)

  # A model of the CPU's schedule on many threads. It needs only the kernels' plans.
  add_executable(heed-schedule EXCLUDE_FROM_ALL schedule/main.cpp)
  target_link_libraries(heed-schedule PRIVATE heed_cpu)
endif()
