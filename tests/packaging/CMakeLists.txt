set(routes install)
if(HEED_TESTS_SLOW)
  list(APPEND routes archive fetch)
endif()

foreach(route IN LISTS routes)
  add_test(
    NAME packaging.${route}
    COMMAND
      "${CMAKE_CURRENT_SOURCE_DIR}/consume.sh" ${route} "${PROJECT_BINARY_DIR}" "$<CONFIG>"
      "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}" "-DKokkos_DIR=${Kokkos_DIR}"
      "-DBoost_DIR=${Boost_DIR}" "-Dhwy_DIR=${hwy_DIR}" "-Ddlpack_DIR=${dlpack_DIR}")
  set_tests_properties(
    packaging.${route} PROPERTIES ENVIRONMENT
    "CMAKE_GENERATOR=${CMAKE_GENERATOR};LDFLAGS=${CMAKE_CXX_FLAGS} ${CMAKE_EXE_LINKER_FLAGS}")
endforeach()

if(HEED_TESTS_SLOW)
  set_tests_properties(packaging.archive packaging.fetch PROPERTIES LABELS slow)
  # It compiles the library again, so it should not be the last to start.
  set_tests_properties(packaging.fetch PROPERTIES COST 100)
endif()
