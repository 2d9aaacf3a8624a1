#include "cli/terminal.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

/* These count as printable, but they reorder the text around them. */
static bool is_direction_mark(wchar_t c) {
    return c == 0x061C || c == 0x200E || c == 0x200F || (c >= 0x202A && c <= 0x202E) ||
           (c >= 0x2066 && c <= 0x2069);
}

static void put_escaped(FILE *file, const char *text) {
    for (size_t left = strlen(text); left > 0;) {
        mbstate_t state = {0};
        wchar_t c = 0;
        /* NOLINTNEXTLINE(concurrency-mt-unsafe): it is safe with a state of its own. */
        size_t length = mbrtowc(&c, text, left, &state);
        if (length <= left && iswprint((wint_t)c) && !is_direction_mark(c)) {
            fwrite(text, 1, length, file);
        } else {
            length = 1;
            fprintf(file, "\\x%02x", (unsigned char)*text);
        }
        text += length;
        left -= length;
    }
}

__attribute__((format(printf, 2, 0))) static void put_line(FILE *file, const char *format,
                                                           va_list arguments) {
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    put_escaped(file, text ? text : "(out of memory)");
    fputc('\n', file);
    free(text);
}

void cli_line(FILE *file, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    put_line(file, format, arguments);
    va_end(arguments);
}

void cli_field(const char *label, const char *format, ...) {
    printf("%-9s", label);
    va_list arguments;
    va_start(arguments, format);
    put_line(stdout, format, arguments);
    va_end(arguments);
}

void cli_set_error(const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    ffk_set_last_error(FFK_ERROR_INVALID, message);
}

cli_text cli_bytes(int64_t bytes) {
    static const char units[] = " kMGTPE";
    double size = (double)bytes;
    int unit = 0;
    for (; size >= 999.95; unit++)
        size /= 1000;
    cli_text result;
    if (unit == 0)
        snprintf(result.text, sizeof result.text, "%" PRId64 " B", bytes);
    else
        snprintf(result.text, sizeof result.text, "%.1f %cB", size, units[unit]);
    return result;
}

cli_text cli_weight_types(ffk_type gate, ffk_type up, ffk_type down) {
    const char *up_name = ffk_type_describe(up)->name;
    cli_text result;
    if (down == up && (gate == up || gate == FFK_TYPE_NONE))
        snprintf(result.text, sizeof result.text, "%s", up_name);
    else
        snprintf(result.text, sizeof result.text, "%s/%s/%s",
                 gate == FFK_TYPE_NONE ? "-" : ffk_type_describe(gate)->name, up_name,
                 ffk_type_describe(down)->name);
    return result;
}

cli_text cli_count(int64_t count, const char *noun) {
    cli_text result;
    snprintf(result.text, sizeof result.text, "%" PRId64 " %s%s", count, noun,
             count == 1 ? "" : "s");
    return result;
}
