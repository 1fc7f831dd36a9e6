# Runs the GPU kernel's source on the CPU. tests/backend puts it under the laws.
find_package(Boost CONFIG REQUIRED COMPONENTS context)

add_library(heed_test_emulator STATIC arch.cpp memory.cpp team.cpp warpgroup.cpp)
target_link_libraries(heed_test_emulator PUBLIC heed_test_support PRIVATE Boost::context)
target_compile_definitions(heed_test_emulator PUBLIC HEED_TEST_EMULATOR)
target_compile_options(heed_test_emulator PRIVATE -O3)

add_executable(heed_emulator_test decode_test.cpp device_memory_test.cpp emulator_test.cpp
                                  faults_test.cpp weight_range_test.cpp)
target_link_libraries(heed_emulator_test PRIVATE heed_test_emulator)
target_compile_options(heed_emulator_test PRIVATE -O1)
# These run few lanes, and so take longer to optimise than to run.
set_source_files_properties(device_memory_test.cpp faults_test.cpp PROPERTIES COMPILE_OPTIONS -O0)
add_test(NAME emulator COMMAND heed_emulator_test)
