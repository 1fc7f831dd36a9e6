# A project that uses Heed. It chooses no C++ standard and no build type.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(HEED_URL)
  include(FetchContent)
  FetchContent_Declare(heed GIT_REPOSITORY "${HEED_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(heed)
else()
  find_package(heed 0.1 REQUIRED)
endif()

# A shared library can hold Heed only if Heed is position independent.
add_library(alibi SHARED alibi.cpp)
target_link_libraries(alibi PUBLIC heed::heed)

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE alibi)

enable_testing()
add_test(NAME consumer COMMAND consumer)

# examples/kernel, if it has been copied here: heed_add_kernel, and a program in C.
if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/kernel")
  enable_language(C)
  add_subdirectory(kernel)
endif()
