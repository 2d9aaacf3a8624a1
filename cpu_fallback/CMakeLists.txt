set(sources backend.c decode.c epilogue.c float_product.c input.c int8_product.c matmul.c pool.c
            rows.c simd/portable.c)
target_sources(ffk_objects PRIVATE ${sources})

# Results are defined operation by operation, so the compiler may neither fuse nor reorder them.
# Nothing reads errno or the exception flags, and loops with selects vectorise only without them.
set_property(SOURCE ${sources} TARGET_DIRECTORY ffk_objects APPEND PROPERTY COMPILE_OPTIONS
  "$<$<C_COMPILER_ID:GNU,Clang>:-fno-fast-math;-ffp-contract=off;-fno-math-errno;-fno-trapping-math>")
