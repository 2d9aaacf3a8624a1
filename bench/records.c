#include "records.h"

#include "status.h"

#include <errno.h>
#include <math.h>
#include <string.h>

static ffk_status cannot_write(const bench_records *records) {
    return bench_fail(FFK_ERROR_IO, "cannot write '%s': %s", records->path, strerror(errno));
}

ffk_status bench_records_open(const char *path, bool json, bench_records *records) {
    *records = (bench_records){.path = path, .json = json};
    if (!path)
        return FFK_OK;
    records->file = fopen(path, "w");
    if (!records->file)
        return cannot_write(records);
    if (json)
        fputc('[', records->file);
    return FFK_OK;
}

static void write_text(const bench_records *records, const char *text) {
    const char *quote = records->json || strpbrk(text, ",\"") ? "\"" : "";
    fputs(quote, records->file);
    for (; *text; text++) {
        if (*text == '"' || (records->json && *text == '\\'))
            fputc(records->json ? '\\' : '"', records->file);
        fputc((unsigned char)*text < ' ' ? ' ' : *text, records->file);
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
    return fflush(records->file) == 0 && !ferror(records->file) ? FFK_OK : cannot_write(records);
}

ffk_status bench_records_close(bench_records *records) {
    if (!records->file)
        return FFK_OK;
    if (records->json)
        fputs("\n]\n", records->file);
    int failed = fclose(records->file);
    records->file = NULL;
    return failed ? cannot_write(records) : FFK_OK;
}
