#include "host/tune/entry.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Every version of the format starts with FFK_LINE_START and ends with the checksum. */
#define FORMAT FFK_LINE_START "1"
#define CHECKSUM " | check %016" PRIx64

enum {
    CHECKSUM_BYTES = 25,
    CONFIG_WORDS = sizeof(ffk_config) / sizeof(int32_t),
    CHOICE_WORDS = CONFIG_WORDS * FFK_MAX_PRODUCTS
};
_Static_assert(sizeof(ffk_choice) == CHOICE_WORDS * sizeof(int32_t), "configs are int32 fields");

/* Of the space or the byte-order mark that the text starts with. Files may have been joined, so a
 * mark can come before any line. */
static size_t blank_bytes(ffk_line text) {
    if (text.bytes >= 3 && memcmp(text.start, "\xEF\xBB\xBF", 3) == 0)
        return 3;
    return text.bytes > 0 && isspace((unsigned char)*text.start);
}

bool ffk_next_line(ffk_line *text, ffk_line *line) {
    for (size_t blank; (blank = blank_bytes(*text)) > 0;)
        *text = (ffk_line){text->start + blank, text->bytes - blank};
    if (text->bytes == 0)
        return false;
    const char *end = memchr(text->start, '\n', text->bytes);
    *line = (ffk_line){text->start, end ? (size_t)(end - text->start) : text->bytes};
    *text = (ffk_line){text->start + line->bytes, text->bytes - line->bytes};
    while (line->bytes > 0 && isspace((unsigned char)line->start[line->bytes - 1]))
        line->bytes--;
    return true;
}

/* FNV-1a. */
static uint64_t checksum(const char *text, size_t bytes) {
    uint64_t hash = UINT64_C(0xCBF29CE484222325);
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ (unsigned char)text[i]) * UINT64_C(0x100000001B3);
    return hash;
}

bool ffk_line_is_intact(ffk_line line) {
    char end[CHECKSUM_BYTES + 1];
    if (line.bytes <= CHECKSUM_BYTES)
        return false;
    const size_t body = line.bytes - CHECKSUM_BYTES;
    (void)snprintf(end, sizeof end, CHECKSUM, checksum(line.start, body));
    return memcmp(line.start + body, end, CHECKSUM_BYTES) == 0;
}

/* What comes before each number of a choice. */
static const char *word_prefix(int index) {
    return index == 0 ? " | configs " : index % CONFIG_WORDS == 0 ? " " : ",";
}

/* Whole numbers read the same in every locale. */
static long long nanoseconds(double microseconds) {
    return llround(microseconds * 1000);
}

#define APPEND(line, ...)                                                                          \
    (void)snprintf((line) + strlen(line), FFK_LINE_BYTES - strlen(line), __VA_ARGS__)

void ffk_entry_format(const ffk_entry *entry, const char *card, const char *summary,
                      char line[FFK_LINE_BYTES]) {
    int32_t words[CHOICE_WORDS];
    const ffk_times *times = &entry->times;
    memcpy(words, &entry->choice, sizeof words);
    line[0] = '\0';
    APPEND(line,
           FORMAT " | %s | kernels %d | cublaslt %" PRId64 " | layout %016" PRIx64
                  " | tokens %" PRId64,
           card, FFK_KERNEL_VERSION, entry->cublaslt_version, entry->key, entry->tokens);
    for (int i = 0; i < CHOICE_WORDS; i++)
        APPEND(line, "%s%" PRId32, word_prefix(i), words[i]);
    APPEND(line, " | ns best %lld runner-up %lld untuned %lld cublaslt %lld | %s",
           nanoseconds(times->best), nanoseconds(times->runner_up), nanoseconds(times->guess),
           nanoseconds(times->cublaslt), summary);
    const uint64_t sum = checksum(line, strlen(line));
    APPEND(line, CHECKSUM, sum);
}

/* ---- Parsing. Each function moves `at` past what it takes. ----------------------------------- */

static bool take_text(const char **at, const char *text) {
    if (strncmp(*at, text, strlen(text)) != 0)
        return false;
    *at += strlen(text);
    return true;
}

static bool take_number(const char **at, const char *prefix, int64_t least, int64_t most,
                        int64_t *number) {
    char *end = NULL;
    if (!take_text(at, prefix))
        return false;
    *number = strtoll(*at, &end, 10);
    const bool found = end != *at;
    *at = end;
    return found && *number >= least && *number <= most;
}

static bool take_key(const char **at, uint64_t *key) {
    char *end = NULL;
    if (!take_text(at, " | layout "))
        return false;
    *key = strtoull(*at, &end, 16);
    *at = end;
    return true;
}

static bool take_choice(const char **at, ffk_choice *choice) {
    int32_t words[CHOICE_WORDS];
    for (int i = 0; i < CHOICE_WORDS; i++) {
        int64_t word = 0;
        if (!take_number(at, word_prefix(i), INT32_MIN, INT32_MAX, &word))
            return false;
        words[i] = (int32_t)word;
    }
    memcpy(choice, words, sizeof words);
    return true;
}

static bool take_time(const char **at, const char *prefix, double *microseconds) {
    int64_t number = 0;
    const bool taken = take_number(at, prefix, 0, INT64_MAX, &number);
    *microseconds = (double)number / 1000;
    return taken;
}

static bool take_entry(const char **at, ffk_entry *entry) {
    ffk_times *times = &entry->times;
    return take_number(at, " | cublaslt ", FFK_CUBLASLT_MISSING, INT32_MAX,
                       &entry->cublaslt_version) &&
           take_key(at, &entry->key) &&
           take_number(at, " | tokens ", 1, INT32_MAX, &entry->tokens) &&
           take_choice(at, &entry->choice) && take_time(at, " | ns best ", &times->best) &&
           take_time(at, " runner-up ", &times->runner_up) &&
           take_time(at, " untuned ", &times->guess) &&
           take_time(at, " cublaslt ", &times->cublaslt);
}

ffk_line_kind ffk_entry_parse(ffk_line line, const char *card, ffk_entry *entry) {
    char text[FFK_LINE_BYTES];
    const char *at = text;
    int64_t version = 0;
    if (!ffk_line_is_intact(line) || line.bytes >= sizeof text || memchr(line.start, 0, line.bytes))
        return FFK_LINE_DAMAGED;
    memcpy(text, line.start, line.bytes);
    text[line.bytes] = '\0';
    if (!take_text(&at, FORMAT " | "))
        return FFK_LINE_STALE;
    if (!take_text(&at, card) || !take_number(&at, " | kernels ", 0, INT32_MAX, &version))
        return FFK_LINE_FOREIGN;
    if (version != FFK_KERNEL_VERSION)
        return FFK_LINE_STALE;
    if (!take_entry(&at, entry))
        return FFK_LINE_DAMAGED;
    /* Checking the version is what opens cuBLASLt for the choice. */
    const bool unopened = ffk_choice_uses_cublaslt(&entry->choice) && entry->cublaslt_version <= 0;
    return unopened ? FFK_LINE_DAMAGED : FFK_LINE_USABLE;
}
