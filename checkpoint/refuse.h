/* How the checkpoint library fails, and the argument checks that its entry points share. */
#ifndef FFK_CHECKPOINT_REFUSE_H
#define FFK_CHECKPOINT_REFUSE_H

#include <ffk/checkpoint.h>

#include <inttypes.h>
#include <string.h>

#define FFK_COUNT(array) (sizeof(array) / sizeof *(array))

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

/* The size of each struct in the first version that had it. It stays when the struct grows. */
#define FFK_FIRST_SIZE(type, last_field)                                                           \
    type##_first_size = (offsetof(type, last_field) + sizeof(__typeof__(((type *)0)->last_field)))
enum {
    FFK_FIRST_SIZE(ffk_checkpoint_info, tensor_bytes),
    FFK_FIRST_SIZE(ffk_family_info, defaults),
    FFK_FIRST_SIZE(ffk_layer_info, quantized_input_type),
    FFK_FIRST_SIZE(ffk_load_options, copy_type),
    FFK_FIRST_SIZE(ffk_scales, expert_data),
    FFK_FIRST_SIZE(ffk_tensor, file),
    FFK_FIRST_SIZE(ffk_view, scales),
    FFK_FIRST_SIZE(ffk_weights, expert_data)
};

typedef struct ffk_struct_sizes {
    const char *name;
    size_t first_size, size;
} ffk_struct_sizes;

#define FFK_SIZES_OF(type) ((ffk_struct_sizes){#type, type##_first_size, sizeof(type)})

/* Refuses NULL, and a struct_size that no version of the struct has had. */
ffk_status ffk_check_struct_size(ffk_struct_sizes type, const void *given, const char *name);

/* Copies a caller's struct. Fields that it lacks become zero, and it must not set fields that this
 * version lacks. */
ffk_status ffk_accept_struct(ffk_struct_sizes type, const void *given, const char *name,
                             void *copy);

/* Fills a caller's struct up to its size, which stays. Newer fields become zero. */
ffk_status ffk_return_struct(ffk_struct_sizes type, const void *result, const char *name,
                             void *given);

#endif
