#include "host/api/trace.h"

#ifdef FFK_WITH_NVTX

#include <nvtx3/nvToolsExt.h>
#include <stdarg.h>
#include <stdio.h>

/* It is never destroyed: a profiler gives every context the same domain for the same name. */
void *ffk_trace_domain(void) {
    return nvtxDomainCreateA("ffk");
}

void ffk_trace_push(void *domain, const char *format, ...) {
    char name[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    const nvtxEventAttributes_t range = {.version = NVTX_VERSION,
                                         .size = sizeof range,
                                         .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                         .message.ascii = name};
    nvtxDomainRangePushEx(domain, &range);
}

void ffk_trace_pop(void *domain) {
    nvtxDomainRangePop(domain);
}

#else

void *ffk_trace_domain(void) {
    return NULL;
}

void ffk_trace_push(void *domain, const char *format, ...) {
    (void)domain;
    (void)format;
}

void ffk_trace_pop(void *domain) {
    (void)domain;
}

#endif
