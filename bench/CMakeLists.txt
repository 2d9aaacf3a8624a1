if(NOT TARGET ffk_checkpoint) # Only the program, which needs that, runs the benchmark.
  return()
endif()

add_library(ffk_bench STATIC
  main.c
  harness/cpu_floor.c harness/experts.c harness/folder.c harness/formats.c harness/layer.c
  harness/matrix.c harness/measure.c harness/options.c harness/records.c harness/report.c
  harness/own_layer.c harness/rig.c harness/routed.c harness/runner.c harness/statistics.c
  peers/ggml.c peers/ggml_library.c peers/openblas.c peers/pipeline.c
  suites/dequant.c suites/ffn.c suites/int8.c suites/moe.c suites/pipeline.c suites/roundtrip.c
  suites/scan.c suites/server.c suites/serving.c suites/stack.c suites/stack_model.c suites/suite.c)
ffk_configure_target(ffk_bench)
target_link_libraries(ffk_bench PUBLIC ffk::ffk ffk_arguments ffk_reference
  PRIVATE ffk_attention Threads::Threads m ${CMAKE_DL_LIBS}
  $<IF:$<BOOL:${FFK_STATIC_JANSSON}>,${FFK_JANSSON_ARCHIVE},${FFK_JANSSON_LIBRARY}>)
target_include_directories(ffk_bench SYSTEM PRIVATE ${FFK_JANSSON_INCLUDE_DIR})

if(FFK_WITH_CUDA)
  target_sources(ffk_bench PRIVATE harness/gpu/floor.cu harness/gpu/replay.c
    peers/gpu/cublaslt.c peers/gpu/dp4a.cu peers/gpu/gemm.c peers/gpu/glue.cu)
  target_link_libraries(ffk_bench PRIVATE CUDA::cudart_static)
  # Where to look for cuBLASLt if the loader does not find it.
  set_property(SOURCE peers/gpu/cublaslt.c PROPERTY
    COMPILE_DEFINITIONS BENCH_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
else()
  target_sources(ffk_bench PRIVATE harness/gpu/absent.c peers/gpu/absent.c)
endif()
