#include "bench/harness/formats.h"

#include "bench/harness/status.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#define FP8_BLOCKS                                                                                 \
    .block_rows = 128, .block_cols = 128, .scale_type = FFK_TYPE_F32, .deviation = 120
#define INT8_CHANNELS                                                                              \
    .block_rows = 1, .block_cols = FFK_WHOLE, .scale_type = FFK_TYPE_F32, .deviation = 36
/* As compressed-tensors holds them for a model in bf16. */
#define GROUPS_OF(size) .block_rows = 1, .block_cols = (size), .scale_type = FFK_TYPE_BF16

/* Those for which the library's table does not say it all. */
static const bench_format recipes[] = {
    {"bf16", FFK_TYPE_BF16, FFK_TYPE_BF16, .by_default = true},
    {"f16", FFK_TYPE_F16, FFK_TYPE_F16, .by_default = true},
    {"f32", FFK_TYPE_F32, FFK_TYPE_F32, .by_default = true},
    {"fp8", FFK_TYPE_E4M3, FFK_TYPE_BF16, .by_default = true, FP8_BLOCKS},
    {"w8a16", FFK_TYPE_I8, FFK_TYPE_BF16, .by_default = true, INT8_CHANNELS},
    {"w8a8", FFK_TYPE_I8, FFK_TYPE_BF16, .by_default = true, INT8_CHANNELS,
     .rounds_activations = true},
    {"fp8_a8", FFK_TYPE_E4M3, FFK_TYPE_BF16, FP8_BLOCKS, .rounds_activations = true,
     .group_size = 128},
    {"int4_g128", FFK_TYPE_U4, FFK_TYPE_BF16, GROUPS_OF(128), .deviation = 2.5f},
    {"int4_g32", FFK_TYPE_U4, FFK_TYPE_BF16, GROUPS_OF(32), .deviation = 2.5f},
    {"int4_g128_zp", FFK_TYPE_U4, FFK_TYPE_BF16, GROUPS_OF(128), .zero_points = true,
     .deviation = 2.5f},
    {"int8_g128", FFK_TYPE_U8, FFK_TYPE_BF16, GROUPS_OF(128), .deviation = 36},
    {"nvfp4", FFK_TYPE_E2M1, FFK_TYPE_BF16, .block_rows = 1, .block_cols = 16,
     .scale_type = FFK_TYPE_E4M3, .global_scale = true, .deviation = 2.5f},
};

static bench_format formats[ARG_MAX_CHOICES];
static int format_count;

ffk_type bench_simple_blocks(int code_bits) {
    const ffk_type_info *info = NULL;
    for (ffk_type type = FFK_TYPE_NONE + 1; (info = ffk_type_describe(type)); type++)
        if (info->is_block && info->code == FFK_CODE_INTEGER && info->code_bits == code_bits &&
            info->group_values == info->block_values && !info->has_offset)
            return type;
    return FFK_TYPE_NONE;
}

static void add_recipes(bool by_default) {
    for (int i = 0; i < BENCH_COUNT(recipes); i++)
        if (recipes[i].by_default == by_default)
            formats[format_count++] = recipes[i];
}

static bool names_a_recipe(const char *name) {
    for (int i = 0; i < BENCH_COUNT(recipes); i++)
        if (strcmp(recipes[i].name, name) == 0)
            return true;
    return false;
}

static void add_blocks(bool simple, bool rounds_activations) {
    const ffk_type_info *info = NULL;
    for (ffk_type type = FFK_TYPE_NONE + 1; (info = ffk_type_describe(type)); type++) {
        const bool is_simple = type == bench_simple_blocks(4) || type == bench_simple_blocks(8);
        if (!info->is_block || !info->is_weight || is_simple != simple)
            continue;
        bench_format *format = &formats[format_count++];
        *format = (bench_format){.weight_type = type,
                                 .x_type = FFK_TYPE_BF16,
                                 .by_default = simple && !rounds_activations,
                                 .rounds_activations = rounds_activations,
                                 .group_size = rounds_activations ? 32 : 0};
        snprintf(format->name, sizeof format->name, "%s%s%s",
                 names_a_recipe(info->name) ? "gguf_" : "", info->name,
                 rounds_activations ? "_a8" : "");
    }
}

/* Rows are measured in this order. */
static void list_formats(void) {
    add_recipes(true);
    add_blocks(true, false);
    add_blocks(false, false);
    add_recipes(false);
    add_blocks(true, true);
    add_blocks(false, true);
}

const bench_format *bench_format_at(int index) {
    static pthread_once_t listed = PTHREAD_ONCE_INIT;
    pthread_once(&listed, list_formats);
    return index < format_count ? &formats[index] : NULL;
}

const bench_format *bench_format_of(ffk_type weight_type, bool rounds_activations) {
    const bench_format *format = NULL;
    for (int i = 0; (format = bench_format_at(i)); i++)
        if (format->weight_type == weight_type && format->rounds_activations == rounds_activations)
            break;
    return format;
}

bool bench_format_fits(const bench_format *format, int64_t cols) {
    return cols % ffk_type_describe(format->weight_type)->block_values == 0;
}

ffk_status bench_check_width(const bench_format *format, int64_t cols) {
    if (!bench_format_fits(format, cols))
        return bench_fail(FFK_ERROR_INVALID,
                          "--shapes has a width of %" PRId64 "; %s needs a multiple of %" PRId32,
                          cols, format->name, ffk_type_describe(format->weight_type)->block_values);
    return FFK_OK;
}

double bench_tolerance(const bench_format *format, int64_t hidden, int64_t intermediate,
                       bool rounds_activations) {
    /* The reference does not round. e4m3 costs 2.7% at each of gate, up and down, or 5% in all, and
     * int8 with one scale for a token's long-tailed intermediate costs up to about as much. With
     * a scale for every 32 values it costs about 1%. */
    double rounded = format->group_size == 32 ? 2e-2 : 1e-1;
    double wide = rounds_activations ? rounded : format->x_type == FFK_TYPE_F32 ? 1e-5 : 1e-2;
    /* Short rows cancel by chance, which a relative error magnifies. */
    return hidden >= 768 && intermediate >= 768 ? wide : 3 * wide;
}

ffk_quantization bench_quantization(const bench_format *format) {
    return (ffk_quantization){FFK_SIZED(ffk_quantization),
                              .type = format->weight_type == FFK_TYPE_E4M3 ? FFK_TYPE_E4M3
                                                                           : FFK_TYPE_I8,
                              .group_size = format->group_size};
}
