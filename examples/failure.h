/* The examples fail as ffk does: with a status, and a message in ffk_last_error(). */
#ifndef EXAMPLES_FAILURE_H
#define EXAMPLES_FAILURE_H

#include <ffk/ffk.h>

#include <stdio.h>

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const ffk_status outcome = (call);                                                         \
        if (outcome)                                                                               \
            return outcome;                                                                        \
    } while (0)

/* Returns from the function, with a message in the manner of printf(). */
#define REQUIRE(condition, status, ...)                                                            \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            char message[512];                                                                     \
            snprintf(message, sizeof message, __VA_ARGS__);                                        \
            ffk_set_last_error(status, message);                                                   \
            return status;                                                                         \
        }                                                                                          \
    } while (0)

/* The message may hold names from a file, which a terminal must not take for commands. */
static inline void print_failure(const char *program) {
    fprintf(stderr, "%s: ", program);
    for (const unsigned char *at = (const unsigned char *)ffk_last_error(); *at; at++)
        fprintf(stderr, *at >= ' ' && *at <= '~' ? "%c" : "\\x%02x", *at);
    fputc('\n', stderr);
}

/* 1 if the machine failed, and 2 for bad input. */
static inline int exit_status_of(ffk_status status) {
    const bool machine_failed = status == FFK_ERROR_OUT_OF_MEMORY ||
                                status == FFK_ERROR_NO_DEVICE || status == FFK_ERROR_DEVICE;
    return status == FFK_OK ? 0 : machine_failed ? 1 : 2;
}

#endif
