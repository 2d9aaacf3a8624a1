add_library(ffk_bench STATIC
  experts.c routed.c suite.c suite_moe.c
  folder.c server.c statistics.c suite_roundtrip.c suite_scan.c suite_serving.c usage.c
  blocks.c cpu_floor.c layer.c main.c matrix.c measure.c options.c parallel.c pipeline.c records.c
  reference.c report.c rig.c runner.c suite_dequant.c suite_ffn.c suite_int8.c values.c
  ggml.c ggml_library.c openblas.c stack.c stack_model.c suite_pipeline.c)
ffk_configure_target(ffk_bench)
target_include_directories(ffk_bench PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(ffk_bench PUBLIC ffk::ffk PRIVATE ffk_attention Threads::Threads m
  ${CMAKE_DL_LIBS})

if(FFK_WITH_CUDA)
  target_sources(ffk_bench PRIVATE
    gpu/cublaslt.c gpu/dp4a.cu gpu/floor.cu gpu/gemm.c gpu/glue.cu gpu/replay.c)
  target_link_libraries(ffk_bench PRIVATE CUDA::cudart_static)
  # Where to look for cuBLASLt if the loader does not find it.
  set_property(SOURCE gpu/cublaslt.c PROPERTY
    COMPILE_DEFINITIONS BENCH_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
else()
  target_sources(ffk_bench PRIVATE gpu/absent.c)
endif()
