/* The decoder fails as ffk does: with a status, and a message in ffk_last_error(). */
#ifndef DECODER_FAILURE_H
#define DECODER_FAILURE_H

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

#endif
