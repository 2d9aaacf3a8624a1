/* Times the implementations of one case, and checks their answers.
 *
 * Calls keep the same x rather than take the last y. A gated FFN is quadratic in its input, so fed
 * its own output it reaches zero or infinity within a few calls. They depend on each other all the
 * same: no kernel may read x or write y before the one ahead of it on the stream has ended. */
#ifndef FFK_BENCH_HARNESS_MEASURE_H
#define FFK_BENCH_HARNESS_MEASURE_H

#include "bench/harness/options.h"
#include "bench/harness/records.h"
#include "bench/harness/rig.h"
#include "bench/harness/statistics.h"

enum {
    BENCH_MAX_PLANS = 128,
    BENCH_MAX_TRIALS = BENCH_MAX_PLANS + 24,
    BENCH_MAX_CHECKED_ROWS = 2 * BENCH_MAX_LIST + 1
};

/* The rows of an output that are checked, in rising order. */
typedef struct bench_rows {
    int count;
    int64_t index[BENCH_MAX_CHECKED_ROWS];
} bench_rows;

/* The first row, and the middle and the last row of an output of each of these heights. */
bench_rows bench_sample_rows(const bench_counts *heights);

/* Those rows of a dense matrix in host memory, side by side in the rig's memory; or NULL. */
char *bench_gather_rows(bench_rig *rig, const bench_rows *rows, const char *matrix,
                        size_t row_bytes);

typedef struct bench_answer {
    ffk_view y;             /* Dense, on the device. A call on the first copy writes it. */
    const bench_rows *rows; /* Those past the end of y are left out. NULL: nothing to check. */
    const double *expected; /* [rows->count, y.cols] */
    double tolerance;
} bench_answer;

typedef enum bench_role {
    BENCH_MAIN,     /* ffk with its default options. */
    BENCH_VARIANT,  /* ffk with other options. */
    BENCH_PLAN,     /* ffk held to one of its plans. */
    BENCH_PEER,     /* Does the same job, so ffk can lose to it. */
    BENCH_YARDSTICK /* Does another job, and is shown for scale. */
} bench_role;

/* One implementation in one case, and so one row of the results. */
typedef struct bench_trial {
    bench_role role;
    const char *impl;
    char variant[32], kernels[512];
    bench_work work;
    bench_answer answer;
    double *samples; /* Optional: it gets every sample, in the order in which they were taken. */

    ffk_status status; /* If it is not FFK_OK, `note` says why and there are no figures. */
    char note[256];
    double median_us, error;
    double spread; /* The interquartile range of the samples over their median. */
} bench_trial;

/* How requests were served. The figures are 0 if they could not be. */
typedef struct bench_service {
    int callers, requests;
    double requests_per_s;
    bench_summary latency;
    double latency_ratio; /* The mean over that of one caller. */
} bench_service;

typedef struct bench_case {
    const char *suite, *op, *format;
    const char *label; /* For the table, where a suite has several kinds of case. */
    bench_shape shape; /* As --shapes spells it. */
    int64_t hidden, intermediate, tokens;
    const char *scales, *output;  /* NULL where the format says it all. */
    int experts, top_k;           /* 0 for a dense layer. */
    const char *routing;          /* How tokens spread over the experts; or NULL. */
    const char *memory;           /* The kind of host memory that x and y are in; or NULL. */
    const bench_service *service; /* Or NULL. */
    bench_records *also_to;       /* Optional: one more file for the rows. */
    bench_mode mode;
    bench_pool *pool; /* What the floor reads. */
    int launches;     /* In BENCH_HOST mode, the floor is this many launches of an empty kernel. */

    double floor_us;
    int trial_count;
    bench_trial trials[BENCH_MAX_TRIALS];
} bench_case;

bench_trial *bench_case_add(bench_case *self, bench_role role, const char *impl,
                            const char *variant, bench_work work, bench_answer answer);

/* Takes the trial out of the case, with ffk_last_error() as the reason, unless `status` is OK. */
void bench_trial_set_status(bench_trial *trial, ffk_status status);

/* Sets the trial's figures from its samples, which it sorts. */
void bench_trial_summarize(bench_trial *trial, double *samples, int count);

/* The time of a plain read of one of the pool's copies: a CPU's next sample, or a GPU's median. */
ffk_status bench_sample_read(bench_rig *rig, bench_pool *pool, double *time_us);

/* Fails only if the floor cannot be measured. A trial that fails keeps its own status. */
ffk_status bench_case_measure(bench_rig *rig, bench_case *self);

static inline bool bench_trial_is_right(const bench_trial *trial) {
    return trial->status == FFK_OK && trial->error <= trial->answer.tolerance;
}

/* The fastest trial in that role that gave the right answer, or NULL. */
const bench_trial *bench_case_best(const bench_case *self, bench_role role);

#endif
