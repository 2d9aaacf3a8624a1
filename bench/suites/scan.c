/* A few experts at every batch size, several times over, with every sample kept in a folder. */
#include "bench/suites/suite.h"

#include "bench/harness/experts.h"
#include "bench/harness/folder.h"
#include "bench/harness/status.h"
#include "reference/reference.h"

#include <inttypes.h>

enum {
    EXPERTS = 8,
    ITERATIONS = 20
};

typedef enum file_id {
    SAMPLES,
    REPEATS,
    RESULTS,
    FILE_COUNT
} file_id;

static const char *const file_names[FILE_COUNT] = {"samples.csv", "repeats.csv", "results.csv"};

/* What the repeats so far have shown of one batch size. */
typedef struct history {
    bench_trial trial;
    double median_us[BENCH_MAX_REPEATS], floor_us[BENCH_MAX_REPEATS];
} history;

typedef struct scan_bench {
    const bench_session *session;
    const bench_counts *tokens;
    int repeats, iterations;
    bench_experts experts;
    bench_ops ops;
    bench_pool floor;
    bench_mirror x;
    void *y[2]; /* The first expert's, which is checked, and that of the others. */
    bench_rows checked;
    double *expected;
    history *histories;
    int64_t batch; /* In hand. */
    bench_path folder, paths[FILE_COUNT];
    bench_records files[FILE_COUNT];
} scan_bench;

static const char *output_folder(const bench_options *options) {
    return options->output ? options->output : "ffk-scan";
}

static ffk_view batch_at(const scan_bench *self, void *data) {
    return bench_view(data, self->experts.format->x_type, self->batch, self->experts.hidden);
}

static ffk_status call_expert(const void *user, int expert) {
    const scan_bench *self = user;
    const ffk_view x = batch_at(self, self->x.device), y = batch_at(self, self->y[expert > 0]);
    return ffk_run(self->ops.ops[expert], self->session->rig->stream,
                   &(ffk_args){FFK_SIZED(ffk_args), .x = &x, .y = &y});
}

static bench_case begin_case(scan_bench *self, int64_t tokens) {
    const bench_experts *experts = &self->experts;
    return (bench_case){
        .suite = "scan",
        .op = "ffn",
        .format = experts->format->name,
        .shape = {experts->hidden, experts->intermediate},
        .hidden = experts->hidden,
        .intermediate = experts->intermediate,
        .tokens = tokens,
        .experts = experts->count,
        .mode = BENCH_CHAINED,
        .pool = &self->floor,
    };
}

static ffk_status write_samples(scan_bench *self, int repeat, const double *samples) {
    for (int i = 0; i < self->iterations; i++) {
        const bench_field fields[] = {
            {"repeat", .number = repeat + 1, .digits = 15},
            {"tokens", .number = (double)self->batch, .digits = 15},
            {"iteration", .number = i + 1, .digits = 15},
            {"time_us", .number = samples[i], .digits = 6},
        };
        BENCH_TRY(bench_records_write(&self->files[SAMPLES], fields, BENCH_COUNT(fields)));
    }
    return FFK_OK;
}

/* A row of the repeat's table, on the terminal and in its file. */
static ffk_status write_summary(scan_bench *self, int repeat, const bench_case *result,
                                const bench_summary *times, bool with_heading) {
    const double tokens = (double)result->tokens;
    const double operations = 6 * (double)result->hidden * (double)result->intermediate * tokens;
    const bench_field fields[] = {
        {"repeat", .number = repeat + 1, .digits = 15},
        {"tokens", .number = tokens, .digits = 15},
        {"median_us", .number = times->p50, .digits = 6},
        {"mean_us", .number = times->mean, .digits = 6},
        {"min_us", .number = times->min, .digits = 6},
        {"max_us", .number = times->max, .digits = 6},
        {"floor_us", .number = result->floor_us, .digits = 6},
        {"tokens_per_s", .number = 1e6 * tokens / times->p50, .digits = 6},
        {"tflop_per_s", .number = 1e-6 * operations / times->p50, .digits = 3},
        {"error", .number = result->trials[0].error, .digits = 3},
    };
    const int count = BENCH_COUNT(fields);
    for (int i = 1; with_heading && i < count; i++)
        printf("%13s%s", fields[i].name, i + 1 < count ? "" : "\n");
    for (int i = 1; i < count; i++)
        printf("%13.*g", fields[i].digits, fields[i].number);
    puts(bench_trial_is_right(&result->trials[0]) ? "" : " WRONG");
    fflush(stdout);
    return bench_records_write(&self->files[REPEATS], fields, count);
}

