/* The kernels are written once and specialised by constant arguments, which takes inlining. */
#ifndef FFK_CPU_FALLBACK_SIMD_INLINE_H
#define FFK_CPU_FALLBACK_SIMD_INLINE_H

#if defined(__GNUC__) && defined(__OPTIMIZE__)
#define FFK_INLINE static inline __attribute__((always_inline))
#else
#define FFK_INLINE static inline
#endif

/* An array of vectors stays in registers only if every loop over it is unrolled. */
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed" /* Instrumented builds cannot always unroll. */
#define FFK_UNROLL _Pragma("clang loop unroll(full)")
#elif defined(__GNUC__)
#define FFK_UNROLL _Pragma("GCC unroll 8")
#else
#define FFK_UNROLL
#endif

/* GCC would unroll a short loop first, and then fail to vectorise the selects in it. */
#if defined(__GNUC__) && !defined(__clang__)
#define FFK_KEEP_LOOP _Pragma("GCC unroll 1")
#else
#define FFK_KEEP_LOOP
#endif

/* Into the L2 cache. Any address will do: a prefetch never faults. */
#if defined(__GNUC__)
#define FFK_PREFETCH(address) __builtin_prefetch((const void *)(address), 0, 2)
#else
#define FFK_PREFETCH(address) ((void)(address))
#endif

#endif
