add_library(heed_test_trials STATIC accuracy.cpp trial.cpp)
heed_compile_as_unit(heed_test_trials)
target_link_libraries(heed_test_trials PUBLIC heed_test_support)

# The laws know nothing of Heed or of a memory space. A program runs them on the subjects that it
# links, so each pipeline is compiled once for all of them.
set(laws decode_laws_test.cpp extremes_test.cpp laws_test.cpp)
add_library(heed_laws OBJECT ${laws})
heed_compile_as_unit(heed_laws -O0)
target_link_libraries(heed_laws PUBLIC heed_test_trials)

add_library(heed_host_subjects OBJECT cpu_forms.cpp cpu_variants.cpp reference_subjects.cpp)
heed_compile_as_unit(heed_host_subjects)
target_compile_definitions(heed_host_subjects
                           PRIVATE $<$<BOOL:${HEED_TESTS_SANITIZED}>:HEED_TEST_SANITIZED>)
target_link_libraries(heed_host_subjects PUBLIC heed_test_trials heed_test_dot_product)

# The linker keeps the first copy of an inline function, and takes object libraries first. So the
# optimised subjects are a library, and the unoptimised tests are the program's own files.
file(GLOB tests CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *_test.cpp)
list(REMOVE_ITEM tests emulated_caches_test.cpp ${laws})
add_executable(heed_backend_test ${tests})
# In one unit, one file's placeholders would seem shadowed in the next.
heed_compile_as_unit(heed_backend_test -O0 -Wno-shadow)
heed_reuse_precompiled(heed_backend_test)
set_source_files_properties(namespaces_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(light_optimisation_test.cpp PROPERTIES COMPILE_OPTIONS -O1
                                                                   SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(heed_backend_test PRIVATE heed_host_subjects heed_laws hwy::hwy
                                                $<TARGET_NAME_IF_EXISTS:heed_test_emulator>)

# Runs the first two of `count` shards of `program` side by side.
function(heed_add_shards name program count)
  foreach(shard 0 1)
    add_test(NAME ${name}.${shard} COMMAND ${program} --gtest_brief=1)
    # Three threads on fewer cores must not spin.
    set_tests_properties(
      ${name}.${shard} PROPERTIES ${ARGN} ENVIRONMENT
      "OMP_WAIT_POLICY=passive;GTEST_TOTAL_SHARDS=${count};GTEST_SHARD_INDEX=${shard}")
  endforeach()
endfunction()

if(HEED_TESTS_SANITIZED)
  heed_add_shards(backend heed_backend_test 5) # some of the laws for each pipeline
else()
  heed_add_shards(backend heed_backend_test 2)
endif()

if(HEED_TESTS_SLOW AND TARGET heed_test_emulator)
  add_library(heed_emulated_subjects OBJECT emulated_caches_test.cpp emulated_subjects.cpp)
  heed_compile_as_unit(heed_emulated_subjects -O1)
  target_link_libraries(heed_emulated_subjects PUBLIC heed_test_trials heed_test_emulator)

  add_executable(heed_emulated_backend_test)
  target_link_libraries(heed_emulated_backend_test PRIVATE heed_emulated_subjects heed_laws)
  heed_add_shards(backend.emulated heed_emulated_backend_test 2 LABELS slow)
endif()
