# One unit, unoptimised, as the tests share their pipelines and hold little arithmetic.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)

add_executable(heed_inspect_test ${sources})
target_compile_options(heed_inspect_test PRIVATE -O0 -Wno-shadow)
set_target_properties(heed_inspect_test PROPERTIES UNITY_BUILD ${HEED_TESTS_UNITY})
target_link_libraries(heed_inspect_test PRIVATE heed_test_support)

add_test(NAME inspect COMMAND heed_inspect_test --gtest_brief=1)
set_tests_properties(inspect PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
