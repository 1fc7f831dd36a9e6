heed_require(GTest GTest::gtest)

option(HEED_TESTS_SLOW "Build the tests that have the label slow too" ON)
option(HEED_TESTS_UNITY "Compile the files of a test program as one unit" ON)

# Compiles the files of `target` as one unit, with the options that follow. Each unit spends some
# five seconds on headers and on the templates that every pipeline needs. Code that holds little
# arithmetic takes -O0: it compiles sooner, and shows that a user's debug build works.
function(heed_compile_as_unit target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${HEED_TESTS_UNITY}
                                             UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${target} PRIVATE ${ARGN})
endfunction()

# Defines heed_test_support: Heed, GoogleTest, this folder on the include path, and main().
add_subdirectory(support)

add_subdirectory(structure)
add_subdirectory(dsl)
add_subdirectory(core)
add_subdirectory(tiles)
# The emulator checks every access itself, and switches stacks in a way that sanitisers cannot follow.
if(NOT Kokkos_ENABLE_CUDA AND NOT Kokkos_ENABLE_HIP AND NOT HEED_TESTS_SANITIZED)
  add_subdirectory(emulator)
endif()
add_subdirectory(backend)
add_subdirectory(backward)
add_subdirectory(every_kernel)
if(NOT HEED_TESTS_SANITIZED)
  add_subdirectory(device)
  add_subdirectory(benchmark)
endif()
add_subdirectory(inspect)
add_subdirectory(real_input)
if(TARGET heed::mpi AND NOT HEED_TESTS_SANITIZED)
  add_subdirectory(mpi)
endif()

# These read a host compiler's messages and flags, or pass host memory.
if(NOT Kokkos_ENABLE_CUDA AND NOT Kokkos_ENABLE_HIP)
  add_subdirectory(hazards) # early, so that no long unit is the last to start
  if(TARGET heed::kernel_runtime)
    add_subdirectory(kernel)
  endif()
  add_subdirectory(compile_fail)
  if(HEED_INSTALL AND PROJECT_IS_TOP_LEVEL)
    add_subdirectory(packaging)
  endif()
endif()
