# Writes the files of heed_add_kernel(ARGUMENTS) into FOLDER, with no project.
cmake_minimum_required(VERSION 3.25)

set(root "${CMAKE_CURRENT_LIST_DIR}/../..")
include("${root}/cmake/HeedKernel.cmake")
_heed_write_kernel("${FOLDER}" "${root}/bindings/c/include/heed/kernel/interface.h" ${ARGUMENTS})
