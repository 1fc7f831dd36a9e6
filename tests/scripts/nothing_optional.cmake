# As CMAKE_TOOLCHAIN_FILE, this hides the optional dependencies from a machine that has them.

# FindMPI still runs and fails, as on a machine without MPI, where it leaves its targets behind.
set(MPI_SKIP_COMPILER_WRAPPER ON)
set(MPI_SKIP_GUESSING ON)
set(CMAKE_DISABLE_FIND_PACKAGE_PkgConfig ON)
set(CMAKE_DISABLE_FIND_PACKAGE_benchmark ON)
