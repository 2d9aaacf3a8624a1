#include "bench/harness/records.h"

#include "bench/harness/status.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

static const char array_end[] = "\n]\n";

static ffk_status cannot_write(const bench_records *records) {
    return bench_fail(FFK_ERROR_IO, "cannot write '%s': %s", records->path, strerror(errno));
}

static ffk_status flush(const bench_records *records) {
    const bool ends_array = records->json && records->rewinds;
    if (ends_array)
        fputs(array_end, records->file);
    if (fflush(records->file) != 0 || ferror(records->file) ||
        (ends_array && fseek(records->file, -(long)strlen(array_end), SEEK_CUR) != 0))
        return cannot_write(records);
    return FFK_OK;
}

ffk_status bench_records_open(const char *path, bool json, bench_records *records) {
    *records = (bench_records){.path = path, .json = json};
    if (!path)
        return FFK_OK;
    records->file = fopen(path, "w");
    if (!records->file)
        return cannot_write(records);
    struct stat file;
    records->rewinds = fstat(fileno(records->file), &file) == 0 && S_ISREG(file.st_mode);
    if (json)
        fputc('[', records->file);
    return records->rewinds ? flush(records) : FFK_OK;
}

/* Whatever the text holds, a row is one line of ASCII. Other bytes are spelled \xNN, as the program
 * spells them on a terminal. */
static void write_text(const bench_records *records, const char *text) {
    const char *quote = records->json || strpbrk(text, ",\"") ? "\"" : "";
    const char *backslash = records->json ? "\\\\" : "\\";
    fputs(quote, records->file);
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if (*byte == '"')
            fputs(records->json ? "\\\"" : "\"\"", records->file);
        else if (*byte == '\\')
            fputs(backslash, records->file);
        else if (*byte < ' ' || *byte > '~')
            fprintf(records->file, "%sx%02x", backslash, *byte);
        else
            fputc(*byte, records->file);
    }
    fputs(quote, records->file);
}

static void write_value(const bench_records *records, const bench_field *field) {
    if (field->text)
        write_text(records, field->text);
    else if (isfinite(field->number))
        fprintf(records->file, "%.*g", field->digits, field->number);
    else if (records->json)
        fputs("null", records->file);
}

static void write_csv(const bench_records *records, const bench_field *fields, int count) {
    for (int i = 0; records->count == 0 && i < count; i++)
        fprintf(records->file, "%s%c", fields[i].name, i + 1 < count ? ',' : '\n');
    for (int i = 0; i < count; i++) {
        write_value(records, &fields[i]);
        fputc(i + 1 < count ? ',' : '\n', records->file);
    }
}

static void write_json(const bench_records *records, const bench_field *fields, int count) {
    fputs(records->count ? ",\n  {" : "\n  {", records->file);
    for (int i = 0; i < count; i++) {
        fprintf(records->file, "\"%s\": ", fields[i].name);
        write_value(records, &fields[i]);
        fputs(i + 1 < count ? ", " : "}", records->file);
    }
}

ffk_status bench_records_write(bench_records *records, const bench_field *fields, int count) {
    if (!records->file)
        return FFK_OK;
    (records->json ? write_json : write_csv)(records, fields, count);
    records->count++;
    return flush(records);
}

ffk_status bench_records_close(bench_records *records) {
    if (!records->file)
        return FFK_OK;
    if (records->json)
        fputs(array_end, records->file);
    int failed = fclose(records->file);
    records->file = NULL;
    return failed ? cannot_write(records) : FFK_OK;
}
