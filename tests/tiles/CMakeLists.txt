# The tile arithmetic on every Highway target of the machine; tests/neon builds this folder too.
# Each .cpp file is a test program.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)

# The other tests use it too. It is a library of its own here, as it needs no Kokkos.
add_library(heed_test_dot_product STATIC ../support/dot_product.cpp)
target_include_directories(heed_test_dot_product PUBLIC .. $<TARGET_PROPERTY:heed_cpu,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_features(heed_test_dot_product PUBLIC cxx_std_20)

foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(heed_tiles_${name} "${source}")
  target_link_libraries(heed_tiles_${name} PRIVATE heed_cpu heed_test_dot_product GTest::gtest_main GTest::gmock)
  add_test(NAME tiles.${name} COMMAND heed_tiles_${name})
endforeach()
