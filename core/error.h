/* How code inside the library fails. */
#ifndef FFK_CORE_ERROR_H
#define FFK_CORE_ERROR_H

#include <ffk/ffk.h>

/* Longer messages are cut. */
enum {
    FFK_MESSAGE_BYTES = 2048
};

/* Sets this thread's message and returns `status`. The old message may be among the arguments. */
#if defined(__GNUC__)
__attribute__((format(printf, 2, 3), cold))
#endif
ffk_status ffk_fail(ffk_status status, const char *format, ...);

/* The analyzer sees one file at a time, and would follow paths on which a failure is FFK_OK. */
#ifdef __clang_analyzer__
#define ffk_fail(status, ...) (ffk_fail(status, __VA_ARGS__), (status))
#endif

/* Returns the status of `call` from the enclosing function unless it is FFK_OK. */
#define FFK_TRY(call)                                                                              \
    do {                                                                                           \
        const ffk_status ffk_tried = (call);                                                       \
        if (ffk_tried != FFK_OK)                                                                   \
            return ffk_tried;                                                                      \
    } while (0)

/* Turns a failure's "scales.type is ..." into "gate.scales.type is ...", so that no name has to be
 * put together unless something fails. */
static inline ffk_status ffk_inside(const char *owner, ffk_status status) {
    return status == FFK_OK ? FFK_OK : ffk_fail(status, "%s.%s", owner, ffk_last_error());
}

static inline ffk_status ffk_require(const void *pointer, const char *name) {
    return pointer ? FFK_OK : ffk_fail(FFK_ERROR_INVALID, "%s is NULL; it is required", name);
}

#endif
