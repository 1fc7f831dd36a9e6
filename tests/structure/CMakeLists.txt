add_test(NAME structure COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check.sh")
add_test(NAME structure.breaches COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/breaches.sh")
