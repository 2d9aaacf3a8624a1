#include "host/plan/cublaslt.h"

#include <stdio.h>

#include "host/plan/kernels.h"

/* What NVIDIA advises for Hopper. */
#define WORKSPACE_BYTES (INT64_C(32) << 20)
/* Quantised weights are decoded in bands of this many bf16 values: 128 MiB. */
#define DECODED_VALUES (INT64_C(1) << 26)

/* ---- Choosing -------------------------------------------------------------------------------- */

/* Not all of cuBLASLt's kernels compute offsets in 64 bits. The limit on columns keeps the answer
 * the same for dense rows of every type, which the bound on the workspace relies on. */
static bool has_short_stride(const ffk_matrix *matrix) {
    return matrix->row_bytes <= 1 << 24 && matrix->cols <= 1 << 22;
}

/* Packed weights are decoded only where no kernel of their own takes large batches. */
static bool takes(const ffk_facts *facts, const ffk_projection *product, bool invariant) {
    const int64_t tokens = product->input.x.rows;
    const bool packed = ffk_is_packed(&product->weights[FFK_UP]);
    const ffk_kernel_row *streaming = packed ? &ffk_packed_streaming_row : &ffk_streaming_row;
    if (!facts->cublaslt || product->experts > 0 || invariant || tokens <= 4 ||
        (tokens <= FFK_DECODE_TOKENS && streaming->takes(facts, product, invariant)) ||
        (packed && (ffk_packed_tiled_row.takes(facts, product, invariant) ||
                    ffk_pipelined_row.takes(facts, product, invariant))))
        return false;
    for (int i = 0; i < ffk_matrix_count(product); i++)
        if (!has_short_stride(&product->weights[i]))
            return false;
    return has_short_stride(&product->input.x) && has_short_stride(&product->epilogue.y);
}

/* The pipeline in which quantised weights are decoded to bf16 first. */
static ffk_config float_config(const ffk_projection *product) {
    const ffk_matrix *weights = &product->weights[FFK_UP];
    const ffk_type operand = ffk_info_of(weights->type)->is_float ? weights->type : FFK_TYPE_BF16;
    ffk_config config = {.kernel = FFK_KERNEL_CUBLASLT};
    if (!ffk_input_is_plain(&product->input) || product->input.x.type != operand)
        config.prepared = operand;
    if (weights->type != operand) {
        const int64_t most = ffk_max(DECODED_VALUES / weights->cols, 1);
        const int64_t rows = weights->rows * ffk_matrix_count(product); /* They may run as one. */
        const int64_t unit = most >= 256 ? 256 : ffk_is_packed(weights) ? FFK_PACKED_ROWS : 1;
        const int64_t even = ffk_ceil_div(rows, ffk_ceil_div(rows, most));
        config.chunk = (int32_t)ffk_min(ffk_round_up(even, unit), rows);
    }
    return config;
}

/* Every card since Ada does, whatever code of ffk's it has loaded. */
static bool multiplies_fp8(const ffk_facts *facts) {
    return facts->compute_capability >= 89;
}

/* cuBLASLt has the scale modes VEC128_32F and BLK128x128_32F on compute capability 9.0 alone. Later
 * cards run Hopper's other instructions, but scale blocks in other ways. */
static bool scales_fp8_blocks(const ffk_facts *facts) {
    return facts->compute_capability == 90;
}

/* cuBLASLt reads the grid in place, as dense rows that are padded to four scales. */
static bool has_fp8_blocks(const ffk_matrix *weights) {
    const ffk_grid *scales = &weights->scales;
    return weights->type == FFK_TYPE_E4M3 && scales->type == FFK_TYPE_F32 &&
           scales->block_rows == FFK_FP8_BLOCK && scales->block_cols == FFK_FP8_BLOCK &&
           scales->row_offset == 0 && scales->col_offset == 0 && scales->col_stride == 1 &&
           weights->cols % (INT64_C(4) * FFK_FP8_BLOCK) == 0 &&
           scales->row_stride == weights->cols / FFK_FP8_BLOCK && (uintptr_t)scales->data % 16 == 0;
}

