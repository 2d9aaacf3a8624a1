/* One result of tuning, and its line in the cache. A line stands alone: it has the version of the
 * format, its whole key and a checksum, so texts can be joined, and damage stays local. */
#ifndef FFK_HOST_TUNE_ENTRY_H
#define FFK_HOST_TUNE_ENTRY_H

#include "host/plan/plan.h"

#define FFK_LINE_START "ffk-tuning "

enum {
    FFK_CARD_BYTES = 256,
    FFK_LINE_BYTES = 1024,
    /* In place of a version of cuBLASLt. */
    FFK_CUBLASLT_NOT_OFFERED = 0,
    FFK_CUBLASLT_MISSING = -1
};

/* Microseconds for one call; 0 where there was no such candidate. */
typedef struct ffk_times {
    double best, runner_up, guess, cublaslt;
} ffk_times;

typedef struct ffk_entry {
    int64_t cublaslt_version;
    uint64_t key;
    int64_t tokens;
    ffk_choice choice;
    ffk_times times;
} ffk_entry;

/* A line without its end, in a text that need not end in a zero. */
typedef struct ffk_line {
    const char *start;
    size_t bytes;
} ffk_line;

/* Takes the next line that is not blank off the front of `text`, if there is one. */
bool ffk_next_line(ffk_line *text, ffk_line *line);

/* `card` holds no '|', and `summary`, which is for people, none either. */
void ffk_entry_format(const ffk_entry *entry, const char *card, const char *summary,
                      char line[FFK_LINE_BYTES]);

typedef enum ffk_line_kind {
    FFK_LINE_USABLE,
    FFK_LINE_FOREIGN,
    FFK_LINE_STALE,
    FFK_LINE_DAMAGED
} ffk_line_kind;

/* Fills `entry` if the line is usable. Its version of cuBLASLt is left to the caller to judge. */
ffk_line_kind ffk_entry_parse(ffk_line line, const char *card, ffk_entry *entry);

bool ffk_line_is_intact(ffk_line line);

#endif
