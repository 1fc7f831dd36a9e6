add_executable(heed_core_test overlap_test.cpp)
target_link_libraries(heed_core_test PRIVATE heed_test_support)
add_test(NAME core COMMAND heed_core_test)
