target_sources(ffk_objects PRIVATE backend.c binding.c bundle.c cublaslt.c device.c staged.c)
target_compile_definitions(ffk_objects PRIVATE FFK_WITH_CUDA FFK_WITH_NVTX
  FFK_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
# The runtime is linked in and loads the driver itself, so the library starts without one.
target_link_libraries(ffk_objects PUBLIC CUDA::cudart_static)
