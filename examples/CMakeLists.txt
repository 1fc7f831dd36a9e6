# The tests' builds only check that these work, and optimising takes far longer than they run.
add_compile_options($<$<CONFIG:Checked>:-O0>)

# Each .cpp file in this folder is a program, and a test that must exit with 0.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(HEED_TESTS_SANITIZED) # the tests reach all that these do
  set(sources "")
endif()

foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(heed_example_${name} "${source}")
  target_link_libraries(heed_example_${name} PRIVATE heed::heed)
  set_target_properties(heed_example_${name} PROPERTIES OUTPUT_NAME ${name})
  heed_reuse_precompiled(heed_example_${name})
  add_test(NAME examples.${name} COMMAND heed_example_${name})
endforeach()

add_subdirectory(npy)
if(TARGET heed::kernel_runtime)
  add_subdirectory(kernel)
endif()
add_subdirectory(benchmark)
