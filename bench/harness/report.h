/* Where results go: a line of the table for each case, and a row in the files for each trial. */
#ifndef FFK_BENCH_HARNESS_REPORT_H
#define FFK_BENCH_HARNESS_REPORT_H

#include "bench/harness/measure.h"
#include "bench/harness/records.h"

typedef struct bench_report {
    const bench_rig *rig;
    char device[24];
    bench_records csv, json;
    double start_us;
    int heading_repeats; /* Those that the table in hand speaks of; 0 before its heading. */
    int rows, losses;
    int failures; /* ffk's rows that are wrong or could not run. */
    int missing;  /* The same for peers. */
    char last_note[256];
} bench_report;

/* Close the report even if opening failed. */
ffk_status bench_report_open(const bench_rig *rig, const bench_options *options,
                             bench_report *report);
/* Later cases are this rig's. */
void bench_report_set_rig(bench_report *report, const bench_rig *rig);
/* The next case comes under a heading. */
void bench_report_begin_table(bench_report *report);
ffk_status bench_report_case(bench_report *report, const bench_case *result);
ffk_status bench_report_close(bench_report *report);

/* On a terminal, keeps one line of stderr up to date, and clears it when `done` is `total`. */
void bench_show_progress(const char *what, int done, int total);

#endif
