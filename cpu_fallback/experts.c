/* The steps of a mixture of experts. Each tile is a dense product on a copy of its rows. */

#include "cpu_fallback/rows.h"
#include "cpu_fallback/scratch.h"
#include "cpu_fallback/steps.h"

enum {
    STRIP = 256
};

static int64_t index_at(const void *values, ffk_type type, int64_t index) {
    return type == FFK_TYPE_I32 ? ((const int32_t *)values)[index]
                                : ((const int64_t *)values)[index];
}

/* -1 for an id that names no expert here. One unsigned comparison also rejects negative ids. */
static int32_t expert_of(const ffk_ids *ids, int64_t token, int64_t slot) {
    const int64_t id = index_at(ffk_advance(ids->data, token * ids->row_bytes), ids->type, slot);
    uint64_t expert = (uint64_t)id - (uint64_t)ids->first_expert;
    if (ids->map_type != FFK_TYPE_NONE)
        expert = (uint64_t)(id >= 0 && id < ids->map_length ? index_at(ids->map, ids->map_type, id)
                                                            : -1);
    return expert < (uint64_t)ids->experts ? (int32_t)expert : -1;
}

/* ---- Sorting. There is a bin for each expert, and a last one for pairs that none takes. ------ */

static int32_t bin_of(const ffk_ids *ids, int32_t pair) {
    const int32_t expert = expert_of(ids, pair / ids->slots, pair % ids->slots);
    return expert < 0 ? ids->experts : expert;
}

static void place_pairs(const ffk_sort_step *step, int32_t *ends) {
    const ffk_ids *ids = &step->ids;
    memset(ends, 0, (size_t)(ids->experts + 1) * sizeof *ends);
    for (int32_t pair = 0; pair < step->rows; pair++)
        ends[bin_of(ids, pair)]++;
    for (int32_t bin = 0, start = 0; bin <= ids->experts; bin++) {
        const int32_t count = ends[bin];
        ends[bin] = start;
        start += count;
    }
    for (int32_t pair = 0; pair < step->rows; pair++)
        step->pairs[ends[bin_of(ids, pair)]++] = (ffk_pair){pair, pair / ids->slots};
}

static void cut_groups(const ffk_sort_step *step, int32_t *ends) {
    const int64_t end = step->first_row + step->rows;
    int64_t row = 0;
    for (int32_t bin = 0; bin < step->ids.experts; bin++) {
        row += ffk_min(ffk_max(index_at(step->counts, step->count_type, bin), 0), end - row);
        ends[bin] = (int32_t)ffk_max(row - step->first_row, 0);
    }
    ends[step->ids.experts] = step->rows;
}

void ffk_cpu_sort(const ffk_sort_step *step) {
    int32_t ends[FFK_MAX_EXPERTS + 1];
    const int32_t experts = step->ids.experts;
    if (step->ids.type != FFK_TYPE_NONE)
        place_pairs(step, ends);
    else
        cut_groups(step, ends);
    for (const ffk_tile_list *list = step->lists; list < step->lists + step->list_count; list++) {
        int32_t count = 0, first = 0;
        for (int32_t bin = 0; bin < experts + step->lists_dropped; bin++) {
            while (first < ends[bin]) {
                const int32_t rows = (int32_t)ffk_min(list->tile_rows, ends[bin] - first);
                list->tiles[count++] = (ffk_tile){bin < experts ? bin : -1, first, rows, 0};
                first += rows;
            }
        }
        while (count < list->length)
            list->tiles[count++] = (ffk_tile){.expert = -1};
    }
}

/* ---- Multiplying ----------------------------------------------------------------------------- */

/* Room for one tile: its x, its scales, its y, and the scratch of its product. The first three are
 * sized for f32, the widest type that they can have. */
typedef struct tile_room {
    int64_t rows, x_pitch, y_pitch;
} tile_room;

static tile_room room_for(const ffk_projection *projection) {
    const ffk_matrix *weights = &projection->weights[FFK_UP];
    return (tile_room){ffk_min(projection->epilogue.y.rows, FFK_CPU_EXPERT_TOKENS),
                       ffk_round_up(4 * weights->cols, 256), ffk_round_up(4 * weights->rows, 256)};
}

static int64_t room_bytes(tile_room room) {
    return room.rows * (2 * room.x_pitch + room.y_pitch);
}

int64_t ffk_cpu_experts_scratch_bytes(const ffk_projection *projection, int32_t threads) {
    const tile_room room = room_for(projection);
    return room_bytes(room) + (int64_t)ffk_cpu_matmul_scratch_bytes(projection, room.rows, threads);
}

static ffk_pair pair_at(const ffk_work_list *work, int32_t place) {
    return work->pairs ? work->pairs[place] : (ffk_pair){place, 0};
}

static int64_t x_row_at(const ffk_work_list *work, int32_t place) {
    return work->x_by_token ? pair_at(work, place).token : pair_at(work, place).row;
}

