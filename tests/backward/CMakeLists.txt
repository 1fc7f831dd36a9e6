file(GLOB sources CONFIGURE_DEPENDS *.cpp)

# These run only on the host, and nvcc takes too long to spell the types of their expressions.
if(Kokkos_ENABLE_CUDA)
  list(FILTER sources EXCLUDE REGEX "/rules_test\\.cpp$")
endif()

add_executable(heed_backward_test ${sources})
heed_compile_as_unit(heed_backward_test -O0)
heed_reuse_precompiled(heed_backward_test)
target_include_directories(heed_backward_test PRIVATE "${PROJECT_SOURCE_DIR}/examples")
target_compile_definitions(heed_backward_test
                           PRIVATE HEED_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/../real_input/data")
target_link_libraries(heed_backward_test PRIVATE heed_test_support
                                                 $<TARGET_NAME_IF_EXISTS:heed_test_emulator>)

if(HEED_TESTS_SANITIZED)
  heed_add_shards(backward heed_backward_test 3)
  set_property(TEST backward.0 backward.1 APPEND PROPERTY ENVIRONMENT
               "LSAN_OPTIONS=suppressions='${CMAKE_CURRENT_SOURCE_DIR}/many_threads.supp'")
else()
  heed_add_shards(backward heed_backward_test 2)
endif()

if(HEED_TESTS_SLOW AND TARGET heed_test_emulator)
  add_executable(heed_emulated_backward_test emulated/batch_test.cpp emulated/hopper_test.cpp
                                             emulated/stages_test.cpp model.cpp)
  heed_compile_as_unit(heed_emulated_backward_test -O0)
  heed_reuse_precompiled(heed_emulated_backward_test)
  target_link_libraries(heed_emulated_backward_test PRIVATE heed_test_emulator)
  add_test(NAME backward.emulated COMMAND heed_emulated_backward_test --gtest_brief=1)
  set_tests_properties(backward.emulated PROPERTIES LABELS slow ENVIRONMENT OMP_WAIT_POLICY=passive)
endif()
