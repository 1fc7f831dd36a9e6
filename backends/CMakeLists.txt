# New files under include/ and src/ are picked up by the next build.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS include/*.hpp)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" src/*.cpp)
list(FILTER sources EXCLUDE REGEX "^src/cpu/")

add_subdirectory(src/cpu)

target_sources(
  heed
  PRIVATE ${sources} $<TARGET_OBJECTS:heed_cpu>
  PUBLIC FILE_SET backends TYPE HEADERS BASE_DIRS include FILES ${headers})
target_include_directories(heed PRIVATE src)
target_link_libraries(heed PRIVATE hwy::hwy)

# These only put words together, and would take far longer to optimise than they ever run.
set_source_files_properties(
  src/inspect/svg_text.cpp src/inspect/terminal_text.cpp src/inspect/write_account.cpp
  TARGET_DIRECTORY heed PROPERTIES COMPILE_OPTIONS -O0)