bool ffk_cublaslt_byte_config(const ffk_facts *facts, const ffk_projection *product,
                              ffk_config *config) {
    const ffk_input *input = &product->input;
    const ffk_type type = product->weights[FFK_UP].type;
    const bool rounds = input->quant_type == type;
    const bool rounded =
        input->x.type == type && input->norm.type == FFK_TYPE_NONE &&
        input->x.scales.block_cols == FFK_BLOCK_WHOLE && ffk_rows_aligned(&input->x, 16) &&
        (input->x.scales.block_rows == 1 || input->x.scales.block_rows == FFK_BLOCK_WHOLE);
    if (!ffk_info_of(type)->needs_scales || (!rounds && !rounded) ||
        ffk_is_packed(&product->weights[FFK_UP]) ||
        (type == FFK_TYPE_E4M3 && !multiplies_fp8(facts)))
        return false;
    const int64_t group = rounds ? input->quant_group : FFK_BLOCK_WHOLE;
    for (int i = 0; i < ffk_matrix_count(product); i++) {
        const ffk_matrix *weights = &product->weights[i];
        const bool scalable =
            group == FFK_BLOCK_WHOLE
                ? weights->scales.block_cols == FFK_BLOCK_WHOLE
                : group == FFK_FP8_BLOCK && scales_fp8_blocks(facts) && has_fp8_blocks(weights);
        if (!scalable || ffk_needs_packing(weights) || (weights->rows | weights->cols) % 16 != 0 ||
            !ffk_rows_aligned(weights, 16) || weights->cols > FFK_INT8_MAX_COLS)
            return false;
    }
    *config =
        (ffk_config){.kernel = FFK_KERNEL_CUBLASLT, .prepared = rounds ? type : FFK_TYPE_NONE};
    return true;
}

static int list_configs(const ffk_facts *facts, const ffk_projection *product, bool invariant,
                        ffk_config *configs, int capacity) {
    (void)invariant;
    const bool in_bytes = ffk_cublaslt_byte_config(facts, product, &configs[0]);
    int count = 1;
    if (!in_bytes)
        configs[0] = float_config(product);
    for (; count < ffk_min(capacity, FFK_CUBLASLT_ALGORITHMS); count++) {
        configs[count] = configs[0];
        configs[count].algorithm = count;
    }
    if (in_bytes && count < capacity)
        configs[count++] = float_config(product);
    return count;
}

static int hungriest(const ffk_projection *product, ffk_config configs[2]) {
    ffk_projection unprepared = *product;
    unprepared.input.x.type = FFK_TYPE_NONE;
    configs[0] = float_config(&unprepared);
    /* Larger than 8-bit x with its scales, and with sums of 32 bits too. */
    configs[1] = (ffk_config){.kernel = FFK_KERNEL_CUBLASLT, .prepared = FFK_TYPE_F16};
    return 1 + ffk_info_of(product->weights[FFK_UP].type)->needs_scales;
}

static int describe(const ffk_config *config, bool gated, char *text, size_t size) {
    (void)gated;
    return snprintf(text, size, "%s (algorithm %d)", config->chunk > 0 ? " decoded" : "",
                    config->algorithm);
}

const ffk_kernel_row ffk_cublaslt_row = {.name = "cublaslt",
                                         .role = FFK_ROLE_LIBRARY,
                                         .takes = takes,
                                         .configs = list_configs,
                                         .hungriest = hungriest,
                                         .describe = describe};

/* ---- Building -------------------------------------------------------------------------------- */

static bool epilogue_is_store(const ffk_epilogue *epilogue) {
    return !epilogue->gated && epilogue->activation == FFK_ACTIVATION_IDENTITY &&
           epilogue->bias[FFK_UP].type == FFK_TYPE_NONE && epilogue->residual.type == FFK_TYPE_NONE;
}

/* Whether one product can serve for both, with gate's rows first. */
static bool up_follows_gate(const ffk_matrix *up, const ffk_matrix *gate) {
    const ffk_grid *scales = &gate->scales;
    if (ffk_has_extras(up) || ffk_has_extras(gate) || up->row_bytes != gate->row_bytes ||
        ffk_stored_rows(gate) != gate->rows ||
        up->data != ffk_advance(gate->data, gate->rows * gate->row_bytes))
        return false;
    return scales->type == FFK_TYPE_NONE || ffk_holds_scales(gate) ||
           (scales->type == up->scales.type && scales->row_stride == up->scales.row_stride &&
            scales->col_stride == up->scales.col_stride && gate->rows % scales->block_rows == 0 &&
            ffk_slice_rows(gate, gate->rows, up->rows).scales.data == up->scales.data);
}

