#include "bench/harness/layer.h"

#include "bench/harness/status.h"
#include "reference/reference.h"

ffk_status bench_layer_weights_create(bench_rig *rig, const bench_format *format, bench_shape shape,
                                      bench_layer_weights *weights) {
    weights->gate_up = bench_matrix_place(format, shape.second, shape.first, 2, 0);
    weights->down = bench_matrix_place(format, shape.first, shape.second, 1, weights->gate_up.end);
    size_t bytes = weights->down.end;
    return bench_pool_create(rig, bytes, bench_cold_copies(rig, bytes), &weights->pool);
}

void bench_layer_describe(const bench_layer *layer, const char *block, void *norm_weight,
                          bench_layer_desc *storage) {
    const ffk_quantization *rounding =
        layer->format->rounds_activations ? &storage->quantization : NULL;
    storage->quantization = bench_quantization(layer->format);
    storage->norm_weight = bench_view(norm_weight, layer->format->x_type, 1, layer->hidden);
    storage->norm = (ffk_rms_norm){FFK_SIZED(ffk_rms_norm), .weight = &storage->norm_weight};
    storage->options = (ffk_op_options){
        FFK_SIZED(ffk_op_options),
        .norm = norm_weight ? &storage->norm : NULL,
        .quantize_input = rounding,
        .quantize_intermediate = rounding,
    };
    storage->desc = (ffk_ffn_desc){
        FFK_SIZED(ffk_ffn_desc),
        .gate = bench_matrix_describe(&layer->weights.gate_up, block, 0, 1, &storage->gate),
        .up = bench_matrix_describe(&layer->weights.gate_up, block, 1, 1, &storage->up),
        .down = bench_matrix_describe(&layer->weights.down, block, 0, 1, &storage->down),
        .options = &storage->options,
    };
}

static ffk_status compute_answer(bench_layer *layer, const char *block, bool with_norm) {
    size_t rows = (size_t)layer->checked.count;
    size_t row_bytes = reference_bytes(layer->format->x_type, layer->hidden);
    char *gathered = bench_gather_rows(layer->rig, &layer->checked, layer->x.host, row_bytes);
    layer->expected[with_norm] =
        bench_allocate(layer->rig, FFK_MEMORY_HOST, rows * (size_t)layer->hidden * sizeof(double));
    if (!gathered || !layer->expected[with_norm])
        return FFK_ERROR_OUT_OF_MEMORY;
    ffk_view x = bench_view(gathered, layer->format->x_type, layer->checked.count, layer->hidden);
    bench_layer_desc storage;
    bench_layer_describe(layer, block, with_norm ? layer->norm_weight.host : NULL, &storage);
    return reference_ffn(&storage.desc, &x, with_norm ? &x : NULL, layer->expected[with_norm]);
}

ffk_status bench_layer_create(bench_rig *rig, const bench_format *format, bench_shape shape,
                              const bench_counts *tokens, bool with_norm, bench_layer *layer) {
    *layer = (bench_layer){
        .rig = rig,
        .format = format,
        .hidden = shape.first,
        .intermediate = shape.second,
        .capacity = bench_round_up(tokens->values[tokens->count - 1], 32),
        .checked = bench_sample_rows(tokens),
    };
    BENCH_TRY(bench_check_width(format, layer->hidden));
    BENCH_TRY(bench_check_width(format, layer->intermediate));
    int64_t values = layer->capacity * layer->hidden;
    BENCH_TRY(bench_layer_weights_create(rig, format, shape, &layer->weights));
    BENCH_TRY(bench_mirror_create(rig, format->x_type, values, 1, 1, &layer->x));
    BENCH_TRY(bench_mirror_create(rig, format->x_type, layer->hidden, 1, 2, &layer->norm_weight));
    layer->y = bench_allocate(rig, FFK_MEMORY_DEVICE, reference_bytes(format->x_type, values));
    char *block = bench_staging(rig, layer->weights.pool.bytes);
    if (!layer->y || !block)
        return FFK_ERROR_OUT_OF_MEMORY;
    bench_matrix_fill(&layer->weights.gate_up, block, 3);
    bench_matrix_fill(&layer->weights.down, block, 4);
    BENCH_TRY(bench_pool_fill(rig, &layer->weights.pool, block));
    BENCH_TRY(compute_answer(layer, block, false));
    return with_norm ? compute_answer(layer, block, true) : FFK_OK;
}

bench_case bench_layer_case(bench_layer *layer, const char *suite, int64_t tokens,
                            bench_mode mode) {
    return (bench_case){
        .suite = suite,
        .op = "ffn",
        .format = layer->format->name,
        .shape = {layer->hidden, layer->intermediate},
        .hidden = layer->hidden,
        .intermediate = layer->intermediate,
        .tokens = tokens,
        .mode = mode,
        .pool = &layer->weights.pool,
    };
}

bench_answer bench_layer_answer(const bench_layer *layer, int64_t tokens, bool with_norm,
                                bool rounds_activations) {
    return (bench_answer){
        .y = bench_view(layer->y, layer->format->x_type, tokens, layer->hidden),
        .rows = &layer->checked,
        .expected = layer->expected[with_norm],
        .tolerance =
            bench_tolerance(layer->format, layer->hidden, layer->intermediate, rounds_activations),
    };
}
