add_library(heed_test_trials STATIC accuracy.cpp trial.cpp)
target_link_libraries(heed_test_trials PUBLIC heed_test_support)

# These know nothing of Heed or of a memory space, so tests/device links them too.
set(laws decode_laws_test.cpp extremes_test.cpp laws_test.cpp)
add_library(heed_laws OBJECT ${laws})
target_compile_options(heed_laws PRIVATE -O0)
set_target_properties(heed_laws PROPERTIES UNITY_BUILD ${HEED_TESTS_UNITY})
target_link_libraries(heed_laws PUBLIC heed_test_trials)

# One program, so that each pipeline is compiled once for all the laws.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp)
list(REMOVE_ITEM sources accuracy.cpp trial.cpp ${laws})
set(tests ${sources})
list(FILTER tests INCLUDE REGEX "_test\\.cpp$")
list(REMOVE_ITEM sources ${tests})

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
target_link_libraries(heed_backend_cases PUBLIC heed_test_trials hwy::hwy
                      $<TARGET_NAME_IF_EXISTS:heed_test_emulator>)

add_executable(heed_backend_test ${sources})
target_compile_definitions(heed_backend_test
                           PRIVATE $<$<BOOL:${HEED_TESTS_SANITIZED}>:HEED_TEST_SANITIZED>)
target_link_libraries(heed_backend_test PRIVATE heed_backend_cases heed_laws)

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
