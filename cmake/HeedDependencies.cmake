include("${CMAKE_CURRENT_LIST_DIR}/HeedVersions.cmake")

# Finds `package`, unless a parent project already has its `target`. Nothing is ever downloaded.
macro(heed_require package target)
  if(NOT TARGET ${target})
    find_package(${package} ${HEED_MINIMUM_${package}} CONFIG)
    if(NOT ${package}_FOUND)
      message(FATAL_ERROR "Heed needs ${package} ${HEED_MINIMUM_${package}} or later. Add its prefix "
                          "to CMAKE_PREFIX_PATH. On Debian, `scripts/setup --prefix` installs what "
                          "is missing and prints the prefix.")
    endif()
  endif()
endmacro()

# Installs the optional library heed_`name` with `stem`.cmake, which heedConfig.cmake includes.
function(heed_install_component name stem)
  if(NOT HEED_INSTALL)
    set_target_properties(heed_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
    return()
  endif()
  include(GNUInstallDirs)
  set(config_dir "${CMAKE_INSTALL_LIBDIR}/cmake/heed")
  install(
    TARGETS heed_${name}
    EXPORT heed_${name}_targets
    FILE_SET HEADERS
    INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(EXPORT heed_${name}_targets NAMESPACE heed:: FILE ${stem}Targets.cmake
          DESTINATION "${config_dir}")
  configure_file(${stem}.cmake.in ${stem}.cmake @ONLY)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/${stem}.cmake" DESTINATION "${config_dir}")
endfunction()
