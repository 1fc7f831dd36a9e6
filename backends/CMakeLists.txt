# New files under include/ and src/ are picked up by the next build.
set(folders include core/include cpu/include gpu/include reference/include)
list(TRANSFORM folders APPEND "/*.hpp" OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${patterns})
file(GLOB core CONFIGURE_DEPENDS core/src/*.cpp)
file(GLOB_RECURSE reference CONFIGURE_DEPENDS reference/src/*.cpp)

add_subdirectory(cpu)

target_sources(
  heed
  PRIVATE ${core} ${reference} $<TARGET_OBJECTS:heed_cpu>
  PUBLIC FILE_SET backends TYPE HEADERS BASE_DIRS ${folders} FILES ${headers})
target_include_directories(heed PRIVATE .)
target_link_libraries(heed PRIVATE hwy::hwy)
option(HEED_CUDA_TF32 "On NVIDIA from sm_80, do prefill in float on tensor cores" OFF)
if(HEED_CUDA_TF32 AND Kokkos_ENABLE_CUDA) # elsewhere it would only compile everything again
  target_compile_definitions(heed INTERFACE HEED_CUDA_TF32)
endif()
set_source_files_properties(${core} TARGET_DIRECTORY heed PROPERTIES UNITY_GROUP core)

# These only put words together, and would take far longer to optimise than they ever run.
set_source_files_properties(
  reference/src/draw/svg_text.cpp reference/src/draw/terminal_text.cpp
  reference/src/explain/write_explanation.cpp
  TARGET_DIRECTORY heed PROPERTIES COMPILE_OPTIONS -O0)
