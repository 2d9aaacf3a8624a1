/* The suites. Each builds its cases, has them measured and reports them. */
#ifndef FFK_BENCH_SUITES_SUITE_H
#define FFK_BENCH_SUITES_SUITE_H

#include "bench/harness/matrix.h"
#include "bench/harness/report.h"

typedef struct bench_session {
    const bench_options *options;
    bench_rig *rig;
    bench_report *report;
} bench_session;

/* When a suite runs although the command names none. */
typedef enum bench_unnamed {
    BENCH_ALWAYS,
    BENCH_WITHOUT_SHAPES, /* It holds many layers, too many for a shape that is meant for one. */
    BENCH_NEVER
} bench_unnamed;

typedef struct bench_suite {
    bench_unnamed unnamed;
    bench_shapes shapes;          /* The defaults, smallest first. */
    int cpu_shapes;               /* How many of them a CPU takes on. */
    int cpu_repeats, gpu_repeats; /* Without --repeats; 0 for the usual. */
    /* Optional. Refuses options that it cannot follow, before any suite runs. */
    ffk_status (*check)(const bench_session *session);
    /* The rig's buffers are released afterwards. */
    ffk_status (*run)(const bench_session *session, bench_shape shape);
} bench_suite;

extern const bench_suite bench_ffn_suite, bench_dequant_suite, bench_int8_suite,
    bench_pipeline_suite, bench_moe_suite, bench_serving_suite, bench_roundtrip_suite,
    bench_scan_suite;

typedef ffk_status bench_format_run(const bench_session *session, const bench_format *format,
                                    bench_shape shape);

/* A suite's formats when none is named. With none here, they are those marked `by_default`. */
typedef struct bench_usual {
    const bench_format *formats[3];
} bench_usual;

/* Whether the format at that index was named or, if none was, is a usual one. */
bool bench_wants_format(const bench_session *session, bench_usual usual, int index);

/* Runs those formats. A usual one is left out if its blocks do not fit the FFN's shape. */
ffk_status bench_each_format(const bench_session *session, bench_usual usual, bench_shape shape,
                             bench_format_run *run);

static inline bool bench_wants_impl(const bench_session *session, bench_impl impl) {
    bool needs_gpu =
        impl == BENCH_IMPL_CUBLASLT || impl == BENCH_IMPL_CUBLASLT_BF16 || impl == BENCH_IMPL_DP4A;
    return bench_chosen(&session->options->impls, (int)impl) && (session->rig->gpu || !needs_gpu);
}

/* A CPU call has ended when it returns, so the other modes mean nothing there. */
static inline bool bench_wants_mode(const bench_session *session, bench_mode mode) {
    return bench_chosen(&session->options->modes, (int)mode) &&
           (session->rig->gpu || mode == BENCH_CHAINED);
}

/* A CPU has one kind, so unless it is named, pinned memory is left out there. */
static inline bool bench_wants_memory(const bench_session *session, bench_memory memory) {
    const arg_set *named = &session->options->memories;
    return named->any ? named->has[memory] : session->rig->gpu || memory == BENCH_PAGEABLE;
}

static inline const bench_counts *bench_tokens_or(const bench_session *session,
                                                  const bench_counts *usual) {
    return session->options->tokens.count > 0 ? &session->options->tokens : usual;
}

/* `by_default` says whether the case is among the few that --variants some means. */
static inline bool bench_wants_variants(const bench_session *session, bool by_default) {
    bench_variants variants = session->options->variants;
    return variants == BENCH_VARIANTS_ALL || (variants == BENCH_VARIANTS_SOME && by_default);
}

#endif