static ffk_status run_batch(scan_bench *self, int repeat, int index) {
    bench_rig *rig = self->session->rig;
    history *past = &self->histories[index];
    double samples[BENCH_MAX_REPEATS];
    self->batch = self->tokens->values[index];
    const ffk_view x = batch_at(self, self->x.device), y = batch_at(self, self->y[0]);
    bench_case result = begin_case(self, self->batch);
    bench_trial *trial = bench_case_add(
        &result, BENCH_MAIN, "ffk", "", (bench_work){call_expert, self, self->ops.count},
        (bench_answer){y, &self->checked, self->expected, bench_experts_tolerance(&self->experts)});
    trial->samples = samples;
    bench_trial_explain(trial, self->ops.ops[0], rig->stream,
                        &(ffk_args){FFK_SIZED(ffk_args), .x = &x, .y = &y},
                        self->session->options->tune);
    BENCH_TRY(bench_case_measure(rig, &result));
    trial->samples = NULL;
    if (trial->status != FFK_OK)
        return ffk_set_last_error(trial->status, trial->note);
    const double earlier_error = repeat > 0 ? past->trial.error : 0;
    past->trial = *trial;
    past->trial.error = reference_worse(trial->error, earlier_error);
    past->median_us[repeat] = trial->median_us;
    past->floor_us[repeat] = result.floor_us;
    BENCH_TRY(write_samples(self, repeat, samples));
    const bench_summary times = bench_summarize(samples, self->iterations);
    return write_summary(self, repeat, &result, &times, index == 0);
}

static ffk_status run_repeats(scan_bench *self) {
    for (int repeat = 0; repeat < self->repeats; repeat++) {
        printf("Repeat %d of %d: one expert's call, over %d iterations.\n", repeat + 1,
               self->repeats, self->iterations);
        self->floor.floor_us[BENCH_CHAINED] = 0;
        for (int i = 0; i < self->tokens->count; i++)
            BENCH_TRY(run_batch(self, repeat, i));
        putchar('\n');
    }
    return FFK_OK;
}

/* The ordinary rows, in which a repeat's median is one sample. */
static ffk_status report_batches(scan_bench *self) {
    bench_report_begin_table(self->session->report);
    for (int i = 0; i < self->tokens->count; i++) {
        history *past = &self->histories[i];
        bench_case result = begin_case(self, self->tokens->values[i]);
        bench_trial_summarize(&past->trial, past->median_us, self->repeats);
        result.trials[result.trial_count++] = past->trial;
        result.floor_us = bench_median(past->floor_us, self->repeats);
        result.also_to = &self->files[RESULTS];
        BENCH_TRY(bench_report_case(self->session->report, &result));
    }
    return FFK_OK;
}

