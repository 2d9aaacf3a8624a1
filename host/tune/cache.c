/* Moving tuned choices into and out of a context, as text in memory or in a file. */
#include "host/api/sized.h"
#include "host/tune/file.h"
#include "host/tune/table.h"

static ffk_status import_line(const ffk_context *context, ffk_line line,
                              ffk_tuning_counts *counts) {
    ffk_entry entry;
    ffk_line_kind kind = ffk_entry_parse(line, ffk_table_card(context), &entry);
    if (kind == FFK_LINE_USABLE && entry.cublaslt_version != FFK_CUBLASLT_NOT_OFFERED &&
        entry.cublaslt_version != ffk_cublaslt_version(context))
        kind = FFK_LINE_STALE;
    counts->taken += kind == FFK_LINE_USABLE;
    counts->foreign += kind == FFK_LINE_FOREIGN;
    counts->stale += kind == FFK_LINE_STALE;
    counts->damaged += kind == FFK_LINE_DAMAGED;
    return kind == FFK_LINE_USABLE ? ffk_table_add(context, &entry, line) : FFK_OK;
}

static ffk_status report(const ffk_tuning_counts *found, ffk_tuning_counts *counts) {
    return counts ? ffk_sized_write(FFK_SIZED_TYPE(ffk_tuning_counts), found, "counts", counts)
                  : FFK_OK;
}

ffk_status ffk_tuning_import(ffk_context *context, const char *text, size_t bytes,
                             ffk_tuning_counts *counts) {
    ffk_tuning_counts found = {FFK_SIZED(ffk_tuning_counts)};
    FFK_TRY(ffk_require(context, "context"));
    if (bytes > 0)
        FFK_TRY(ffk_require(text, "text"));
    FFK_TRY(report(&found, counts)); /* So that a bad struct is refused before anything changes. */
    for (ffk_line rest = {text, bytes}, line; ffk_next_line(&rest, &line);)
        FFK_TRY(import_line(context, line, &found));
    return report(&found, counts);
}

ffk_status ffk_tuning_export(const ffk_context *context, char *text, size_t capacity,
                             size_t *bytes) {
    FFK_TRY(ffk_require(context, "context"));
    FFK_TRY(ffk_require(bytes, "bytes"));
    *bytes = ffk_table_write(context, NULL, 0);
    if (text && *bytes <= capacity)
        *bytes = ffk_table_write(context, text, capacity);
    if (text && *bytes > capacity)
        return ffk_fail(FFK_ERROR_INVALID, "capacity is %zu; the text needs %zu bytes", capacity,
                        *bytes);
    return FFK_OK;
}

ffk_status ffk_tuning_load(ffk_context *context, const char *path, ffk_tuning_counts *counts) {
    ffk_cache_file file;
    FFK_TRY(ffk_require(context, "context"));
    FFK_TRY(ffk_require(path, "path"));
    ffk_status status = ffk_cache_file_open(context, path, false, &file);
    if (status == FFK_OK || status == FFK_ERROR_NOT_FOUND)
        status = ffk_tuning_import(context, file.text.data, file.text.bytes, counts);
    ffk_cache_file_close(&file);
    return status;
}

/* ---- Saving ---------------------------------------------------------------------------------- */

/* Whether the context has a result for the same call, card and versions. */
static bool is_superseded(const ffk_context *context, ffk_line line) {
    ffk_entry theirs;
    if (ffk_entry_parse(line, ffk_table_card(context), &theirs) != FFK_LINE_USABLE)
        return false;
    const ffk_entry *ours = ffk_table_get(context, &theirs);
    return ours && ours->cublaslt_version == theirs.cublaslt_version;
}

/* Whether the text is blank, has a line that starts as an entry does, or is a truncated start of
 * one. */
static bool may_be_cache(ffk_line text) {
    const size_t start = strlen(FFK_LINE_START);
    bool blank = true;
    for (ffk_line line; ffk_next_line(&text, &line); blank = false)
        if ((line.bytes >= start || (blank && text.bytes == 0)) &&
            memcmp(line.start, FFK_LINE_START, line.bytes < start ? line.bytes : start) == 0)
            return true;
    return blank;
}

/* Another thread may add entries between the measuring and the writing. */
static ffk_status export_all(const ffk_context *context, ffk_block *room, size_t *bytes) {
    while ((*bytes = ffk_table_write(context, room->data, room->bytes)) > room->bytes) {
        ffk_block_release(context, *room);
        *room = (ffk_block){0};
        FFK_TRY(
            ffk_block_allocate(context, FFK_MEMORY_HOST, *bytes, NULL, "the tuning cache", room));
    }
    return FFK_OK;
}

/* The context's entries are read last, so they include all for which a line was left out. */
static ffk_status write_merged(const ffk_cache_file *file, FILE *to) {
    const ffk_context *context = file->context;
    for (ffk_line rest = {file->text.data, file->text.bytes}, line; ffk_next_line(&rest, &line);) {
        if (ffk_line_is_intact(line) && !is_superseded(context, line)) {
            (void)fwrite(line.start, 1, line.bytes, to);
            (void)fputc('\n', to);
        }
    }
    ffk_block ours = {0};
    size_t bytes = 0;
    const ffk_status status = export_all(context, &ours, &bytes);
    if (status == FFK_OK && bytes > 0)
        (void)fwrite(ours.data, 1, bytes, to);
    ffk_block_release(context, ours);
    return status;
}

ffk_status ffk_tuning_save(const ffk_context *context, const char *path) {
    ffk_cache_file file;
    FFK_TRY(ffk_require(context, "context"));
    FFK_TRY(ffk_require(path, "path"));
    ffk_status status = ffk_cache_file_open(context, path, true, &file);
    if (status == FFK_OK && !may_be_cache((ffk_line){file.text.data, file.text.bytes}))
        status = ffk_fail(
            FFK_ERROR_CORRUPT,
            "%s is no tuning cache, so it is left as it is; remove it or name another", path);
    if (status == FFK_OK)
        status = ffk_cache_file_replace(&file, write_merged);
    ffk_cache_file_close(&file);
    return status;
}
