# Each header of the interface compiles with no other of Heed's before it. Kokkos is precompiled, as
# parsing it fifty times would take minutes.
get_target_property(of_dsl heed HEADER_SET_dsl)
get_target_property(of_backends heed HEADER_SET_backends)

set(headers ${of_dsl} ${of_backends})
list(FILTER headers INCLUDE REGEX "/include/heed/((dsl|dsl/stages|dsl/variants)/)?[^/]*$")

add_library(heed_headers_alone OBJECT)
foreach(header IN LISTS headers)
  string(REGEX REPLACE ".*/include/" "" name "${header}")
  file(CONFIGURE OUTPUT "${name}.cpp" CONTENT "#include <${name}>\n")
  target_sources(heed_headers_alone PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp")
endforeach()
target_link_libraries(heed_headers_alone PRIVATE heed::heed)
target_precompile_headers(heed_headers_alone PRIVATE <Kokkos_Core.hpp>)
set_target_properties(heed_headers_alone PROPERTIES CXX_COMPILER_LAUNCHER "" EXPORT_COMPILE_COMMANDS OFF)
