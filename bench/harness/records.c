#include "bench/harness/records.h"

#include "bench/harness/status.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_CELL = 4096
};

static const char array_end[] = "\n]\n";

/* ---- Records as text ------------------------------------------------------------------------- */

/* A field's value as printable ASCII, so that a record is one line whatever its text holds. Other
 * bytes are spelled \xNN, as the program spells them on a terminal. */
static void spell(const bench_field *field, char cell[MAX_CELL]) {
    int used = 0;
    cell[0] = '\0';
    if (!field->text && isfinite(field->number))
        snprintf(cell, MAX_CELL, "%.*g", field->digits, field->number);
    for (const char *at = field->text; at && *at && used < MAX_CELL - 5; at++)
        used += snprintf(cell + used, 5, *at >= ' ' && *at <= '~' ? "%c" : "\\x%02x",
                         (unsigned char)*at);
}

static void print_csv(FILE *out, bool first, const bench_field *fields, int count) {
    for (int i = 0; first && i < count; i++)
        fprintf(out, "%s%c", fields[i].name, i + 1 < count ? ',' : '\n');
    for (int i = 0; i < count; i++) {
        char cell[MAX_CELL];
        spell(&fields[i], cell);
        const char *quote = strpbrk(cell, ",\"") ? "\"" : "";
        fputs(quote, out);
        for (const char *at = cell; *at; at++)
            fprintf(out, *at == '"' ? "\"%c" : "%c", *at);
        fprintf(out, "%s%c", quote, i + 1 < count ? ',' : '\n');
    }
}

static bool print_json(FILE *out, bool first, const bench_field *fields, int count) {
    json_t *record = json_object();
    bool whole = true;
    for (int i = 0; i < count; i++) {
        char cell[MAX_CELL];
        spell(&fields[i], cell);
        /* Reading a number back gives it the digits that it has in CSV. */
        json_t *value = fields[i].text ? json_string(cell)
                        : *cell        ? json_loads(cell, JSON_DECODE_ANY, NULL)
                                       : json_null();
        whole &= json_object_set_new(record, fields[i].name, value) == 0;
    }
    fputs(first ? "[\n  " : ",\n  ", out);
    whole &= json_dumpf(record, out, JSON_REAL_PRECISION(15)) == 0;
    json_decref(record);
    return whole;
}

/* ---- Files ----------------------------------------------------------------------------------- */

static ffk_status cannot_write(const char *path) {
    return bench_fail(FFK_ERROR_IO, "cannot write '%s': %s", path, strerror(errno));
}

static bool holds_binary_data(const char *path) {
    char start[512];
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    const size_t count = fread(start, 1, sizeof start, file);
    fclose(file);
    return memchr(start, 0, count) != NULL;
}

ffk_status bench_records_open(const char *path, bool json, bench_records *records) {
    *records = (bench_records){.json = json};
    if (!path)
        return FFK_OK;
    records->descriptor = open(path, O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, 0666);
    records->created = records->descriptor >= 0;
    if (!records->created)
        records->descriptor = open(path, O_WRONLY | O_CLOEXEC | O_CREAT, 0666);
    if (records->descriptor < 0)
        return cannot_write(path);
    records->path = path;
    if (fstat(records->descriptor, &records->file) != 0)
        return cannot_write(path);
    if (S_ISREG(records->file.st_mode) && holds_binary_data(path))
        return bench_fail(FFK_ERROR_INVALID,
                          "'%s' is not a text file, so results do not replace it", path);
    return FFK_OK;
}

bool bench_records_collide(const bench_records *a, const bench_records *b) {
    return a->path && b->path && S_ISREG(a->file.st_mode) && a->file.st_dev == b->file.st_dev &&
           a->file.st_ino == b->file.st_ino;
}

/* Writes `text` and `end` over `old_end`, with which the file ends. A failure leaves the file as it
 * was. */
static bool extend(int descriptor, const char *old_end, const char *text, const char *end) {
    const off_t start = lseek(descriptor, -(off_t)strlen(old_end), SEEK_END);
    if (start < 0)
        return false;
    if (dprintf(descriptor, "%s%s", text, end) >= 0)
        return true;
    const int cause = errno;
    if (ftruncate(descriptor, start) == 0 && lseek(descriptor, start, SEEK_SET) == start)
        dprintf(descriptor, "%s", old_end);
    errno = cause;
    return false;
}

static bool put(const bench_records *records, const char *text) {
    const int descriptor = records->descriptor;
    const char *end = records->json ? array_end : "";
    if (!S_ISREG(records->file.st_mode))
        return dprintf(descriptor, "%s", text) >= 0;
    if (records->count > 0)
        return extend(descriptor, end, text, end);
    /* The first record is tried behind the old contents, so that a full disk does not cost them. */
    return extend(descriptor, "", text, end) && ftruncate(descriptor, 0) == 0 &&
           extend(descriptor, "", text, end);
}

ffk_status bench_records_write(bench_records *records, const bench_field *fields, int count) {
    if (!records->path)
        return FFK_OK;
    char *text = NULL;
    size_t bytes = 0;
    FILE *out = open_memstream(&text, &bytes);
    if (!out)
        return cannot_write(records->path);
    bool whole = true;
    if (records->json)
        whole = print_json(out, records->count == 0, fields, count);
    else
        print_csv(out, records->count == 0, fields, count);
    whole &= fclose(out) == 0;
    const ffk_status status = whole && put(records, text) ? FFK_OK : cannot_write(records->path);
    records->count += status == FFK_OK;
    free(text);
    return status;
}

ffk_status bench_records_close(bench_records *records) {
    const char *path = records->path;
    if (!path)
        return FFK_OK;
    records->path = NULL;
    if (records->created && records->count == 0)
        unlink(path);
    const bool array_is_open =
        records->json && records->count > 0 && !S_ISREG(records->file.st_mode);
    const bool ended = !array_is_open || dprintf(records->descriptor, "%s", array_end) >= 0;
    return close(records->descriptor) == 0 && ended ? FFK_OK : cannot_write(path);
}