static void add_gemm(ffk_builder *builder, const ffk_matrix *x, const ffk_matrix *weights,
                     const ffk_matrix *y, const ffk_config *config) {
    const ffk_projection gemm = {.input.x = *x,
                                 .weights[FFK_UP] = *weights,
                                 .epilogue = {.activation = FFK_ACTIVATION_IDENTITY, .y = *y}};
    const int64_t mark = builder->arena.used;
    ffk_matmul_step *step = ffk_add_matmul(builder, &gemm, config, WORKSPACE_BYTES);
    step->staged = ffk_arena_matrix(&builder->arena, x->type, config->chunk, x->cols).data;
    builder->arena.used = mark;
}

static ffk_type type_of_sums(const ffk_epilogue *epilogue, const ffk_matrix *x, bool scaled_later) {
    if (x->type == FFK_TYPE_I8)
        return FFK_TYPE_I32;
    /* bf16 sums halve the traffic, and are no coarser than a bf16 result of gate and up. */
    const bool narrow = epilogue->gated && epilogue->y.type == FFK_TYPE_BF16 && !scaled_later &&
                        (x->type == FFK_TYPE_BF16 || x->type == FFK_TYPE_E4M3);
    return narrow ? FFK_TYPE_BF16 : FFK_TYPE_F32;
}

static bool can_write(const ffk_matrix *x, const ffk_matrix *y) {
    if (x->type == FFK_TYPE_E4M3)
        return ffk_rows_aligned(y, 16) && x->rows == y->rows;
    return y->type == x->type || y->type == FFK_TYPE_F32;
}

void ffk_cublaslt_build(ffk_builder *builder, const ffk_projection *product,
                        const ffk_config *config) {
    const ffk_epilogue *epilogue = &product->epilogue;
    const int count = ffk_matrix_count(product);
    ffk_matrix x = product->input.x,
               weights[2] = {product->weights[FFK_UP], product->weights[FFK_GATE]};
    ffk_activate_step activate = {.epilogue = *epilogue};

    /* Scales that hold for whole rows are applied to the sums. */
    const ffk_grid token_scales = x.scales.block_cols == FFK_BLOCK_WHOLE ? x.scales : (ffk_grid){0};
    const bool scaled_later = token_scales.type != FFK_TYPE_NONE;
    for (int i = 0; i < count && scaled_later; i++) {
        activate.channel_scales[i] = weights[i].scales;
        x.scales = weights[i].scales = (ffk_grid){0};
    }
    if (x.scales.type !=
        FFK_TYPE_NONE) /* The prepare step left room, and the extra sums are dropped. */
        x.rows = x.scales.col_stride;
    if (epilogue_is_store(epilogue) && !scaled_later && can_write(&x, &epilogue->y)) {
        add_gemm(builder, &x, &weights[FFK_UP], &epilogue->y, config);
        return;
    }

    const int64_t n = weights[FFK_UP].rows, padded = ffk_round_up(n, 8);
    const ffk_matrix sums = ffk_arena_matrix(
        &builder->arena, type_of_sums(epilogue, &x, scaled_later), x.rows, padded * count);
    const bool merged =
        count == 2 && n == padded && up_follows_gate(&weights[FFK_UP], &weights[FFK_GATE]);
    if (merged) {
        weights[FFK_GATE].rows = 2 * n;
        add_gemm(builder, &x, &weights[FFK_GATE], &sums, config);
    }
    for (int i = 0; i < count; i++) {
        activate.sums[i] = ffk_slice_cols(&sums, (count - 1 - i) * padded, n);
        if (!merged)
            add_gemm(builder, &x, &weights[i], &activate.sums[i], config);
        activate.sums[i].scales = token_scales;
    }
    ffk_add_step(builder, FFK_STEP_ACTIVATE)->activate = activate;
}
