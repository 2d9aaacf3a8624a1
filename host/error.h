/* How code inside the library fails. */
#ifndef FFK_HOST_ERROR_H
#define FFK_HOST_ERROR_H

#include <ffk/ffk.h>

/* Sets this thread's message and returns `status`. */
#if defined(__GNUC__)
__attribute__((format(printf, 2, 3), cold))
#endif
ffk_status ffk_fail(ffk_status status, const char *format, ...);

/* Returns the status of `call` from the enclosing function unless it is FFK_OK. */
#define FFK_TRY(call)                                                                              \
    do {                                                                                           \
        const ffk_status ffk_tried = (call);                                                       \
        if (ffk_tried != FFK_OK)                                                                   \
            return ffk_tried;                                                                      \
    } while (0)

#endif
