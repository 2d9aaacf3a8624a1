/* The benchmarks report failures as the library does: a status, and ffk_last_error(). */
#ifndef FFK_BENCH_HARNESS_STATUS_H
#define FFK_BENCH_HARNESS_STATUS_H

#include <ffk/ffk.h>

#include <stdarg.h>
#include <stdio.h>

#define BENCH_TRY(call)                                                                            \
    do {                                                                                           \
        ffk_status tried = (call);                                                                 \
        if (tried != FFK_OK)                                                                       \
            return tried;                                                                          \
    } while (0)

#define BENCH_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

__attribute__((format(printf, 2, 3))) static inline ffk_status bench_fail(ffk_status status,
                                                                          const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    ffk_set_last_error(status, message);
    return status;
}

#endif
