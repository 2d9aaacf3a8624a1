#include "host/weights/footprint.h"

#include "core/error.h"

static void add(ffk_footprint *footprint, ffk_region region) {
    if (region.rows > 0)
        footprint->regions[footprint->count++] = region;
}

/* `table` is NULL unless the experts are scattered. */
static void add_bank(ffk_footprint *footprint, ffk_region first, int64_t stride,
                     const ffk_offsets *table, bool is_scales) {
    if (!table || first.rows == 0) {
        add(footprint, ffk_repeat_region(first, footprint->experts, stride));
        return;
    }
    footprint->scattered[footprint->scattered_count].first = first;
    footprint->scattered[footprint->scattered_count].table = table;
    footprint->scattered[footprint->scattered_count++].is_scales = is_scales;
}

void ffk_footprint_of(const ffk_layer *layer, const ffk_offsets *tables, ffk_footprint *footprint) {
    static const struct {
        int index, side;
        const char *weights, *scales, *bias;
    } matrices[] = {
        {0, FFK_GATE, "the gate weights", "gate.scales", "gate.bias"},
        {0, FFK_UP, "the up weights", "up.scales", "up.bias"},
        {1, FFK_UP, "the down weights", "down.scales", "down.bias"},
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
        add_bank(footprint, ffk_matrix_region(weights, matrices[i].weights), bank->stride.weights,
                 table, false);
        add_bank(footprint, ffk_scales_region(weights, matrices[i].scales), bank->stride.scales,
                 table, true);
        add_bank(footprint,
                 ffk_vector_region(epilogue->bias[side], weights->rows, matrices[i].bias),
                 epilogue->bias_stride[side], NULL, false);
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
            const ffk_offsets offsets = footprint->scattered[i].table[expert];
            ffk_region region = footprint->scattered[i].first;
            region.start +=
                (uintptr_t)(footprint->scattered[i].is_scales ? offsets.scales : offsets.weights);
            FFK_TRY(ffk_check_apart(written, &region, 1));
        }
    }
    return ffk_check_apart(written, footprint->regions, footprint->count);
}
