#include "host/plan/streaming.h"

#include "host/matrix.h"
#include "host/plan/products.h"

/* One row for each format struct in cuda/streaming_*.cu. */
typedef struct streaming_format {
    int32_t step_cols; /* 0: the type has no streaming kernel. */
    int32_t step_bytes;
    int32_t row_skew; /* The row pitch modulo 128 bytes at which reads hit distinct banks. */
    ffk_type operand;
    int32_t token_tiles[2];
} streaming_format;

static const streaming_format formats[] = {
    [FFK_TYPE_F32] = {32, 128, 16, FFK_TYPE_F32, {4, 8}},
    [FFK_TYPE_F16] = {64, 128, 16, FFK_TYPE_F16, {8, 16}},
    [FFK_TYPE_BF16] = {64, 128, 16, FFK_TYPE_BF16, {8, 16}},
    [FFK_TYPE_E4M3] = {64, 64, 64, FFK_TYPE_F16, {8, 16}},
    [FFK_TYPE_I8] = {64, 64, 64, FFK_TYPE_F16, {8, 16}},
};

enum {
    X_SKEW = 64, /* Eight lanes read 64 bytes from each of two tokens. */
    PIECE = 8,
    WHOLE_SHIFT = 31 /* Columns are below 2^31. */
};

static const streaming_format *format_of(const ffk_projection *product) {
    return &formats[product->weights[FFK_UP].type];
}

static bool is_power_of_two(int64_t value) {
    return (value & (value - 1)) == 0;
}

/* A step has one scale for each row, found with a shift. */
static bool takes_scales(const ffk_grid *scales, const streaming_format *format) {
    if (scales->type == FFK_TYPE_NONE || scales->block_cols == FFK_BLOCK_WHOLE)
        return true;
    return is_power_of_two(scales->block_cols) && scales->block_cols <= INT32_C(1) << 29 &&
           scales->block_cols % format->step_cols == 0 &&
           scales->col_offset % format->step_cols == 0;
}

bool ffk_streaming_takes_weights(const ffk_projection *product) {
    const ffk_matrix *up = &product->weights[FFK_UP];
    if ((size_t)up->type >= sizeof formats / sizeof formats[0])
        return false;
    const streaming_format *format = format_of(product);
    if (format->step_cols == 0 || up->cols % format->step_cols != 0)
        return false;
    for (int i = 0; i < ffk_matrix_count(product); i++)
        if (!ffk_rows_aligned(&product->weights[i], 16))
            return false;
    return takes_scales(&up->scales, format);
}

bool ffk_streaming_takes_input(const ffk_projection *product, const ffk_config *config) {
    const ffk_input *input = &product->input;
    const ffk_grid *scales = &input->x.scales;
    if (scales->type != FFK_TYPE_NONE && (scales->block_cols | scales->col_offset) % PIECE != 0)
        return false;
    if (input->quant_type == FFK_TYPE_NONE)
        return true;
    if (input->quant_scale > 0) /* It needs the norm's factor first, not in the epilogue. */
        return input->norm.type == FFK_TYPE_NONE;
    if (input->quant_group == FFK_BLOCK_WHOLE)
        return config->split == 1 && config->panel_cols >= input->x.cols;
    return is_power_of_two(input->quant_group) && input->quant_group >= PIECE &&
           input->quant_group <= FFK_STREAMING_SPAN;
}

static int64_t tile_outputs(const ffk_projection *product) {
    return FFK_STREAMING_TILE_ROWS / ffk_matrix_count(product);
}

static int64_t tile_count(const ffk_projection *product) {
    return ffk_ceil_div(product->weights[FFK_UP].rows, tile_outputs(product));
}

static int64_t slice_cols(const ffk_projection *product, int32_t split) {
    return ffk_round_up(ffk_ceil_div(product->weights[FFK_UP].cols, split), FFK_STREAMING_SPAN);
}

static int32_t pitch_of(int64_t bytes, int32_t skew) {
    return (int32_t)(bytes + ((skew - bytes) & 127));
}

/* The most blocks of `block` that a run of `length` can touch, wherever it starts. */
static int32_t blocks_touched(int64_t length, int64_t block) {
    return block == FFK_BLOCK_WHOLE ? 1 : (int32_t)(ffk_ceil_div(length - 1, block) + 1);
}

static void lay_out_scales(const ffk_projection *product, ffk_streaming_layout *layout) {
    const ffk_grid *scales = &product->weights[FFK_UP].scales;
    if (scales->type == FFK_TYPE_NONE)
        return;
    const int64_t tiles = layout->block_tiles + (layout->longer_blocks > 0);
    layout->scale_rows = blocks_touched(tiles * tile_outputs(product), scales->block_rows);
    layout->scale_cols = blocks_touched(layout->slice_cols, scales->block_cols);
    while (layout->scale_shift < WHOLE_SHIFT &&
           INT64_C(1) << layout->scale_shift != scales->block_cols)
        layout->scale_shift++;
}

/* Saturates, so that an absurd request fails the caller's check of the total. */
static int32_t take(int32_t *end, int64_t bytes) {
    const int32_t start = *end;
    *end = (int32_t)ffk_min(start + ffk_round_up(bytes, 128), INT32_MAX);
    return start;
}

