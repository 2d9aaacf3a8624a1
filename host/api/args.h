/* Checks the arguments of a run. */
#ifndef FFK_HOST_API_ARGS_H
#define FFK_HOST_API_ARGS_H

#include "host/api/op.h"

enum {
    FFK_MAX_CALL_INPUTS = 6
};

typedef struct ffk_request {
    ffk_args args;
    ffk_call batch;
    ffk_parts parts; /* Those that this form of call runs. */
    /* The views of `batch` that a GPU's caller has in host memory. If y is one, it is the last. */
    int host_count;
    struct {
        ffk_matrix *matrix;
        const char *name;
        bool pageable;
    } on_host[FFK_MAX_CALL_INPUTS + 1];
} ffk_request;

/* If `unread`, data pointers may be NULL. */
ffk_status ffk_read_args(const ffk_op *op, const ffk_args *given, bool unread,
                         ffk_request *request);

#endif
