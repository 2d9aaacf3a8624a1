#include "bench/harness/report.h"

#include "bench/harness/cpu_floor.h"
#include "bench/harness/status.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

void bench_report_set_rig(bench_report *report, const bench_rig *rig) {
    report->rig = rig;
    if (rig->gpu)
        snprintf(report->device, sizeof report->device, "cuda:%d", rig->info.ordinal);
    else
        snprintf(report->device, sizeof report->device, "cpu");
}

ffk_status bench_report_open(const bench_rig *rig, const bench_options *options,
                             bench_report *report) {
    *report = (bench_report){.start_us = bench_now_us()};
    bench_report_set_rig(report, rig);
    BENCH_TRY(bench_records_open(options->csv_path, false, &report->csv));
    BENCH_TRY(bench_records_open(options->json_path, true, &report->json));
    if (bench_records_collide(&report->csv, &report->json))
        return bench_fail(FFK_ERROR_INVALID, "--csv and --json are both '%s'; they must differ",
                          options->csv_path);
    return FFK_OK;
}

static bool is_ffk(const bench_trial *trial) {
    return trial->role != BENCH_PEER && trial->role != BENCH_YARDSTICK;
}

static bool loses(const bench_case *result, const bench_trial *trial) {
    const bench_trial *peer = bench_case_best(result, BENCH_PEER);
    return trial->role == BENCH_MAIN && bench_trial_is_right(trial) && peer &&
           trial->median_us > peer->median_us;
}

static const char *verdict(const bench_case *result, const bench_trial *trial) {
    if (trial->status != FFK_OK)
        return is_ffk(trial) ? "FAILED" : "MISSING";
    if (!bench_trial_is_right(trial))
        return "WRONG";
    return loses(result, trial) ? "LOSS" : "ok";
}

static const char *or_empty(const char *text) {
    return text ? text : "";
}

static double or_missing(double number) {
    return number > 0 ? number : NAN;
}

static ffk_status write_row(bench_report *report, const bench_case *result,
                            const bench_trial *trial) {
    const bench_trial *peer = bench_case_best(result, BENCH_PEER);
    const bench_service service = result->service ? *result->service : (bench_service){0};
    bool ran = trial->status == FFK_OK;
    const bench_field fields[] = {
        {"suite", .text = result->suite},
        {"op", .text = result->op},
        {"format", .text = result->format},
        {"hidden", .number = (double)result->hidden, .digits = 15},
        {"intermediate", .number = (double)result->intermediate, .digits = 15},
        {"experts", .number = result->experts ? result->experts : 1, .digits = 15},
        {"tokens", .number = (double)result->tokens, .digits = 15},
        {"impl", .text = trial->impl},
        {"device", .text = report->device},
        {"mode", .text = bench_mode_names[result->mode]},
        {"median_us", .number = ran ? trial->median_us : NAN, .digits = 6},
        {"floor_us", .number = result->floor_us, .digits = 6},
        {"error", .number = ran ? trial->error : NAN, .digits = 3},
        {"variant", .text = trial->variant},
        {"scales", .text = or_empty(result->scales)},
        {"output", .text = or_empty(result->output)},
        {"spread", .number = ran ? trial->spread : NAN, .digits = 2},
        {"target_us", .number = NAN}, /* Scripts read the columns by their places. */
        {"best_peer_us", .number = peer ? peer->median_us : NAN, .digits = 6},
        {"verdict", .text = verdict(result, trial)},
        {"tolerance", .number = trial->answer.tolerance, .digits = 3},
        {"bytes", .number = (double)result->pool->bytes, .digits = 15},
        {"copies", .number = trial->work.copies, .digits = 15},
        {"device_name", .text = report->rig->info.name},
        {"kernels", .text = trial->kernels},
        {"note", .text = trial->note},
        {"top_k", .number = or_missing(result->top_k), .digits = 15},
        {"routing", .text = or_empty(result->routing)},
        {"memory", .text = or_empty(result->memory)},
        {"callers", .number = or_missing(service.callers), .digits = 15},
        {"requests", .number = or_missing(service.requests), .digits = 15},
        {"requests_per_s", .number = or_missing(service.requests_per_s), .digits = 6},
        {"latency_ratio", .number = or_missing(service.latency_ratio), .digits = 4},
        {"mean_us", .number = or_missing(service.latency.mean), .digits = 6},
        {"min_us", .number = or_missing(service.latency.min), .digits = 6},
        {"max_us", .number = or_missing(service.latency.max), .digits = 6},
        {"p50_us", .number = or_missing(service.latency.p50), .digits = 6},
        {"p90_us", .number = or_missing(service.latency.p90), .digits = 6},
        {"p95_us", .number = or_missing(service.latency.p95), .digits = 6},
        {"p99_us", .number = or_missing(service.latency.p99), .digits = 6},
    };
    if (result->also_to)
        BENCH_TRY(bench_records_write(result->also_to, fields, BENCH_COUNT(fields)));
    BENCH_TRY(bench_records_write(&report->csv, fields, BENCH_COUNT(fields)));
    return bench_records_write(&report->json, fields, BENCH_COUNT(fields));
}

