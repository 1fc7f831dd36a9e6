# New files under include/ and src/ are picked up by the next build.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS include/*.hpp)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)

target_sources(
  heed
  PRIVATE ${sources}
  PUBLIC FILE_SET dsl TYPE HEADERS BASE_DIRS include FILES ${headers})
set_source_files_properties(${sources} TARGET_DIRECTORY heed PROPERTIES UNITY_GROUP dsl)
