#include "bench/harness/measure.h"

#include "bench/harness/cpu_floor.h"
#include "bench/harness/gpu/gpu.h"
#include "bench/harness/status.h"
#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    SAMPLES_IN_A_TURN = 3,
    MOST_TRIALS_IN_TURNS = 16
};

/* The gap between two replays, a few microseconds, is lost in one of this length. */
static const double least_replay_us = 500;
static const double least_cpu_sample_us = 2000;
/* Few enough that the driver's queue never fills and makes a call wait for the device. */
static const int host_sample_calls = 16;

static void insert_row(bench_rows *rows, int64_t row) {
    int at = 0;
    while (at < rows->count && rows->index[at] < row)
        at++;
    if (at < rows->count && rows->index[at] == row)
        return;
    memmove(&rows->index[at + 1], &rows->index[at], (size_t)(rows->count++ - at) * sizeof row);
    rows->index[at] = row;
}

bench_rows bench_sample_rows(const bench_counts *heights) {
    bench_rows rows = {.count = 1};
    for (int i = 0; i < heights->count; i++) {
        insert_row(&rows, heights->values[i] / 2);
        insert_row(&rows, heights->values[i] - 1);
    }
    return rows;
}

char *bench_gather_rows(bench_rig *rig, const bench_rows *rows, const char *matrix,
                        size_t row_bytes) {
    char *gathered = bench_allocate(rig, FFK_MEMORY_HOST, (size_t)rows->count * row_bytes);
    for (size_t i = 0; gathered && i < (size_t)rows->count; i++)
        memcpy(gathered + i * row_bytes, matrix + (size_t)rows->index[i] * row_bytes, row_bytes);
    return gathered;
}

bench_trial *bench_case_add(bench_case *self, bench_role role, const char *impl,
                            const char *variant, bench_work work, bench_answer answer) {
    bench_trial *trial = &self->trials[self->trial_count++];
    *trial = (bench_trial){.role = role, .impl = impl, .work = work, .answer = answer};
    snprintf(trial->variant, sizeof trial->variant, "%s", variant);
    return trial;
}

void bench_trial_set_status(bench_trial *trial, ffk_status status) {
    if (status == FFK_OK)
        return;
    trial->status = status;
    snprintf(trial->note, sizeof trial->note, "%s", ffk_last_error());
}

const bench_trial *bench_case_best(const bench_case *self, bench_role role) {
    const bench_trial *best = NULL;
    for (const bench_trial *trial = self->trials; trial < self->trials + self->trial_count; trial++)
        if (trial->role == role && bench_trial_is_right(trial) &&
            (!best || trial->median_us < best->median_us))
            best = trial;
    return best;
}

void bench_trial_summarize(bench_trial *trial, double *samples, int count) {
    if (trial->samples)
        memcpy(trial->samples, samples, (size_t)count * sizeof *samples);
    const bench_summary summary = bench_summarize(samples, count);
    trial->median_us = summary.p50;
    trial->spread = summary.spread;
}

/* Compares the checked rows and then overwrites them with NaN, so that no trial can pass on what
 * another wrote. */
static ffk_status take_answer(bench_rig *rig, const bench_answer *answer, double *error) {
    *error = 0;
    if (!answer->rows)
        return FFK_OK;
    size_t bytes = reference_bytes(answer->y.type, answer->y.cols);
    ffk_view row = answer->y;
    row.rows = 1;
    row.data = malloc(bytes);
    if (!row.data)
        return bench_fail(FFK_ERROR_OUT_OF_MEMORY, "no memory for a row of %zu bytes", bytes);
    ffk_status status = FFK_OK;
    const bench_rows *rows = answer->rows;
    for (int i = 0; i < rows->count && rows->index[i] < answer->y.rows && status == FFK_OK; i++) {
        char *device_row = (char *)answer->y.data + (size_t)rows->index[i] * bytes;
        status = bench_copy(rig, row.data, device_row, bytes);
        if (status != FFK_OK)
            break;
        *error = reference_worse(*error, reference_error(&row, answer->expected + i * row.cols));
        status = bench_copy(rig, device_row, memset(row.data, REFERENCE_NAN_BYTE, bytes), bytes);
    }
    free(row.data);
    return status;
}

