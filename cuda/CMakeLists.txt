# The slowest to compile come first.
target_sources(ffk_objects PRIVATE
  packed/streaming.cu packed/tiled_wide.cu packed/tiled_middle.cu packed/tiled_narrow.cu
  tiled/bytes.cu tiled/floats.cu pipelined/kernel.cu
  packed/tiled_launch.cu packed/pack.cu
  streaming/blocks.cu streaming/bytes.cu streaming/floats.cu streaming/launch.cu
  hopper/launch.cu tiled/launch.cu
  activate.cu combine.cu decode.cu generic.cu int8_gemv.cu move.cu permute.cu prepare.cu
  prepare_groups.cu probe.cu reorder.cu route.cu sort.cu)
# With no exceptions and no guarded statics, the library needs no C++ runtime.
target_compile_options(ffk_objects PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=-compress-all;-Xcompiler=-fno-exceptions,-fno-threadsafe-statics>")

# For CI, where no kernel runs. It is no option, because CMake would remember it for the next build.
if(DEFINED ENV{FFK_UNOPTIMISED_KERNELS})
  message(STATUS "ffk: FFK_UNOPTIMISED_KERNELS is set, so the GPU's code is not fit to run")
  target_compile_options(ffk_objects PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--Ofast-compile=max>)
endif()
