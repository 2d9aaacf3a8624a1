target_sources(ffk_objects PRIVATE 
  build.c choose.c cublaslt.c describe.c experts.c gemv.c kernels.c packed_streaming.c
  packed_tiled.c parts.c pipelined.c products.c streaming.c tiled.c)