/* Lets the work do what it does only once, and leaves its output spoiled. */
static ffk_status call_and_check(bench_rig *rig, bench_trial *trial) {
    BENCH_TRY(take_answer(rig, &trial->answer, &trial->error));
    BENCH_TRY(trial->work.call(trial->work.self, 0));
    BENCH_TRY(ffk_stream_synchronize(rig->stream));
    return take_answer(rig, &trial->answer, &trial->error);
}

/* ---- On the GPU's clock ---------------------------------------------------------------------- */

static ffk_status call_spacer(const void *rig, int copy) {
    (void)copy;
    return bench_gpu_spacer(rig);
}

static ffk_status measure_spacer(bench_rig *rig) {
    double samples[BENCH_MAX_REPEATS];
    bench_work work = {call_spacer, rig, 256};
    BENCH_TRY(bench_gpu_spacer(rig));
    BENCH_TRY(bench_gpu_replay(rig, &work, false, least_replay_us, samples, rig->repeats));
    rig->spacer_us = bench_median(samples, rig->repeats);
    return FFK_OK;
}

/* Takes `count` more samples, and checks the answer before and after. */
static ffk_status replay_some(bench_rig *rig, bench_mode mode, bench_trial *trial, double *samples,
                              int count) {
    const double earlier_error = trial->error;
    double replayed_error;
    bool spaced = mode == BENCH_ISOLATED;
    BENCH_TRY(call_and_check(rig, trial));
    BENCH_TRY(bench_gpu_replay(rig, &trial->work, spaced, least_replay_us, samples, count));
    for (int i = 0; spaced && i < count; i++)
        samples[i] -= rig->spacer_us;
    BENCH_TRY(take_answer(rig, &trial->answer, &replayed_error));
    trial->error = reference_worse(reference_worse(trial->error, replayed_error), earlier_error);
    return FFK_OK;
}

static ffk_status replay_trial(bench_rig *rig, bench_mode mode, bench_trial *trial) {
    double samples[BENCH_MAX_REPEATS];
    BENCH_TRY(replay_some(rig, mode, trial, samples, rig->repeats));
    bench_trial_summarize(trial, samples, rig->repeats);
    return FFK_OK;
}

/* Large products run into the card's power limit, which lowers its clock for whatever comes next.
 * Taking turns spreads that evenly over the trials, if none always follows the same one. */
static void replay_in_turns(bench_rig *rig, bench_case *self) {
    double samples[MOST_TRIALS_IN_TURNS][BENCH_MAX_REPEATS] = {{0}};
    for (int taken = 0; taken < rig->repeats; taken += SAMPLES_IN_A_TURN) {
        const int left = rig->repeats - taken,
                  count = left < SAMPLES_IN_A_TURN ? left : SAMPLES_IN_A_TURN;
        int32_t order[MOST_TRIALS_IN_TURNS];
        reference_shuffle((uint64_t)taken, self->trial_count, order);
        for (int i = 0; i < self->trial_count; i++) {
            bench_trial *trial = &self->trials[order[i]];
            if (trial->status == FFK_OK)
                bench_trial_set_status(
                    trial, replay_some(rig, self->mode, trial, samples[order[i]] + taken, count));
        }
    }
    for (int i = 0; i < self->trial_count; i++)
        if (self->trials[i].status == FFK_OK)
            bench_trial_summarize(&self->trials[i], samples[i], rig->repeats);
}

typedef struct reader {
    const bench_rig *rig;
    const bench_pool *pool;
    bool dependent;
} reader;

static ffk_status call_reader(const void *self, int copy) {
    const reader *read = self;
    return bench_gpu_read(read->rig, bench_pool_copy(read->pool, copy), read->pool->bytes,
                          read->dependent);
}

static ffk_status replay_floor(bench_rig *rig, bench_mode mode, bench_pool *pool) {
    double best = INFINITY;
    for (int dependent = 0; dependent <= (int)rig->dependent_launch; dependent++) {
        reader read = {rig, pool, dependent};
        bench_trial trial = {.work = {call_reader, &read, pool->copies}};
        BENCH_TRY(replay_trial(rig, mode, &trial));
        best = fmin(best, trial.median_us);
    }
    pool->floor_us[mode] = best;
    return FFK_OK;
}

