# A project of its own: the tests of the tile arithmetic, for aarch64. scripts/test-neon builds it.
cmake_minimum_required(VERSION 3.25...4.1)
project(heed_neon LANGUAGES CXX)

set(INSTALL_GTEST OFF CACHE BOOL "")
add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)

include(../../cmake/HeedDevelopment.cmake)
include(../../cmake/HeedDependencies.cmake)
heed_require(hwy hwy::hwy)

set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
enable_testing()
add_subdirectory(../../backends/cpu cpu)
add_compile_definitions(HEED_TEST_HAS_BFDOT)
add_subdirectory(../tiles tiles)
