# The tests of heed::benchmark cover what it does under the sanitisers.
if(NOT TARGET heed::benchmark OR HEED_TESTS_SANITIZED)
  return()
endif()

add_executable(heed_example_sweep sweep.cpp)
target_link_libraries(heed_example_sweep PRIVATE heed::benchmark)
set_target_properties(heed_example_sweep PROPERTIES OUTPUT_NAME sweep)
heed_reuse_precompiled(heed_example_sweep)
add_test(NAME examples.sweep
         COMMAND heed_example_sweep --batch=1 --length=100 --benchmark_min_time=0.001)
