# The cases know nothing of Heed or of a memory space, so tests/device links them too.
add_library(heed_every_kernel_cases OBJECT gradients_test.cpp known_cases_test.cpp subjects.cpp)
heed_compile_as_unit(heed_every_kernel_cases -O0)
target_link_libraries(heed_every_kernel_cases PUBLIC heed_test_trials)

add_library(heed_cpu_stack OBJECT cpu_stack.cpp)
target_compile_options(heed_cpu_stack PRIVATE -O0)
heed_reuse_precompiled(heed_cpu_stack)
target_link_libraries(heed_cpu_stack PUBLIC heed_test_trials)

add_executable(heed_every_kernel_test)
target_link_libraries(heed_every_kernel_test PRIVATE heed_every_kernel_cases heed_cpu_stack)
add_test(NAME every_kernel COMMAND heed_every_kernel_test --gtest_brief=1)
set_tests_properties(every_kernel PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

if(HEED_TESTS_SLOW AND TARGET heed_test_emulator)
  add_library(heed_emulated_stacks OBJECT emulated/stacks.cpp)
  target_compile_options(heed_emulated_stacks PRIVATE -Og)
  target_link_libraries(heed_emulated_stacks PUBLIC heed_test_trials heed_test_emulator)

  add_executable(heed_every_emulated_kernel_test)
  target_link_libraries(heed_every_emulated_kernel_test PRIVATE heed_emulated_stacks
                                                                heed_every_kernel_cases)
  add_test(NAME every_kernel.emulated COMMAND heed_every_emulated_kernel_test --gtest_brief=1)
  set_tests_properties(every_kernel.emulated PROPERTIES LABELS slow ENVIRONMENT
                                                                    OMP_WAIT_POLICY=passive)
endif()
