#include "bench/bench.h"

#include "bench/harness/status.h"
#include "bench/peers/gpu/gemm.h"
#include "bench/suites/suite.h"

enum {
    EXIT_FAILED = 1,
    EXIT_BAD_INPUT = 2
};

static const bench_suite *const suites[BENCH_SUITE_COUNT] = {
    [BENCH_SUITE_FFN] = &bench_ffn_suite,
    [BENCH_SUITE_DEQUANT] = &bench_dequant_suite,
    [BENCH_SUITE_INT8] = &bench_int8_suite,
    [BENCH_SUITE_PIPELINE] = &bench_pipeline_suite,
    [BENCH_SUITE_MOE] = &bench_moe_suite,
    [BENCH_SUITE_SERVING] = &bench_serving_suite,
    [BENCH_SUITE_ROUNDTRIP] = &bench_roundtrip_suite,
    [BENCH_SUITE_SCAN] = &bench_scan_suite,
};

static int complain(int exit_status) {
    fprintf(stderr, "ffk bench: %s\n", ffk_last_error());
    return exit_status;
}

static ffk_status run_suite(const bench_session *session, const bench_suite *suite) {
    int usual_repeats = session->rig->gpu ? suite->gpu_repeats : suite->cpu_repeats;
    session->rig->repeats =
        bench_or(session->options->repeats, bench_or(usual_repeats, BENCH_DEFAULT_REPEATS));
    bench_shapes shapes = session->options->shapes;
    if (shapes.count == 0) {
        shapes = suite->shapes;
        shapes.count = session->rig->gpu ? shapes.count : suite->cpu_shapes;
    }
    for (int i = 0; i < shapes.count; i++) {
        BENCH_TRY(suite->run(session, shapes.values[i]));
        bench_release_all(session->rig);
    }
    return FFK_OK;
}

static bool wants_suite(const bench_options *options, int id) {
    if (options->suites.any)
        return options->suites.has[id];
    bench_unnamed unnamed = suites[id]->unnamed;
    return unnamed == BENCH_ALWAYS || (unnamed == BENCH_WITHOUT_SHAPES && !options->shapes.count);
}

static ffk_status check_suites(const bench_session *session) {
    for (int i = 0; i < BENCH_SUITE_COUNT; i++)
        if (wants_suite(session->options, i) && suites[i]->check)
            BENCH_TRY(suites[i]->check(session));
    return FFK_OK;
}

static int run_suites(const bench_session *session) {
    for (int i = 0; i < BENCH_SUITE_COUNT; i++)
        if (wants_suite(session->options, i) && run_suite(session, suites[i]) != FFK_OK)
            return complain(EXIT_FAILED);
    if (session->report->rows == 0) {
        bench_fail(FFK_ERROR_INVALID,
                   "--impl and --modes leave nothing to measure on %s; see 'ffk bench --help'",
                   session->report->device);
        return complain(EXIT_BAD_INPUT);
    }
    return session->report->failures ? EXIT_FAILED : 0;
}

static int run_on_rig(const bench_options *options, bench_rig *rig) {
    bench_report report;
    const bench_session session = {options, rig, &report};
    if (check_suites(&session) != FFK_OK)
        return complain(EXIT_BAD_INPUT);
    int exit_status = bench_report_open(rig, options, &report) == FFK_OK ? run_suites(&session)
                                                                         : complain(EXIT_BAD_INPUT);
    if (bench_report_close(&report) != FFK_OK && exit_status == 0)
        return complain(EXIT_FAILED);
    return exit_status;
}

int ffk_bench_main(int argc, char **argv) {
    bench_options options;
    if (bench_parse_options(argc, argv, &options) != FFK_OK)
        return complain(EXIT_BAD_INPUT);
    if (options.help) {
        bench_print_help();
        return 0;
    }
    ffk_context *context;
    ffk_status status = ffk_context_create(&options.context, &context);
    if (status != FFK_OK)
        return complain(status == FFK_ERROR_INVALID ? EXIT_BAD_INPUT : EXIT_FAILED);
    bench_rig rig;
    int exit_status = bench_rig_open(context, BENCH_DEFAULT_REPEATS, &rig) == FFK_OK
                          ? run_on_rig(&options, &rig)
                          : complain(EXIT_FAILED);
    bench_rig_close(&rig);
    bench_cublaslt_close(rig.cublaslt);
    ffk_context_destroy(context);
    return exit_status;
}
