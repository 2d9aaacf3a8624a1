/* The kernels are written once and specialised by constant arguments, which takes inlining. */
#ifndef FFK_CPU_FALLBACK_SIMD_INLINE_H
#define FFK_CPU_FALLBACK_SIMD_INLINE_H

/* Under a sanitizer, all those copies would take minutes to compile for each instruction set. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define FFK_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer) ||                         \
    __has_feature(memory_sanitizer) || __has_feature(undefined_behavior_sanitizer)
#define FFK_SANITIZED
#endif
#endif

/* An array of vectors stays in registers only if every loop over it is unrolled. */
#if !defined(__GNUC__) || !defined(__OPTIMIZE__) || defined(FFK_SANITIZED)
#define FFK_INLINE static inline
#define FFK_UNROLL
#elif defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed" /* Instrumented builds cannot always unroll. */
#define FFK_INLINE static inline __attribute__((always_inline))
#define FFK_UNROLL _Pragma("clang loop unroll(full)")
#else
#define FFK_INLINE static inline __attribute__((always_inline))
#define FFK_UNROLL _Pragma("GCC unroll 16")
#endif

/* GCC would unroll a short loop first, and then fail to vectorise the selects in it. */
#if defined(__GNUC__) && !defined(__clang__)
#define FFK_KEEP_LOOP _Pragma("GCC unroll 1")
#else
#define FFK_KEEP_LOOP
#endif

/* Any address will do: a prefetch never faults. For rows in a file's layout, prefetching only into
 * L2 was slower on Zen 5. */
#if defined(__GNUC__)
#define FFK_PREFETCH(address) __builtin_prefetch((const void *)(address))
#define FFK_PREFETCH_TO_L2(address) __builtin_prefetch((const void *)(address), 0, 2)
#else
#define FFK_PREFETCH(address) ((void)(address))
#define FFK_PREFETCH_TO_L2(address) ((void)(address))
#endif

#endif
