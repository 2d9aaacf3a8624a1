/* How the reference's own files fail. */
#ifndef FFK_REFERENCE_STATUS_H
#define FFK_REFERENCE_STATUS_H

#include <ffk/ffk.h>

#include <stdlib.h>

#define REFERENCE_TRY(call)                                                                        \
    do {                                                                                           \
        const ffk_status result = (call);                                                          \
        if (result)                                                                                \
            return result;                                                                         \
    } while (0)

/* Zeros, which the caller frees; or NULL with the reason in ffk_last_error(). */
static inline double *reference_allocate(int64_t rows, int64_t cols) {
    double *values = calloc(rows ? (size_t)rows : 1, (size_t)cols * sizeof *values);
    if (!values)
        ffk_set_last_error(FFK_ERROR_OUT_OF_MEMORY, "out of host memory for the float64 reference");
    return values;
}

#endif
