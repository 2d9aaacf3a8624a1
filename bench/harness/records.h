/* Files of records with named fields, as CSV or as a JSON array. What a file held stays until there
 * is a first record to put in its place. Each record leaves a whole file behind, so an interrupted
 * run keeps what it had finished. */
#ifndef FFK_BENCH_HARNESS_RECORDS_H
#define FFK_BENCH_HARNESS_RECORDS_H

#include <ffk/ffk.h>

#include <sys/stat.h>

typedef struct bench_field {
    const char *name;
    const char *text; /* NULL for a number. */
    double number;    /* NaN and infinity are written as an empty field, or as null. */
    int digits;       /* Significant ones. */
} bench_field;

typedef struct bench_records {
    const char *path; /* NULL unless the file is open. */
    int descriptor;
    struct stat file;
    bool json;
    bool created; /* It did not exist, and goes again unless it gets a record. */
    int64_t count;
} bench_records;

/* Sees that the file can be written, and changes nothing in it. It refuses a file that is not text,
 * such as a model. With a NULL path, the records go nowhere. Close them even if opening failed. */
ffk_status bench_records_open(const char *path, bool json, bench_records *records);
ffk_status bench_records_write(bench_records *records, const bench_field *fields, int count);
ffk_status bench_records_close(bench_records *records);

/* Whether both are open on one file, under whatever names. */
bool bench_records_collide(const bench_records *a, const bench_records *b);

#endif