static ffk_matrix gather(const ffk_matmul_step *step, ffk_tile tile, tile_room room) {
    const ffk_matrix *x = &step->projection.input.x;
    const ffk_grid *grid = &x->scales;
    ffk_matrix copy = *x;
    copy.data = step->scratch;
    copy.rows = tile.rows;
    copy.row_bytes = room.x_pitch;
    for (int32_t i = 0; i < tile.rows; i++)
        memcpy(ffk_cpu_row(&copy, i), ffk_cpu_row(x, x_row_at(&step->work, tile.first + i)),
               (size_t)ffk_bytes_of(x->type, x->cols));
    if (grid->type == FFK_TYPE_NONE)
        return copy;

    const int64_t blocks = ffk_ceil_div(x->cols + grid->col_offset, grid->block_cols);
    float *scales = ffk_advance(step->scratch, room.rows * room.x_pitch);
    copy.scales = (ffk_grid){scales,
                             FFK_TYPE_F32,
                             .block_rows = 1,
                             .block_cols = grid->block_cols,
                             .col_offset = grid->col_offset,
                             .row_stride = blocks,
                             .col_stride = 1};
    for (int32_t i = 0; i < tile.rows; i++) {
        const int64_t start = ffk_cpu_scale_row(grid, x_row_at(&step->work, tile.first + i));
        for (int64_t block = 0; block < blocks; block++)
            *scales++ = ffk_value_at(grid->type, grid->data, start + block * grid->col_stride);
    }
    return copy;
}

static void multiply_tile(const ffk_cpu *cpu, const ffk_matmul_step *step, ffk_tile tile) {
    const ffk_projection *all = &step->projection;
    const ffk_matrix *y = &all->epilogue.y;
    const tile_room room = room_for(all);
    ffk_matmul_step dense = *step;
    ffk_projection *own = &dense.projection;
    dense.scratch = ffk_advance(step->scratch, room_bytes(room));
    dense.scratch_bytes -= (size_t)room_bytes(room);
    own->experts = 0;
    for (int side = 0; side < 2; side++) {
        own->weights[side] = ffk_shift_matrix(&all->weights[side],
                                              ffk_expert_offsets(&all->banks[side], tile.expert));
        own->epilogue.bias[side].data = ffk_advance(all->epilogue.bias[side].data,
                                                    tile.expert * all->epilogue.bias_stride[side]);
    }
    if (tile.rows == 1 || !step->work.pairs) {
        own->input.x = ffk_slice_rows(&all->input.x, x_row_at(&step->work, tile.first), tile.rows);
        own->epilogue.y = ffk_slice_rows(y, pair_at(&step->work, tile.first).row, tile.rows);
        ffk_cpu_matmul(cpu, &dense);
        return;
    }
    own->input.x = gather(step, tile, room);
    own->epilogue.y.data = ffk_advance(step->scratch, 2 * room.rows * room.x_pitch);
    own->epilogue.y.rows = tile.rows;
    own->epilogue.y.row_bytes = room.y_pitch;
    ffk_cpu_matmul(cpu, &dense);
    for (int32_t i = 0; i < tile.rows; i++)
        memcpy(ffk_cpu_row(y, pair_at(&step->work, tile.first + i).row),
               ffk_cpu_row(&own->epilogue.y, i), (size_t)ffk_bytes_of(y->type, y->cols));
}

void ffk_cpu_experts_matmul(const ffk_cpu *cpu, const ffk_matmul_step *step) {
    const ffk_work_list *work = &step->work;
    const ffk_matrix *y = &step->projection.epilogue.y;
    for (int32_t index = 0; index < work->list.length; index++) {
        const ffk_tile tile = work->list.tiles[index];
        if (tile.expert >= 0)
            multiply_tile(cpu, step, tile);
        for (int32_t i = 0; tile.expert < 0 && work->clears && i < tile.rows; i++)
            memset(ffk_cpu_row(y, pair_at(work, tile.first + i).row), 0,
                   (size_t)ffk_bytes_of(y->type, y->cols));
    }
}

/* ---- Combining ------------------------------------------------------------------------------- */

typedef struct combine_job {
    const ffk_cpu_kernels *kernels;
    const ffk_combine_step *step;
} combine_job;

static void add_row(const combine_job *job, const ffk_matrix *matrix, int64_t row, int64_t col,
                    float factor, float *sums) {
    const int64_t count = ffk_min(STRIP, matrix->cols - col);
    float values[STRIP];
    if (matrix->type == FFK_TYPE_NONE)
        return;
    ffk_cpu_read(job->kernels, matrix, row, col, count, values);
    for (int64_t i = 0; i < count; i++)
        sums[i] += factor * values[i];
}

static void combine_token(const void *argument, int64_t token, int32_t thread) {
    (void)thread;
    const combine_job *job = argument;
    const ffk_combine_step *step = job->step;
    const ffk_matrix *weights = &step->weights, *gate = &step->shared_gate;
    const float share =
        gate->type == FFK_TYPE_NONE
            ? 1.0F
            : 1.0F / (1.0F + expf(-ffk_value_at(gate->type, ffk_cpu_row(gate, token), 0)));
    for (int64_t col = 0; col < step->y.cols; col += STRIP) {
        float sums[STRIP] = {0};
        for (int64_t slot = 0; slot < weights->cols; slot++)
            if (expert_of(&step->ids, token, slot) >= 0)
                add_row(job, &step->pairs, token * weights->cols + slot, col,
                        ffk_value_at(weights->type, ffk_cpu_row(weights, token), slot), sums);
        add_row(job, &step->shared, token, col, share, sums);
        add_row(job, &step->residual, token, col, 1.0F, sums);
        ffk_cpu_write(job->kernels, &step->y, token, col, ffk_min(STRIP, step->y.cols - col), sums);
    }
}

void ffk_cpu_combine(const ffk_cpu *cpu, const ffk_combine_step *step) {
    const combine_job job = {cpu->kernels, step};
    ffk_cpu_pool_run(cpu->pool, &(ffk_cpu_job){combine_token, &job, step->y.rows,
                                               step->pairs.rows * step->pairs.cols});
}
