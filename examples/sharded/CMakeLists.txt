find_package(MPI QUIET COMPONENTS C)
if(NOT MPI_C_FOUND OR NOT TARGET ffk_checkpoint)
  message(STATUS "ffk: examples/sharded needs MPI and libffk_checkpoint, so it is left out")
  return()
endif()

add_executable(ffk_sharded main.c seeded_model.c sharded.c)
ffk_configure_target(ffk_sharded)
target_link_libraries(ffk_sharded PRIVATE ffk::checkpoint MPI::MPI_C m)

if(FFK_WITH_CUDA)
  find_path(FFK_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(FFK_NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(FFK_WITH_CUDA AND FFK_NCCL_INCLUDE_DIR AND FFK_NCCL_LIBRARY)
  target_sources(ffk_sharded PRIVATE gpu_sum.c)
  target_include_directories(ffk_sharded SYSTEM PRIVATE ${FFK_NCCL_INCLUDE_DIR})
  target_link_libraries(ffk_sharded PRIVATE ${FFK_NCCL_LIBRARY} CUDA::cudart_static)
else()
  target_sources(ffk_sharded PRIVATE gpu_sum_absent.c)
endif()

if(FFK_BUILD_TESTS AND MPIEXEC_EXECUTABLE)
  enable_testing()
  # Two ranks on loopback, also as root and on one core. Open MPI never frees some of its memory.
  set(environment
    OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo
    OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_plm=isolated OMPI_MCA_rmaps_base_oversubscribe=1
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 ASAN_OPTIONS=detect_leaks=0)
  foreach(split experts intermediate)
    add_test(NAME Examples.Sharded/${split}
      COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2 $<TARGET_FILE:ffk_sharded>
              --device cpu --split ${split})
    set_tests_properties(Examples.Sharded/${split} PROPERTIES
      ENVIRONMENT "${environment}" TIMEOUT 120 PASS_REGULAR_EXPRESSION "2 ranks[^\n]*: ok")
  endforeach()
endif()
