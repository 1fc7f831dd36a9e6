file(GLOB sources CONFIGURE_DEPENDS *.cpp)

add_executable(heed_inspect_test ${sources})
heed_compile_as_unit(heed_inspect_test -O0 -Wno-shadow)
heed_reuse_precompiled(heed_inspect_test)
target_link_libraries(heed_inspect_test PRIVATE heed_test_support)

add_test(NAME inspect COMMAND heed_inspect_test --gtest_brief=1)
set_tests_properties(inspect PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
