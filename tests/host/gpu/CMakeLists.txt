# Tests that call the CUDA runtime themselves. They join the one suite.
if(FFK_WITH_CUDA)
  target_sources(ffk_tests PRIVATE
    capture_test.cpp cublaslt_test.cpp foreign_kernels.cu ordering_test.cpp)
  target_link_libraries(ffk_tests PRIVATE CUDA::cudart_static)
  target_compile_definitions(ffk_tests PRIVATE
    FFK_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
endif()
