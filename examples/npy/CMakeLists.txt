add_executable(heed_example_attend attend.cpp)
target_link_libraries(heed_example_attend PRIVATE heed::heed)
set_target_properties(heed_example_attend PROPERTIES OUTPUT_NAME attend)
# Its nine pipelines take far longer to optimise than the tests run them.
target_compile_options(heed_example_attend PRIVATE $<$<CONFIG:Checked>:-O0>)
