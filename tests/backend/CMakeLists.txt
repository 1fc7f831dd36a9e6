# One program, so that each pipeline is compiled once for all the laws.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(tests ${sources})
list(FILTER tests INCLUDE REGEX "_test\\.cpp$")
list(REMOVE_ITEM sources ${tests} "${CMAKE_CURRENT_SOURCE_DIR}/gpu_subjects.cpp")

# The laws' pipelines are optimised, in files of their own. The tests themselves hold little
# arithmetic: unoptimised, they compile sooner, and show that a user's debug build works. They share
# most of their templates, so they are compiled a few to a unit, in which one file's placeholders
# would seem shadowed in the next.
add_library(heed_backend_cases OBJECT ${tests})
target_compile_options(heed_backend_cases PRIVATE -O0 -Wno-shadow)
set_target_properties(heed_backend_cases PROPERTIES UNITY_BUILD ${HEED_TESTS_UNITY}
                                                    UNITY_BUILD_BATCH_SIZE 4)
set_source_files_properties(namespaces_test.cpp caches_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(caches_test.cpp PROPERTIES COMPILE_OPTIONS $<$<TARGET_EXISTS:heed_test_emulator>:-O1>)
set_source_files_properties(light_optimisation_test.cpp PROPERTIES COMPILE_OPTIONS -O1)
target_link_libraries(heed_backend_cases PUBLIC heed_test_support hwy::hwy
                      $<TARGET_NAME_IF_EXISTS:heed_test_emulator>)

add_executable(heed_backend_test ${sources})
target_compile_definitions(heed_backend_test
                           PRIVATE $<$<BOOL:${HEED_TESTS_SANITIZED}>:HEED_TEST_SANITIZED>)
target_link_libraries(heed_backend_test PRIVATE heed_backend_cases)

if(Kokkos_ENABLE_CUDA OR Kokkos_ENABLE_HIP)
  foreach(part RANGE 15)
    add_library(heed_gpu_subjects_${part} OBJECT gpu_subjects.cpp)
    target_compile_definitions(heed_gpu_subjects_${part} PRIVATE HEED_TEST_PART=${part}
                                                                 HEED_TEST_PARTS=16)
    target_link_libraries(heed_gpu_subjects_${part} PRIVATE heed_test_support)
    target_link_libraries(heed_backend_test PRIVATE heed_gpu_subjects_${part})
  endforeach()
endif()

set_source_files_properties(emulated_subjects.cpp PROPERTIES COMPILE_OPTIONS -O1)

# Three threads on fewer cores must not spin.
set(environment OMP_WAIT_POLICY=passive)
# Sanitised, two shards of five run: some of the laws for each pipeline.
set(shards 2)
if(HEED_TESTS_SANITIZED)
  set(shards 5)
endif()
foreach(shard 0 1)
  add_test(NAME backend.${shard} COMMAND heed_backend_test --gtest_brief=1)
  set_tests_properties(
    backend.${shard} PROPERTIES ENVIRONMENT
    "${environment};GTEST_TOTAL_SHARDS=${shards};GTEST_SHARD_INDEX=${shard}")
endforeach()
