#include "host/checkpoint/refuse.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void ffk_leave_message(ffk_status status, const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    (void)ffk_set_last_error(status, message);
}

static size_t size_of(const void *sized) {
    return *(const size_t *)sized;
}

ffk_status ffk_check_struct_size(const void *sized, size_t known_bytes, const char *name) {
    enum {
        LARGEST_STRUCT = 4096
    }; /* Anything more is an uninitialised field. */
    if (!sized)
        return FFK_REFUSE(FFK_ERROR_INVALID, "%s is NULL", name);
    const size_t size = size_of(sized);
    if (size < known_bytes || size > LARGEST_STRUCT)
        return FFK_REFUSE(FFK_ERROR_INVALID,
                          "%s.struct_size is %zu, not %zu; set it with FFK_SIZED()", name, size,
                          known_bytes);
    return FFK_OK;
}

ffk_status ffk_accept_struct(const void *sized, size_t known_bytes, const char *name) {
    FFK_PASS(ffk_check_struct_size(sized, known_bytes, name));
    const size_t size = size_of(sized);
    for (size_t at = known_bytes; at < size; at++)
        if (((const char *)sized)[at] != 0)
            return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                              "%s sets a field at byte %zu, which ffk %s does not have", name, at,
                              ffk_version());
    return FFK_OK;
}

ffk_status ffk_return_struct(void *sized, const void *result, size_t known_bytes,
                             const char *name) {
    FFK_PASS(ffk_check_struct_size(sized, known_bytes, name));
    const size_t size = size_of(sized);
    memset(sized, 0, size);
    memcpy(sized, result, known_bytes);
    memcpy(sized, &size, sizeof size);
    return FFK_OK;
}
