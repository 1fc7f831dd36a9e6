# The cases know nothing of Heed or of a memory space, so tests/device links them too.
add_library(heed_every_kernel_cases OBJECT gradients_test.cpp known_cases_test.cpp subjects.cpp)
target_compile_options(heed_every_kernel_cases PRIVATE -O0)
set_target_properties(heed_every_kernel_cases PROPERTIES UNITY_BUILD ${HEED_TESTS_UNITY})
target_link_libraries(heed_every_kernel_cases PUBLIC heed_test_trials)

add_library(heed_cpu_stack OBJECT cpu_stack.cpp)
target_compile_options(heed_cpu_stack PRIVATE -O0)
target_link_libraries(heed_cpu_stack PUBLIC heed_test_trials)

add_executable(heed_every_kernel_test)
target_link_libraries(heed_every_kernel_test PRIVATE heed_every_kernel_cases heed_cpu_stack)
if(TARGET heed_test_emulator)
  target_sources(heed_every_kernel_test PRIVATE emulated_stacks.cpp)
  target_compile_options(heed_every_kernel_test PRIVATE -O1)
  target_link_libraries(heed_every_kernel_test PRIVATE heed_test_emulator)
endif()

add_test(NAME every_kernel COMMAND heed_every_kernel_test --gtest_brief=1)
set_tests_properties(every_kernel PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
