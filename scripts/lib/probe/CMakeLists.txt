# Tells scripts/setup which dependencies CMake finds: writes found/NAME, holding its folder.
cmake_minimum_required(VERSION 3.25)
project(heed_probe LANGUAGES CXX)

include(../../../cmake/HeedVersions.cmake)

file(REMOVE_RECURSE "${CMAKE_BINARY_DIR}/found")
foreach(package Kokkos Boost boost_context hwy dlpack GTest benchmark)
  unset(${package}_DIR CACHE)
  find_package(${package} ${HEED_MINIMUM_${package}} CONFIG QUIET)
  if(${package}_FOUND)
    file(WRITE "${CMAKE_BINARY_DIR}/found/${package}" "${${package}_DIR}")
  endif()
endforeach()
