target_sources(ffk_objects PRIVATE
  activate.cu combine.cu decode.cu generic.cu int8_gemv.cu move.cu prepare.cu probe.cu
  route.cu sort.cu
  streaming/blocks.cu streaming/e4m3.cu streaming/floats.cu streaming/i8.cu streaming/launch.cu
  tiled/launch.cu)
# With no exceptions and no guarded statics, the library needs no C++ runtime.
target_compile_options(ffk_objects PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=-compress-all;-Xcompiler=-fno-exceptions,-fno-threadsafe-statics>")
