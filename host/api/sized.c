#include "host/api/sized.h"

/* No version will be this long, so a larger size is memory that was never set. */
enum {
    LARGEST_SIZE = 4096
};

ffk_status ffk_sized_size(ffk_sized_type type, const void *given, const char *name, size_t *size) {
    FFK_TRY(ffk_require(given, name));
    *size = *(const size_t *)given;
    if (*size < type.first_size || *size > LARGEST_SIZE)
        return ffk_fail(FFK_ERROR_INVALID,
                        "%s.struct_size is %zu, which fits no version of %s; set it with "
                        "FFK_SIZED(%s)",
                        name, *size, type.name, type.name);
    return FFK_OK;
}

/* Copies what both versions have, and zeroes the rest of `to`. */
static void copy_common(void *to, size_t to_size, const void *from, size_t from_size) {
    memset(to, 0, to_size);
    memcpy(to, from, from_size < to_size ? from_size : to_size);
}

ffk_status ffk_sized_convert(ffk_sized_type type, const void *given, const char *name, void *copy) {
    size_t size = 0;
    FFK_TRY(ffk_sized_size(type, given, name, &size));
    for (size_t i = type.size; i < size; i++)
        if (((const unsigned char *)given)[i] != 0)
            return ffk_fail(FFK_ERROR_UNSUPPORTED,
                            "%s.struct_size is %zu and byte %zu is set, but ffk %s knows only the "
                            "first %zu bytes of %s",
                            name, size, i, ffk_version(), type.size, type.name);
    copy_common(copy, type.size, given, size);
    return FFK_OK;
}

ffk_status ffk_sized_write(ffk_sized_type type, const void *value, const char *name, void *given) {
    size_t size = 0;
    FFK_TRY(ffk_sized_size(type, given, name, &size));
    copy_common(given, size, value, type.size);
    *(size_t *)given = size;
    return FFK_OK;
}
