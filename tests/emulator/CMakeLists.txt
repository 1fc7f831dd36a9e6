# Runs the GPU kernel's source on the CPU. tests/backend puts it under the laws.
find_package(Boost CONFIG REQUIRED COMPONENTS context)

add_library(heed_test_emulator STATIC arch.cpp grid.cpp memory.cpp pipeline.cpp team.cpp
                                      warpgroup.cpp)
target_link_libraries(heed_test_emulator PUBLIC heed_test_support PRIVATE Boost::context)
target_compile_definitions(heed_test_emulator PUBLIC HEED_TEST_EMULATOR)
heed_compile_as_unit(heed_test_emulator -O3)

if(HEED_TESTS_SLOW)
  file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
  add_executable(heed_emulator_test ${tests})
  heed_compile_as_unit(heed_emulator_test -Og)
  target_link_libraries(heed_emulator_test PRIVATE heed_test_emulator)
  add_test(NAME emulator COMMAND heed_emulator_test)
  set_tests_properties(emulator PROPERTIES LABELS slow)
endif()
