# What scripts/gpu-check runs on a card, in the parts of ../device_parts.toml. Operands lie in the
# device's own memory, and no file is read. Without a GPU, the CPU stands for the card.
add_library(heed_device_settings INTERFACE)
target_compile_definitions(heed_device_settings INTERFACE HEED_TEST_DEVICE_MEMORY)
target_link_libraries(heed_device_settings INTERFACE heed_test_trials)

add_executable(heed_device_test caches_test.cpp full_device_test.cpp graphs_test.cpp)
target_link_libraries(heed_device_test PRIVATE heed_device_settings heed_laws
                                               heed_every_kernel_cases)
add_custom_target(heed_device_tests DEPENDS heed_device_test)

# Compiles a source once more, with some definitions.
function(heed_add_device_objects name source)
  add_library(${name} OBJECT ${source})
  target_compile_definitions(${name} PRIVATE ${ARGN})
  target_link_libraries(${name} PRIVATE heed_device_settings)
  target_link_libraries(heed_device_test PRIVATE ${name})
endfunction()

if(Kokkos_ENABLE_CUDA OR Kokkos_ENABLE_HIP)
  foreach(part RANGE 11)
    heed_add_device_objects(heed_card_subjects_${part} card_subjects.cpp HEED_TEST_PART=${part}
                            HEED_TEST_PARTS=12)
  endforeach()
  foreach(element float float16 bfloat16)
    heed_add_device_objects(heed_card_stack_${element} card_stack.cpp HEED_TEST_ELEMENT=${element})
  endforeach()
else()
  target_sources(heed_device_test PRIVATE host_subjects.cpp)
  target_link_libraries(heed_device_test PRIVATE heed_cpu_stack)
  heed_compile_as_unit(heed_device_test -O0 -Wno-shadow)
  heed_reuse_precompiled(heed_device_test)
  # Other programs run the rest on the CPU.
  set(selection --gtest_filter=Graphs.*:All/FullDevice.*)
endif()

add_test(NAME device COMMAND heed_device_test --gtest_brief=1 ${selection})
set_tests_properties(device PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
