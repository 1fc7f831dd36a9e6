# Each .cpp file is a test program.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)

foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(heed_dsl_${name} "${source}")
  target_link_libraries(heed_dsl_${name} PRIVATE heed_test_support)
  add_test(NAME dsl.${name} COMMAND heed_dsl_${name})
endforeach()

# Optimising these takes far longer than they run.
target_compile_options(heed_dsl_bounds_test PRIVATE -O0)
heed_reuse_precompiled(heed_dsl_bounds_test)
target_compile_options(heed_dsl_expression_test PRIVATE -O0)
heed_reuse_precompiled(heed_dsl_expression_test)

# Where the compiler may reorder sums, Heed's functions either hold their errors or do not compile.
set(reordering -fassociative-math -fno-signed-zeros -fno-trapping-math)
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  add_executable(heed_dsl_reordering scalar_test.cpp)
  target_compile_options(heed_dsl_reordering PRIVATE ${reordering})
  target_link_libraries(heed_dsl_reordering PRIVATE heed_test_support)
  add_test(NAME dsl.reordering COMMAND heed_dsl_reordering --gtest_filter=Math.*)
else()
  add_test(NAME dsl.reordering
           COMMAND "${CMAKE_CXX_COMPILER}" ${reordering} -E -x c++
                   "${PROJECT_SOURCE_DIR}/dsl/include/heed/detail/dsl/support/config.hpp")
  set_tests_properties(dsl.reordering PROPERTIES PASS_REGULAR_EXPRESSION
                                                 "error[^\n]*with -fno-associative-math")
endif()
