file(GLOB sources CONFIGURE_DEPENDS *.cpp)

add_executable(heed_hazards_test ${sources})
heed_compile_as_unit(heed_hazards_test -O0 -Wno-shadow)
heed_reuse_precompiled(heed_hazards_test)
target_link_libraries(heed_hazards_test PRIVATE heed_test_support
                                                $<TARGET_NAME_IF_EXISTS:heed_test_emulator>)

add_test(NAME hazards COMMAND heed_hazards_test --gtest_brief=1)
# OpenMP then grants fewer threads than Kokkos asks for.
add_test(NAME hazards.thread_limit COMMAND heed_hazards_test --gtest_brief=1 --gtest_filter=Threads.*)
set_tests_properties(hazards PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
set_tests_properties(hazards.thread_limit PROPERTIES ENVIRONMENT
                                                     "OMP_WAIT_POLICY=passive;OMP_THREAD_LIMIT=1")