void ffk_streaming_lay_out(const ffk_projection *product, const ffk_config *config,
                           ffk_streaming_layout *layout) {
    const streaming_format *format = format_of(product);
    const ffk_input *input = &product->input;
    const int64_t tiles = tile_count(product), panel = config->panel_cols;
    const int64_t tokens = ffk_min(input->x.rows, config->token_tile), floats = sizeof(float);

    *layout = (ffk_streaming_layout){
        .block_tiles = (int32_t)(tiles / config->row_blocks),
        .longer_blocks = (int32_t)(tiles % config->row_blocks),
        .slice_cols = (int32_t)slice_cols(product, config->split),
        .weight_pitch = pitch_of(
            (int64_t)config->stage_cols / format->step_cols * format->step_bytes, format->row_skew),
        .x_pitch = pitch_of(panel * 2, X_SKEW),
        .sums_pitch =
            (int32_t)ffk_ceil_div(tiles, config->row_blocks) * FFK_STREAMING_TILE_ROWS + 1,
    };
    lay_out_scales(product, layout);

    const bool own_input = ffk_streaming_takes_input(product, config);
    const ffk_type x_type =
        own_input ? input->x.type : ffk_staging_type(product->weights[FFK_UP].type);
    const bool wide = x_type == FFK_TYPE_F32 || format->operand == FFK_TYPE_F32;
    const bool normed = own_input && input->norm.type != FFK_TYPE_NONE;
    const bool weighted = normed || (own_input && input->smoothing.type != FFK_TYPE_NONE);
    const bool x_scaled = format->operand == FFK_TYPE_F16;
    const bool several_panels = panel < ffk_min(layout->slice_cols, input->x.cols);

    int32_t end = FFK_STREAMING_HEADER_BYTES;
    take(&end, (int64_t)config->stages * FFK_STREAMING_TILE_ROWS * layout->weight_pitch);
    layout->x = take(&end, tokens * layout->x_pitch);
    layout->x_high = take(&end, wide ? tokens * layout->x_pitch : 0);
    layout->x_scales =
        take(&end, x_scaled ? panel / format->step_cols * config->token_tile * floats : 0);
    layout->columns = take(&end, weighted ? panel * floats : 0);
    layout->squares =
        take(&end, normed ? panel / FFK_STREAMING_SPAN * config->token_tile * floats : 0);
    layout->partials =
        take(&end, floats * FFK_STREAMING_WARPS * config->token_tile * FFK_STREAMING_TILE_ROWS);
    layout->inbox = take(&end, ffk_round_up(tokens, config->split) * layout->sums_pitch * floats);
    /* A block on its own sends to itself, at the very place where it kept the sum. */
    layout->sums = config->split == 1
                       ? layout->inbox
                       : take(&end, several_panels ? tokens * layout->sums_pitch * floats : 0);
    layout->weight_scales =
        take(&end, floats * ffk_matrix_count(product) * layout->scale_rows * layout->scale_cols);
    layout->bytes = end;
}

/* Equal parts of `total`, each a multiple of `unit` and, if that allows, at most `most`. */
static int32_t even_part(int64_t total, int64_t most, int64_t unit) {
    const int64_t parts = ffk_ceil_div(total, ffk_max(most / unit, 1) * unit);
    return (int32_t)ffk_min(ffk_round_up(ffk_ceil_div(total, parts), unit), total);
}

bool ffk_streaming_fit(const ffk_facts *facts, const ffk_projection *product,
                       const ffk_streaming_wish *wish, ffk_config *config) {
    const streaming_format *format = format_of(product);
    const int64_t slice = slice_cols(product, wish->split), tiles = tile_count(product);
    if (wish->split > 1 &&
        (!facts->clusters || slice * (wish->split - 1) >= product->weights[FFK_UP].cols))
        return false;

    /* A stage gives every warp the same number of steps, so the order of the sums does not depend
     * on its length. */
    const int64_t round_cols = (int64_t)FFK_STREAMING_WARPS * format->step_cols;
    const int64_t stage_most = (int64_t)wish->stage_bytes / format->step_bytes * format->step_cols;
    const int32_t *token_tiles = format->token_tiles;
    *config = (ffk_config){
        .kernel = FFK_KERNEL_STREAMING,
        .token_tile = wish->token_tile != 0 ? wish->token_tile
                                            : token_tiles[product->input.x.rows > token_tiles[0]],
        .row_blocks = (int32_t)ffk_min(ffk_max(wish->blocks / wish->split, 1), tiles),
        .split = wish->split,
        .panel_cols = even_part(slice, wish->panel_cols, round_cols),
    };
    config->stage_cols = even_part(config->panel_cols, stage_most, round_cols);

    ffk_streaming_layout layout;
    ffk_streaming_lay_out(product, config, &layout);
    const int64_t room = ffk_min(wish->shared_bytes, facts->block_shared_bytes) - layout.bytes;
    const int64_t stages_needed = ffk_ceil_div(tiles, config->row_blocks) *
                                  ffk_ceil_div(slice, config->panel_cols) *
                                  ffk_ceil_div(config->panel_cols, config->stage_cols);
    const int64_t stages_that_fit = room / ((int64_t)FFK_STREAMING_TILE_ROWS * layout.weight_pitch);
    config->stages =
        (int32_t)ffk_min(ffk_min(stages_needed, stages_that_fit), FFK_STREAMING_MAX_STAGES);
    return config->stages >= ffk_min(stages_needed, 2);
}
