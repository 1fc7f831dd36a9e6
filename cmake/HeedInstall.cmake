include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_dir "${CMAKE_INSTALL_LIBDIR}/cmake/heed")
get_target_property(HEED_LIBRARY_TYPE heed TYPE)

install(
  TARGETS heed
  EXPORT heed_targets
  FILE_SET dsl
  FILE_SET backends
  INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
if(TARGET heed_kernel)
  install(
    TARGETS heed_kernel
    EXPORT heed_targets
    FILE_SET kernel
    INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
endif()
install(FILES "${CMAKE_CURRENT_LIST_DIR}/HeedKernel.cmake" DESTINATION "${config_dir}")
install(DIRECTORY "${CMAKE_CURRENT_LIST_DIR}/kernel" DESTINATION "${config_dir}")
install(EXPORT heed_targets NAMESPACE heed:: FILE heedTargets.cmake DESTINATION "${config_dir}")

configure_package_config_file("${CMAKE_CURRENT_LIST_DIR}/heedConfig.cmake.in" heedConfig.cmake
                              INSTALL_DESTINATION "${config_dir}")
write_basic_package_version_file(heedConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${CMAKE_CURRENT_LIST_DIR}/HeedHopper.cmake" "${PROJECT_BINARY_DIR}/heedConfig.cmake"
              "${PROJECT_BINARY_DIR}/heedConfigVersion.cmake" DESTINATION "${config_dir}")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SYSTEM_NAME "${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}")
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES [[/\.git/]] [[/\.deps/]] [[_cache/]] [[/__pycache__/]]
                                "${PROJECT_SOURCE_DIR}/build/" "${PROJECT_BINARY_DIR}/")
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()