static ffk_status create_data(scan_bench *self) {
    bench_rig *rig = self->session->rig;
    const bench_experts *experts = &self->experts;
    const ffk_type type = experts->format->x_type;
    const int64_t hidden = experts->hidden, most = self->tokens->values[self->tokens->count - 1];
    const int cold = bench_cold_copies(rig, experts->expert_bytes);
    BENCH_TRY(bench_pool_create_random(
        rig, experts->expert_bytes, cold < experts->count ? cold : experts->count, &self->floor));
    BENCH_TRY(bench_mirror_create(rig, type, most * hidden, 1, 1, &self->x));
    self->checked = bench_sample_rows(self->tokens);
    self->y[0] = bench_allocate(rig, FFK_MEMORY_DEVICE, self->x.bytes);
    self->y[1] = bench_allocate(rig, FFK_MEMORY_DEVICE, self->x.bytes);
    self->expected = bench_allocate(rig, FFK_MEMORY_HOST,
                                    (size_t)(self->checked.count * hidden) * sizeof(double));
    self->histories =
        bench_allocate(rig, FFK_MEMORY_HOST, (size_t)self->tokens->count * sizeof(history));
    char *gathered =
        bench_gather_rows(rig, &self->checked, self->x.host, reference_bytes(type, hidden));
    if (!self->y[0] || !self->y[1] || !self->expected || !self->histories || !gathered)
        return FFK_ERROR_OUT_OF_MEMORY;
    BENCH_TRY(bench_experts_reference(experts, 0, gathered, self->checked.count, self->expected));
    return bench_experts_add_ffns(experts, most, &self->ops);
}

static ffk_status open_files(scan_bench *self) {
    const bench_experts *experts = &self->experts;
    char stem[64];
    snprintf(stem, sizeof stem, "%" PRId64 "x%" PRId64 "-%s", experts->hidden,
             experts->intermediate, experts->format->name);
    BENCH_TRY(bench_folder_claim(output_folder(self->session->options), stem, &self->folder));
    for (int id = 0; id < FILE_COUNT; id++) {
        BENCH_TRY(bench_path_join(self->folder.text, file_names[id], &self->paths[id]));
        BENCH_TRY(bench_records_open(self->paths[id].text, false, &self->files[id]));
    }
    printf("Scanning %d experts on %s. Results go to %s.\n\n", experts->count,
           self->session->report->device, self->folder.text);
    return FFK_OK;
}

static ffk_status run_scan(scan_bench *self, const bench_format *format, bench_shape shape) {
    bench_rig *rig = self->session->rig;
    BENCH_TRY(bench_experts_create(
        rig, format, shape, bench_or(self->session->options->experts, EXPERTS), &self->experts));
    BENCH_TRY(create_data(self));
    BENCH_TRY(open_files(self));
    rig->repeats = self->iterations;
    ffk_status status = run_repeats(self);
    rig->repeats = self->repeats;
    return status == FFK_OK ? report_batches(self) : status;
}

static ffk_status run_format(const bench_session *session, const bench_format *format,
                             bench_shape shape) {
    const bench_counts usual = {9, {1, 2, 4, 8, 16, 32, 64, 128, 256}};
    scan_bench self = {
        .session = session,
        .tokens = bench_tokens_or(session, &usual),
        .repeats = session->rig->repeats,
        .iterations = bench_or(session->options->iterations, ITERATIONS),
    };
    ffk_status status = run_scan(&self, format, shape);
    bench_release_all(session->rig);
    bench_ops_destroy(&self.ops);
    for (int id = 0; id < FILE_COUNT; id++) {
        ffk_status closed = bench_records_close(&self.files[id]);
        status = status == FFK_OK ? closed : status;
    }
    return status;
}

static ffk_status run_shape(const bench_session *session, bench_shape shape) {
    if (!bench_wants_impl(session, BENCH_IMPL_FFK) || !bench_wants_mode(session, BENCH_CHAINED))
        return FFK_OK;
    return bench_each_format(session, (bench_usual){{bench_format_of(FFK_TYPE_F32, false)}}, shape,
                             run_format);
}

static ffk_status check(const bench_session *session) {
    BENCH_TRY(bench_check_separate_experts("scan", session->options->experts));
    return bench_folder_ensure(output_folder(session->options));
}

const bench_suite bench_scan_suite = {
    .unnamed = BENCH_NEVER,
    .shapes = {1, {{7168, 2048}}},
    .cpu_shapes = 1,
    .cpu_repeats = 3,
    .gpu_repeats = 3,
    .check = check,
    .run = run_shape,
};
