/* What the program says. Names come from files that anyone may have written, so all text goes
 * through cli_line(), which escapes whatever a terminal would obey. */
#ifndef FFK_CLI_TERMINAL_H
#define FFK_CLI_TERMINAL_H

#include <ffk/ffk.h>

#include <inttypes.h>
#include <stdio.h>

#define CLI_TRY(call)                                                                              \
    do {                                                                                           \
        ffk_status tried = (call);                                                                 \
        if (tried != FFK_OK)                                                                       \
            return tried;                                                                          \
    } while (0)

/* Prints one line, and adds the newline. */
__attribute__((format(printf, 2, 3))) void cli_line(FILE *file, const char *format, ...);

/* Prints a line of a report: the label, and the value in a column beside it. */
__attribute__((format(printf, 2, 3))) void cli_field(const char *label, const char *format, ...);

__attribute__((format(printf, 1, 2))) void cli_set_error(const char *format, ...);

/* Leaves a message in ffk_last_error(), for main() to print, and gives `status`. */
#define CLI_FAIL(status, ...) (cli_set_error(__VA_ARGS__), (ffk_status)(status))
#define CLI_OUT_OF_MEMORY() CLI_FAIL(FFK_ERROR_OUT_OF_MEMORY, "out of host memory")

/* A short string that can be returned by value and used within one expression. */
typedef struct cli_text {
    char text[96];
} cli_text;

/* Such as "9.4 MB", in powers of 1000. */
cli_text cli_bytes(int64_t bytes);

/* The type of an FFN's weights: "bf16", or "bf16/bf16/f32" if its matrices differ. */
cli_text cli_weight_types(ffk_type gate, ffk_type up, ffk_type down);

/* Such as "1 token" and "2 tokens". */
cli_text cli_count(int64_t count, const char *noun);

#endif
