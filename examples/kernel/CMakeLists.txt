heed_add_kernel(windowed SOURCE alibi.cpp TYPES float HEAD_DIMS 64 128)

# The program passes host memory.
if(NOT Kokkos_ENABLE_CUDA AND NOT Kokkos_ENABLE_HIP)
  add_executable(heed_example_from_c main.c)
  target_link_libraries(heed_example_from_c PRIVATE windowed m)
  set_target_properties(heed_example_from_c PROPERTIES OUTPUT_NAME from_c C_STANDARD 99)
  if(HEED_TESTS_SANITIZED)
    set_target_properties(heed_example_from_c PROPERTIES LINKER_LANGUAGE CXX)
  endif()
  add_test(NAME examples.from_c COMMAND heed_example_from_c)
endif()
