/* The suites. Each builds its cases, has them measured, sets their targets and reports them. */
#ifndef FFK_BENCH_SUITE_H
#define FFK_BENCH_SUITE_H

#include "report.h"

typedef struct bench_session {
    const bench_options *options;
    bench_rig *rig;
    bench_report *report;
} bench_session;

typedef struct bench_suite {
    bench_shapes shapes; /* The defaults, smallest first. */
    int cpu_shapes;      /* How many of them a CPU takes on. */
    /* The rig's buffers are released afterwards. */
    ffk_status (*run)(const bench_session *session, bench_shape shape);
} bench_suite;

extern const bench_suite bench_ffn_suite, bench_dequant_suite, bench_int8_suite,
    bench_pipeline_suite;

static inline bool bench_wants_impl(const bench_session *session, bench_impl impl) {
    bool needs_gpu = impl == BENCH_IMPL_CUBLASLT || impl == BENCH_IMPL_DP4A;
    return bench_chosen(session->options->impls, (int)impl) && (session->rig->gpu || !needs_gpu);
}

/* A CPU call has ended when it returns, so the other modes mean nothing there. */
static inline bool bench_wants_mode(const bench_session *session, bench_mode mode) {
    return bench_chosen(session->options->modes, (int)mode) &&
           (session->rig->gpu || mode == BENCH_CHAINED);
}

/* `by_default` says whether the case is among the few that --variants some means. */
static inline bool bench_wants_variants(const bench_session *session, bool by_default) {
    bench_variants variants = session->options->variants;
    return variants == BENCH_VARIANTS_ALL || (variants == BENCH_VARIANTS_SOME && by_default);
}

#endif
