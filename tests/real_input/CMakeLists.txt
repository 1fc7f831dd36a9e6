add_executable(heed_real_input attend_test.cpp layers_test.cpp npy_test.cpp)
heed_compile_as_unit(heed_real_input -O0)
heed_reuse_precompiled(heed_real_input)
target_include_directories(heed_real_input PRIVATE "${PROJECT_SOURCE_DIR}/examples")
target_compile_definitions(
  heed_real_input PRIVATE HEED_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data"
                          HEED_TEST_ATTEND="$<TARGET_FILE:heed_example_attend>")
target_link_libraries(heed_real_input PRIVATE heed_test_support)
add_dependencies(heed_real_input heed_example_attend)
add_test(NAME real_input COMMAND heed_real_input)
