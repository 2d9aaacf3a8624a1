#include "host/plan/experts.h"

#include "host/plan/kernels.h"

static ffk_ids ids_of(const ffk_layer *layer, const ffk_call *call) {
    return (ffk_ids){.data = call->ids.data,
                     .map = call->map.data,
                     .row_bytes = call->ids.row_bytes,
                     .map_length = call->map.cols,
                     .type = call->ids.type,
                     .map_type = call->map.type,
                     .slots = (int32_t)call->ids.cols,
                     .first_expert = layer->first_expert,
                     .experts = layer->projections[0].experts,
                     .token_factor =
                         (uint32_t)ffk_ceil_div(INT64_C(1) << 31, ffk_max(call->ids.cols, 1))};
}

static int32_t tile_rows_of(const ffk_config *config) {
    return config->token_tile > 0 ? config->token_tile : ffk_kernels[config->kernel]->token_tile;
}

/* Products with tiles of one size share a list. It is long enough for any ids: at worst, the last
 * tile of every expert, and of the dropped pairs, holds a single pair. Each product is given room
 * for a tile a pair, which is little, so that no config needs more than another. */
static ffk_tile_list list_for(ffk_builder *builder, ffk_sort_step *sort, int32_t tile_rows) {
    ffk_tile *tiles = ffk_arena_take(&builder->arena, sort->rows * (int64_t)sizeof(ffk_tile));
    for (int i = 0; i < sort->list_count; i++)
        if (sort->lists[i].tile_rows == tile_rows)
            return sort->lists[i];
    const int64_t groups = ffk_min(sort->rows, sort->ids.experts + sort->lists_dropped);
    const int64_t length = groups + (sort->rows - groups) / tile_rows;
    return sort->lists[sort->list_count++] = (ffk_tile_list){tiles, (int32_t)length, tile_rows};
}

static bool needs_sort(int32_t pairs, const ffk_config *configs, int count) {
    for (int i = 0; i < count; i++)
        if (!ffk_kernels[configs[i].kernel]->finds_own_tiles)
            return true;
    return pairs > FFK_UNSORTED_PAIRS;
}

void ffk_add_sort(ffk_builder *builder, const ffk_layer *layer, const ffk_call *call,
                  const ffk_config *configs, ffk_work_list *lists) {
    const ffk_ids ids = ids_of(layer, call);
    const int32_t pairs = (int32_t)ffk_call_pairs(call);
    const bool has_ids = ids.type != FFK_TYPE_NONE;
    ffk_sort_step *sort = NULL;
    const int count = layer->projection_count + !ffk_fusable(&layer->projections[0]);
    if (!has_ids || needs_sort(pairs, configs, count)) {
        sort = &ffk_add_step(builder, FFK_STEP_SORT)->sort;
        *sort = (ffk_sort_step){.ids = ids,
                                .counts = call->counts.data,
                                .count_type = call->counts.type,
                                .first_row = call->first_row,
                                .rows = pairs,
                                .lists_dropped = !ffk_call_sums(call)};
        if (has_ids)
            sort->pairs = ffk_arena_take(&builder->arena, pairs * (int64_t)sizeof(ffk_pair));
    }
    for (int i = 0; i < count; i++) {
        const bool is_down = layer->projection_count == 2 && i == count - 1;
        lists[i] = (ffk_work_list){.x_by_token = !is_down && call->x.rows != pairs,
                                   .clears = !ffk_call_sums(call) &&
                                             (is_down || layer->projection_count == 1),
                                   .settled = i > 0};
        if (sort) {
            lists[i].list = list_for(builder, sort, tile_rows_of(&configs[i]));
            lists[i].pairs = sort->pairs;
        } else {
            lists[i].list =
                (ffk_tile_list){.length = pairs, .tile_rows = tile_rows_of(&configs[i])};
            lists[i].ids = ids;
        }
    }
}

void ffk_add_combine(ffk_builder *builder, const ffk_layer *layer, const ffk_call *call,
                     const ffk_matrix *pairs) {
    ffk_add_step(builder, FFK_STEP_COMBINE)->combine =
        (ffk_combine_step){ids_of(layer, call), call->weights,  *pairs, call->shared,
                           call->shared_gate,   call->residual, call->y};
}
