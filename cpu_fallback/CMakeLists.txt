# Results are defined operation by operation, so the compiler may neither fuse nor reorder them.
# Nothing reads errno or the exception flags, and loops with selects vectorise only without them.
set(arithmetic_flags -fno-fast-math -ffp-contract=off -fno-math-errno -fno-trapping-math)

function(ffk_add_cpu_sources)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "FLAGS")
  target_sources(ffk_objects PRIVATE ${arg_UNPARSED_ARGUMENTS})
  if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
    set_property(SOURCE ${arg_UNPARSED_ARGUMENTS} TARGET_DIRECTORY ffk_objects
      APPEND PROPERTY COMPILE_OPTIONS ${arithmetic_flags} ${arg_FLAGS})
  endif()
endfunction()

ffk_add_cpu_sources(backend.c bands.c cgroup.c decode.c dispatch.c epilogue.c float_product.c
                    group_product.c input.c int8_product.c machine.c matmul.c pool.c rows.c
                    simd/portable.c)
ffk_add_cpu_sources(experts.c route.c)

# Only these files get instruction-set flags, so the library starts on any processor. Ask the
# compiler for its target, since a container's may differ from the machine's.
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" FFK_TARGET_X86_64)
check_symbol_exists(__AARCH64EL__ "" FFK_TARGET_ARM64)
if(FFK_TARGET_X86_64 AND CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  ffk_add_cpu_sources(simd/avx2.c FLAGS ${avx2})
  ffk_add_cpu_sources(simd/avx512.c FLAGS ${avx512})
  ffk_add_cpu_sources(simd/avx512_vnni.c FLAGS ${avx512} -mavx512vnni)
  ffk_add_cpu_sources(simd/avx512_bf16.c FLAGS ${avx512} -mavx512vnni -mavx512bf16)
  set_property(SOURCE dispatch.c TARGET_DIRECTORY ffk_objects PROPERTY COMPILE_DEFINITIONS FFK_CPU_X86)
elseif(FFK_TARGET_ARM64 AND CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
  ffk_add_cpu_sources(simd/neon.c)
  ffk_add_cpu_sources(simd/neon_dot.c FLAGS -march=armv8.2-a+dotprod)
  set_property(SOURCE dispatch.c TARGET_DIRECTORY ffk_objects PROPERTY COMPILE_DEFINITIONS FFK_CPU_ARM)
endif()
