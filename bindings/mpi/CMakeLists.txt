# heed::mpi exists wherever MPI does. It uses only MPI's C interface.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
# FindMPI defines its target even when it fails.
if(NOT MPI_CXX_FOUND)
  message(STATUS "MPI was not found, so there is no heed::mpi")
  return()
endif()

file(GLOB_RECURSE headers CONFIGURE_DEPENDS include/*.hpp)

add_library(heed_mpi src/group.cpp)
add_library(heed::mpi ALIAS heed_mpi)
target_sources(heed_mpi PUBLIC FILE_SET HEADERS BASE_DIRS include FILES ${headers})
target_link_libraries(heed_mpi PUBLIC heed::heed MPI::MPI_CXX)
set_target_properties(
  heed_mpi
  PROPERTIES EXPORT_NAME mpi
             POSITION_INDEPENDENT_CODE ON
             VERSION ${PROJECT_VERSION}
             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

heed_install_component(mpi heedMpi)
