#ifndef FFK_HOST_API_CONTEXT_H
#define FFK_HOST_API_CONTEXT_H

#include "core/backend.h"
#include "core/error.h"

/* Threads may share it: only the table that `tuning` points to changes after creation. */
struct ffk_context {
    const ffk_backend *backend;
    void *device;
    ffk_facts facts;
    ffk_context_info info;
    ffk_allocator allocator; /* The caller's hooks, or else the C library's. */
    bool hooked;
    void *trace_domain;
    struct ffk_table *tuning;
    char fallback_reason[FFK_MESSAGE_BYTES]; /* What `info` points to. */
};

#endif
