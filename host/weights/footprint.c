#include "host/weights/footprint.h"

#include "core/error.h"

static void add(ffk_footprint *footprint, ffk_region region) {
    if (region.rows > 0)
        footprint->regions[footprint->count++] = region;
}

static int64_t offset_of(const ffk_offsets *offsets, ffk_plane plane) {
    const int64_t by_plane[FFK_PLANE_COUNT] = {offsets->weights, offsets->scales, offsets->zeros,
                                               offsets->global_scale, offsets->group_index};
    return by_plane[plane];
}

/* `table` is NULL unless the experts are scattered. */
static void add_bank(ffk_footprint *footprint, ffk_region first, const ffk_bank *bank,
                     const ffk_offsets *table, ffk_plane plane) {
    if (!table || first.rows == 0) {
        add(footprint,
            ffk_repeat_region(first, footprint->experts, offset_of(&bank->stride, plane)));
        return;
    }
    footprint->scattered[footprint->scattered_count].first = first;
    footprint->scattered[footprint->scattered_count].table = table;
    footprint->scattered[footprint->scattered_count++].plane = plane;
}

void ffk_footprint_of(const ffk_layer *layer, const ffk_offsets *tables, ffk_footprint *footprint) {
    static const struct {
        int index, side;
        const char *planes[FFK_PLANE_COUNT], *bias;
    } matrices[] = {
        {0, FFK_GATE, FFK_PLANE_NAMES("the gate weights", "gate"), "gate.bias"},
        {0, FFK_UP, FFK_PLANE_NAMES("the up weights", "up"), "up.bias"},
        {1, FFK_UP, FFK_PLANE_NAMES("the down weights", "down"), "down.bias"},
    };
    const ffk_projection *projections = layer->projections;
    const ffk_matrix *up = &projections[0].weights[FFK_UP];
    footprint->count = footprint->scattered_count = 0;
    footprint->experts = projections[0].experts;
    for (size_t i = 0; i < sizeof matrices / sizeof *matrices; i++) {
        const int64_t index = matrices[i].index, side = matrices[i].side;
        const ffk_matrix *weights = &projections[index].weights[side];
        const ffk_bank *bank = &projections[index].banks[side];
        const ffk_epilogue *epilogue = &projections[index].epilogue;
        const ffk_offsets *table =
            bank->scattered ? tables + (2 * index + side) * footprint->experts : NULL;
        for (ffk_plane plane = 0; plane < FFK_PLANE_COUNT; plane++)
            add_bank(footprint, ffk_plane_region(weights, plane, matrices[i].planes[plane]), bank,
                     table, plane);
        add(footprint, ffk_repeat_region(
                           ffk_vector_region(epilogue->bias[side], weights->rows, matrices[i].bias),
                           footprint->experts, epilogue->bias_stride[side]));
    }
    add(footprint, ffk_vector_region(projections[0].input.norm, up->cols, "norm.weight"));
    add(footprint,
        ffk_vector_region(projections[0].input.smoothing, up->cols, "quantize_input.smoothing"));
    add(footprint, ffk_vector_region(projections[1].input.smoothing, up->rows,
                                     "quantize_intermediate.smoothing"));
    add(footprint, ffk_vector_region(layer->routing.bias, up->rows, "routing.bias"));
}

ffk_status ffk_check_outside(const ffk_region *written, const ffk_footprint *footprint) {
    for (int i = 0; i < footprint->scattered_count; i++) {
        for (int32_t expert = 0; expert < footprint->experts; expert++) {
            ffk_region region = footprint->scattered[i].first;
            region.start += (uintptr_t)offset_of(&footprint->scattered[i].table[expert],
                                                 footprint->scattered[i].plane);
            FFK_TRY(ffk_check_apart(written, &region, 1));
        }
    }
    return ffk_check_apart(written, footprint->regions, footprint->count);
}
