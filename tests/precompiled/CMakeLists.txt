# heed/heed.hpp, precompiled for the unoptimised examples and tests. It saves each of them some three
# seconds. The other presets compile the same files without it, and so notice a missing include.
set(CMAKE_PCH_PROLOGUE "") # which would silence warnings, as in a system header
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(heed_precompiled OBJECT "${CMAKE_CURRENT_BINARY_DIR}/empty.cpp")
target_link_libraries(heed_precompiled PRIVATE heed::heed)
target_compile_options(heed_precompiled PRIVATE -O0)
target_precompile_headers(heed_precompiled PRIVATE <heed/heed.hpp>)
set_target_properties(heed_precompiled PROPERTIES CXX_COMPILER_LAUNCHER "")