static ffk_status replay_case(bench_rig *rig, bench_case *self) {
    if (self->mode == BENCH_ISOLATED && rig->spacer_us == 0)
        BENCH_TRY(measure_spacer(rig));
    if (self->pool->floor_us[self->mode] == 0)
        BENCH_TRY(replay_floor(rig, self->mode, self->pool));
    self->floor_us = self->pool->floor_us[self->mode];
    if (self->tokens >= 64 && self->trial_count <= MOST_TRIALS_IN_TURNS) {
        replay_in_turns(rig, self);
        return FFK_OK;
    }
    for (bench_trial *trial = self->trials; trial < self->trials + self->trial_count; trial++)
        if (trial->status == FFK_OK)
            bench_trial_set_status(trial, replay_trial(rig, self->mode, trial));
    return FFK_OK;
}

/* ---- On the host's clock --------------------------------------------------------------------- */

static ffk_status sample_work(bench_rig *rig, const bench_work *work, double *sample) {
    int calls = 0;
    /* Otherwise the first of a library's trials would pay for waking its threads. */
    if (!rig->gpu)
        BENCH_TRY(work->call(work->self, (int)(rig->turn++ % work->copies)));
    double start = bench_now_us();
    do {
        BENCH_TRY(work->call(work->self, (int)(rig->turn++ % work->copies)));
        calls++;
    } while (rig->gpu ? calls < host_sample_calls : bench_now_us() - start < least_cpu_sample_us);
    *sample = (bench_now_us() - start) / calls;
    return ffk_stream_synchronize(rig->stream);
}

typedef struct launcher {
    const bench_rig *rig;
    int launches;
} launcher;

static ffk_status call_launcher(const void *self, int copy) {
    (void)copy;
    const launcher *bare = self;
    for (int i = 0; i < bare->launches; i++)
        BENCH_TRY(bench_gpu_launch_empty(bare->rig));
    return FFK_OK;
}

static ffk_status sample_floor(bench_rig *rig, const bench_case *self, double *sample) {
    if (rig->gpu)
        return sample_work(rig, &(bench_work){call_launcher, &(launcher){rig, self->launches}, 1},
                           sample);
    *sample = bench_cpu_floor_us(rig, self->pool);
    return FFK_OK;
}

/* A host's speed drifts by more than the differences sought, so everything is sampled in turn.
 * `samples` has a row for each trial and a last one for the floor. */
static ffk_status interleave(bench_rig *rig, bench_case *self, double *samples) {
    ptrdiff_t repeats = rig->repeats;
    bench_trial *trials = self->trials;
    double *floor_samples = samples + self->trial_count * repeats;
    for (int i = 0; i < self->trial_count; i++)
        if (trials[i].status == FFK_OK)
            bench_trial_set_status(&trials[i], call_and_check(rig, &trials[i]));
    for (int round = 0; round < repeats; round++) {
        BENCH_TRY(sample_floor(rig, self, &floor_samples[round]));
        for (int i = 0; i < self->trial_count; i++)
            if (trials[i].status == FFK_OK)
                bench_trial_set_status(
                    &trials[i], sample_work(rig, &trials[i].work, &samples[i * repeats + round]));
    }
    self->floor_us = bench_median(floor_samples, rig->repeats);
    for (int i = 0; i < self->trial_count; i++)
        if (trials[i].status == FFK_OK)
            bench_trial_summarize(&trials[i], samples + i * repeats, rig->repeats);
    return FFK_OK;
}

ffk_status bench_sample_read(bench_rig *rig, bench_pool *pool, double *time_us) {
    if (rig->gpu && pool->floor_us[BENCH_CHAINED] == 0)
        BENCH_TRY(replay_floor(rig, BENCH_CHAINED, pool));
    *time_us = rig->gpu ? pool->floor_us[BENCH_CHAINED] : bench_cpu_floor_us(rig, pool);
    return FFK_OK;
}

ffk_status bench_case_measure(bench_rig *rig, bench_case *self) {
    if (self->trial_count == 0)
        return FFK_OK;
    if (rig->gpu && self->mode != BENCH_HOST)
        return replay_case(rig, self);
    double *samples = calloc((size_t)self->trial_count + 1, (size_t)rig->repeats * sizeof(double));
    if (!samples)
        return bench_fail(FFK_ERROR_OUT_OF_MEMORY, "no memory for %d samples", rig->repeats);
    ffk_status status = interleave(rig, self, samples);
    free(samples);
    return status;
}
