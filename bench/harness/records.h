/* Files of records with named fields, as CSV or as a JSON array. Each is flushed when written,
 * and leaves a whole file behind, so an interrupted run keeps what it had finished. */
#ifndef FFK_BENCH_HARNESS_RECORDS_H
#define FFK_BENCH_HARNESS_RECORDS_H

#include <ffk/ffk.h>

#include <stdio.h>

typedef struct bench_field {
    const char *name;
    const char *text; /* NULL for a number. */
    double number;    /* NaN and infinity are written as an empty field, or as null. */
    int digits;       /* Significant ones. */
} bench_field;

typedef struct bench_records {
    FILE *file;
    const char *path;
    bool json;
    bool rewinds; /* An ordinary file, in which the end of the array can be written over. */
    int64_t count;
} bench_records;

/* With a NULL path, the records go nowhere. */
ffk_status bench_records_open(const char *path, bool json, bench_records *records);
ffk_status bench_records_write(bench_records *records, const bench_field *fields, int count);
ffk_status bench_records_close(bench_records *records);

#endif
