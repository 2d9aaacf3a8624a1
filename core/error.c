/* Status names and each thread's message. */
#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_message[FFK_MESSAGE_BYTES];

const char *ffk_status_name(ffk_status status) {
    static const char *const names[] = {
        [FFK_OK] = "success",
        [FFK_ERROR_INVALID] = "invalid argument",
        [FFK_ERROR_UNSUPPORTED] = "unsupported",
        [FFK_ERROR_OUT_OF_MEMORY] = "out of memory",
        [FFK_ERROR_NO_DEVICE] = "no device",
        [FFK_ERROR_DEVICE] = "device error",
        [FFK_ERROR_IO] = "input or output error",
        [FFK_ERROR_CORRUPT] = "corrupt file",
        [FFK_ERROR_NOT_FOUND] = "not found",
    };
    return (size_t)status < sizeof names / sizeof *names ? names[status] : "unknown status";
}

const char *ffk_last_error(void) {
    return last_message;
}

#undef ffk_fail
ffk_status ffk_fail(ffk_status status, const char *format, ...) {
    char message[FFK_MESSAGE_BYTES] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_message, message, sizeof message);
    return status;
}

ffk_status ffk_set_last_error(ffk_status status, const char *message) {
    return ffk_fail(status, "%s", message ? message : ffk_status_name(status));
}