static void print_heading(const bench_report *report) {
    const bench_rig *rig = report->rig;
    printf("%s: %s (%s: %d). Microseconds per call, median of %d.\n", report->device,
           rig->info.name, rig->gpu ? "multiprocessors" : "threads", rig->info.processors,
           rig->repeats);
    printf("%-9s %-7s %-11s %6s %-8s %8s %8s %6s  %-8s %8s %7s %7s\n", "suite", "format", "shape",
           "tokens", "mode", "ffk", "floor", "/floor", "peer", "time", "speedup", "error");
}

static void print_figure(double value, int width) {
    if (value > 0)
        printf(" %*.*f", width, value < 1000 ? 2 : 0, value);
    else
        printf(" %*s", width, "-");
}

static void print_verdict(const bench_case *result, const bench_trial *trial) {
    const char *text = verdict(result, trial);
    if (strcmp(text, "ok") != 0)
        printf(" %s", text);
}

/* The fixed columns show one rival. After them come ffk's variants, the other libraries, and
 * whatever is missing or wrong. */
static bool is_aside(const bench_trial *trial, const bench_trial *shown) {
    if (is_ffk(trial))
        return trial->role == BENCH_VARIANT;
    return !bench_trial_is_right(trial) || strcmp(trial->impl, shown->impl) != 0;
}

static void print_aside(const bench_case *result, const bench_trial *trial, double main_us) {
    printf(" | %s", trial->role == BENCH_VARIANT ? trial->variant : trial->impl);
    if (trial->role == BENCH_PEER && trial->variant[0])
        printf(" %s", trial->variant);
    if (trial->status == FFK_OK)
        print_figure(trial->median_us, 0);
    if (trial->status == FFK_OK && !is_ffk(trial) && main_us > 0)
        printf(" (%.2fx)", trial->median_us / main_us);
    print_verdict(result, trial);
}

static void print_columns(const bench_case *result, const bench_trial *main,
                          const bench_trial *peer) {
    char shape[48];
    snprintf(shape, sizeof shape, "%" PRId64 "x%" PRId64, result->shape.first,
             result->shape.second);
    double main_us = main ? main->median_us : 0, peer_us = peer ? peer->median_us : 0;
    printf("%-9s %-7s %-11s %6" PRId64 " %-8s", result->suite, result->format, shape,
           result->tokens, bench_mode_names[result->mode]);
    print_figure(main_us, 8);
    print_figure(result->floor_us, 8);
    print_figure(main_us / result->floor_us, 6);
    printf("  %-8s", peer ? peer->impl : "-");
    print_figure(peer_us, 8);
    print_figure(main_us > 0 ? peer_us / main_us : 0, 7);
    if (main && main->status == FFK_OK)
        printf(" %7.1e", main->error);
    else
        printf(" %7s", "-");
    if (result->scales)
        printf(" %s %s", result->scales, result->output);
    if (result->routing)
        printf(" %s, %d of %d", result->routing, result->top_k, result->experts);
    if (result->memory)
        printf(" %s", result->memory);
}

