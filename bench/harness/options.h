/* The command line of `ffk bench`. */
#ifndef FFK_BENCH_HARNESS_OPTIONS_H
#define FFK_BENCH_HARNESS_OPTIONS_H

#include "arguments/arguments.h"
#include "bench/harness/rig.h"

enum {
    BENCH_MAX_LIST = 64,
    BENCH_MAX_CALLERS = 1024
};

/* Hidden x intermediate for an FFN, and outputs x inputs for one matrix. */
typedef arg_shape bench_shape;

typedef struct bench_shapes {
    int count;
    bench_shape values[BENCH_MAX_LIST];
} bench_shapes;

typedef struct bench_counts {
    int count;
    int64_t values[BENCH_MAX_LIST];
} bench_counts;

typedef enum bench_suite_id {
    BENCH_SUITE_FFN,
    BENCH_SUITE_DEQUANT,
    BENCH_SUITE_INT8,
    BENCH_SUITE_PIPELINE,
    BENCH_SUITE_MOE,
    BENCH_SUITE_SERVING,
    BENCH_SUITE_ROUNDTRIP,
    BENCH_SUITE_SCAN,
    BENCH_SUITE_COUNT
} bench_suite_id;

typedef enum bench_impl {
    BENCH_IMPL_FFK,
    BENCH_IMPL_CUBLASLT,
    BENCH_IMPL_CUBLASLT_BF16, /* Of cuBLASLt's pipelines, only the one on float weights. */
    BENCH_IMPL_DP4A,
    BENCH_IMPL_COPY,
    BENCH_IMPL_OPENBLAS,
    BENCH_IMPL_GGML,
    BENCH_IMPL_COUNT
} bench_impl;

typedef enum bench_routing {
    BENCH_UNIFORM,
    BENCH_ZIPF,
    BENCH_ROUTING_COUNT
} bench_routing;

typedef enum bench_memory {
    BENCH_PAGEABLE,
    BENCH_PINNED,
    BENCH_MEMORY_COUNT
} bench_memory;

static inline ffk_memory bench_memory_kind(bench_memory memory) {
    return memory == BENCH_PINNED ? FFK_MEMORY_PINNED : FFK_MEMORY_HOST;
}

typedef enum bench_variants {
    BENCH_VARIANTS_SOME,
    BENCH_VARIANTS_NONE,
    BENCH_VARIANTS_ALL
} bench_variants;

/* The ways in which the ffn suite runs ffk besides the main one. */
typedef enum bench_variant {
    BENCH_CONSTANT,
    BENCH_BORROWED,
    BENCH_NORM,
    BENCH_INVARIANT,
    BENCH_F32_IO,
    BENCH_F32_NORM,
    BENCH_F32_IO_NORM,
    BENCH_ROUNDED,
    BENCH_VARIANT_COUNT
} bench_variant;

typedef struct bench_options {
    bool help, all_plans, tune;
    ffk_context_desc context;
    const char *csv_path, *json_path, *output;
    arg_set suites, formats, modes, impls, routings, memories, with; /* Empty for the default. */
    bench_shapes shapes; /* Empty for the suite's default. */
    bench_counts tokens; /* Rising, and likewise. */
    bench_variants variants;
    int repeats, iterations, experts, top_k, requests, callers; /* 0 for the suite's default. */
} bench_options;

extern const char *const bench_variant_names[BENCH_VARIANT_COUNT];
extern const char *const bench_mode_names[BENCH_MODE_COUNT];
extern const char *const bench_routing_names[BENCH_ROUTING_COUNT];
extern const char *const bench_memory_names[BENCH_MEMORY_COUNT];

ffk_status bench_parse_options(int argc, char **argv, bench_options *options);
void bench_print_help(void);

static inline int bench_or(int option, int fallback) {
    return option ? option : fallback;
}

static inline bool bench_chosen(const arg_set *set, int member) {
    return !set->any || set->has[member];
}

#endif
