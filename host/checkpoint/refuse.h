/* How the checkpoint library fails, and the argument checks that its entry points share. */
#ifndef FFK_HOST_CHECKPOINT_REFUSE_H
#define FFK_HOST_CHECKPOINT_REFUSE_H

#include <ffk/checkpoint.h>

#include <inttypes.h>

#define FFK_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

FFK_PRINTF(2) void ffk_leave_message(ffk_status status, const char *format, ...);

/* Sets this thread's message and yields `status`. A macro, so that the compiler and the analyser
 * see which paths fail. */
#define FFK_REFUSE(status, ...) (ffk_leave_message(status, __VA_ARGS__), (ffk_status)(status))

#define FFK_REFUSE_MEMORY(what) FFK_REFUSE(FFK_ERROR_OUT_OF_MEMORY, "no host memory for %s", what)

/* Returns from the enclosing function unless `call` gives FFK_OK. */
#define FFK_PASS(call)                                                                             \
    do {                                                                                           \
        const ffk_status ffk_passed = (call);                                                      \
        if (ffk_passed != FFK_OK)                                                                  \
            return ffk_passed;                                                                     \
    } while (0)

#define FFK_NEED(pointer)                                                                          \
    FFK_PASS((pointer) ? FFK_OK : FFK_REFUSE(FFK_ERROR_INVALID, "%s is NULL", #pointer))

/* Refuses NULL, and a struct_size that no version of the struct has had. */
ffk_status ffk_check_struct_size(const void *sized, size_t known_bytes, const char *name);

/* A sized struct that the call reads must not set fields that this version lacks. */
ffk_status ffk_accept_struct(const void *sized, size_t known_bytes, const char *name);

/* Copies `result` to a caller's sized struct. Its size stays, and newer fields become zero. */
ffk_status ffk_return_struct(void *sized, const void *result, size_t known_bytes, const char *name);

#endif
