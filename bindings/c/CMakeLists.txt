# What every library of heed_add_kernel holds a private copy of.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS include/*.hpp include/*.h)
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)

add_library(heed_kernel STATIC ${sources})
add_library(heed::kernel_runtime ALIAS heed_kernel)
target_sources(heed_kernel PUBLIC FILE_SET kernel TYPE HEADERS BASE_DIRS include FILES ${headers})
target_link_libraries(heed_kernel PUBLIC heed $<BUILD_INTERFACE:dlpack::dlpack>)
set_target_properties(
  heed_kernel
  PROPERTIES EXPORT_NAME kernel_runtime
             POSITION_INDEPENDENT_CODE ON
             INTERPROCEDURAL_OPTIMIZATION OFF
             UNITY_BUILD ON)
if(NOT HEED_INSTALL)
  set_target_properties(heed_kernel PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
