add_executable(heed_mpi_test sharded_test.cpp)
target_compile_options(heed_mpi_test PRIVATE -O0)
heed_reuse_precompiled(heed_mpi_test)
target_link_libraries(heed_mpi_test PRIVATE heed_test_heap heed_test_trials heed::mpi)

# The environment lets Open MPI run as root, and more ranks than there are cores.
foreach(ranks 1 2 3)
  add_test(NAME mpi.${ranks} COMMAND "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG} ${ranks}
                                     $<TARGET_FILE:heed_mpi_test> --gtest_brief=1)
  set_tests_properties(
    mpi.${ranks}
    PROPERTIES TIMEOUT 300
               ENVIRONMENT
               "OMP_WAIT_POLICY=passive;OMPI_ALLOW_RUN_AS_ROOT=1;OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1;OMPI_MCA_rmaps_base_oversubscribe=1;PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe;OMPI_MCA_btl=self,vader;OMPI_MCA_pml=ob1;OMPI_MCA_btl_vader_single_copy_mechanism=none"
  )
endforeach()
