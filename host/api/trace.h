/* NVTX ranges in the "ffk" domain. */
#ifndef FFK_HOST_API_TRACE_H
#define FFK_HOST_API_TRACE_H

#include <stddef.h>

/* NULL unless a profiler is attached. */
void *ffk_trace_domain(void);

#if defined(__GNUC__)
__attribute__((format(printf, 2, 3)))
#endif
void ffk_trace_push(void *domain, const char *format, ...);
void ffk_trace_pop(void *domain);

#ifdef FFK_WITH_NVTX
#define FFK_TRACING(domain) ((domain) != NULL)
#else
#define FFK_TRACING(domain) 0
#endif

/* Macros, so that without a profiler not even the arguments of the name are worked out. */
#define FFK_TRACE_BEGIN(domain, ...)                                                               \
    (FFK_TRACING(domain) ? ffk_trace_push(domain, __VA_ARGS__) : (void)0)
#define FFK_TRACE_END(domain) (FFK_TRACING(domain) ? ffk_trace_pop(domain) : (void)0)

#endif
