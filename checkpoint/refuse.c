#include "checkpoint/refuse.h"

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

ffk_status ffk_check_struct_size(ffk_struct_sizes type, const void *given, const char *name) {
    enum {
        LARGEST_STRUCT = 4096
    }; /* Anything more is an uninitialised field. */
    if (!given)
        return FFK_REFUSE(FFK_ERROR_INVALID, "%s is NULL", name);
    const size_t size = size_of(given);
    if (size < type.first_size || size > LARGEST_STRUCT)
        return FFK_REFUSE(
            FFK_ERROR_INVALID,
            "%s.struct_size is %zu, which fits no version of %s; set it with FFK_SIZED()", name,
            size, type.name);
    return FFK_OK;
}

ffk_status ffk_accept_struct(ffk_struct_sizes type, const void *given, const char *name,
                             void *copy) {
    FFK_PASS(ffk_check_struct_size(type, given, name));
    const size_t size = size_of(given);
    for (size_t at = type.size; at < size; at++)
        if (((const char *)given)[at] != 0)
            return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                              "%s sets a field at byte %zu, which ffk %s does not have", name, at,
                              ffk_version());
    memset(copy, 0, type.size);
    memcpy(copy, given, size < type.size ? size : type.size);
    return FFK_OK;
}

ffk_status ffk_return_struct(ffk_struct_sizes type, const void *result, const char *name,
                             void *given) {
    FFK_PASS(ffk_check_struct_size(type, given, name));
    const size_t size = size_of(given);
    memset(given, 0, size);
    memcpy(given, result, size < type.size ? size : type.size);
    memcpy(given, &size, sizeof size);
    return FFK_OK;
}