static void print_service(const bench_case *result) {
    const bench_service *service = result->service;
    const bench_summary *latency = &service->latency;
    if (result->top_k > 0)
        printf("    gathered:");
    else
        printf("    %d thread%s:", service->callers, service->callers == 1 ? "" : "s");
    printf(" %.0f requests/s. Latency: mean %.1f (%.2f x serial), min %.1f, P50 %.1f, P90 %.1f, "
           "P95 %.1f, P99 %.1f, max %.1f\n",
           service->requests_per_s, latency->mean, service->latency_ratio, latency->min,
           latency->p50, latency->p90, latency->p95, latency->p99, latency->max);
}

static void print_case(const bench_report *report, const bench_case *result) {
    const bench_trial *trials = result->trials, *end = trials + result->trial_count;
    const bench_trial *main = trials->role == BENCH_MAIN ? trials : NULL;
    const bench_trial *peer = bench_case_best(result, BENCH_PEER);
    const bench_trial *shown = peer ? peer : bench_case_best(result, BENCH_YARDSTICK);
    print_columns(result, main, shown);
    if (result->label)
        printf(" %s: %s", report->device, result->label);
    if (main)
        print_verdict(result, main);
    for (const bench_trial *trial = trials; trial < end; trial++)
        if (is_aside(trial, shown))
            print_aside(result, trial, main ? main->median_us : 0);
    puts(bench_pool_is_cold(report->rig, result->pool) ? "" : " | too small to stay cold");
    if (result->service && trials->status == FFK_OK)
        print_service(result);
    for (const bench_trial *trial = trials; trial < end; trial++) {
        if (trial->role != BENCH_PLAN)
            continue;
        printf("    %-8s", trial->variant);
        print_figure(trial->median_us, 8);
        print_verdict(result, trial);
        printf("%s %s\n", trial == bench_case_best(result, BENCH_PLAN) ? "*" : " ", trial->kernels);
    }
}

static void tally(bench_report *report, const bench_case *result, const bench_trial *trial) {
    report->rows++;
    report->losses += loses(result, trial);
    if (!bench_trial_is_right(trial))
        ++*(is_ffk(trial) ? &report->failures : &report->missing);
    /* One cause, such as a library that is absent, takes out many rows. */
    if (trial->status != FFK_OK && strcmp(trial->note, report->last_note) != 0) {
        fprintf(stderr, "ffk bench: %s%s%s: %s\n", trial->impl, trial->variant[0] ? " " : "",
                trial->variant, trial->note);
        memcpy(report->last_note, trial->note, sizeof report->last_note);
    }
}

void bench_report_begin_table(bench_report *report) {
    report->heading_repeats = 0;
}

ffk_status bench_report_case(bench_report *report, const bench_case *result) {
    if (result->trial_count == 0)
        return FFK_OK;
    if (report->heading_repeats != report->rig->repeats)
        print_heading(report);
    report->heading_repeats = report->rig->repeats;
    print_case(report, result);
    fflush(stdout);
    for (int i = 0; i < result->trial_count; i++) {
        tally(report, result, &result->trials[i]);
        BENCH_TRY(write_row(report, result, &result->trials[i]));
    }
    return FFK_OK;
}

ffk_status bench_report_close(bench_report *report) {
    if (report->rows > 0)
        printf("%d rows in %.1f s. Lost to a peer: %d. Wrong or failed: %d. "
               "Peers missing or wrong: %d.\n",
               report->rows, (bench_now_us() - report->start_us) / 1e6, report->losses,
               report->failures, report->missing);
    ffk_status csv = bench_records_close(&report->csv), json = bench_records_close(&report->json);
    return json != FFK_OK ? json : csv;
}

void bench_show_progress(const char *what, int done, int total) {
    if (!isatty(STDERR_FILENO))
        return;
    fputs("\r\033[K", stderr);
    if (done < total)
        fprintf(stderr, "%s: %d of %d", what, done + 1, total);
}
