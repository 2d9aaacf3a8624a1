#include "checkpoint/load/shard.h"

#include "checkpoint/weights/planes.h"

ffk_status ffk_slice_check(ffk_slice slice, const char *name) {
    const bool by_rank = slice.rank != 0 || slice.ranks != 0;
    const bool by_range = slice.first != 0 || slice.count != 0;
    if (by_rank && by_range)
        return FFK_REFUSE(FFK_ERROR_INVALID,
                          "options.%s sets both a range and a rank; it must set one", name);
    if (by_rank && (slice.rank < 0 || slice.rank >= slice.ranks))
        return FFK_REFUSE(
            FFK_ERROR_INVALID,
            "options.%s.rank is %d; it must be at least 0 and below ranks, which is %d", name,
            slice.rank, slice.ranks);
    if (by_range && (slice.first < 0 || slice.count < 1))
        return FFK_REFUSE(FFK_ERROR_INVALID,
                          "options.%s has a first of %" PRId64 " and a count of %" PRId64
                          "; they must be at least 0 and 1",
                          name, slice.first, slice.count);
    return FFK_OK;
}

bool ffk_slice_is_all(ffk_slice slice) {
    return slice.count == 0 && slice.ranks <= 1;
}

static int64_t units_in(int64_t size, int64_t unit) {
    return (size + unit - 1) / unit;
}

/* From begin / total to end / total of `range`, cut at multiples of `unit` from its start. A cut
 * depends on its own fraction alone, so neighbours always meet. */
static ffk_slice fraction_of(ffk_slice range, int64_t unit, int64_t begin, int64_t end,
                             int64_t total) {
    const int64_t units = units_in(range.count, unit);
    const int64_t low = units * begin / total * unit, high = units * end / total * unit;
    return (ffk_slice){.first = range.first + low,
                       .count = (high < range.count ? high : range.count) - low};
}

ffk_status ffk_shard_experts(const ffk_stored_layer *layer, ffk_slice slice, ffk_slice *held) {
    const ffk_slice all = {.count = layer->experts};
    if (slice.ranks > layer->experts)
        return FFK_REFUSE(FFK_ERROR_INVALID,
                          "%s: layer %" PRId64 " has %d experts, too few for %d ranks",
                          layer->checkpoint->path, layer->index, layer->experts, slice.ranks);
    if (slice.count > layer->experts - slice.first)
        return FFK_REFUSE(FFK_ERROR_NOT_FOUND,
                          "%s: layer %" PRId64 " has the experts 0 to %d, not %" PRId64
                          " of them from %" PRId64 " on",
                          layer->checkpoint->path, layer->index, layer->experts - 1, slice.count,
                          slice.first);
    if (slice.ranks > 0)
        *held = fraction_of(all, 1, slice.rank, slice.rank + 1, slice.ranks);
    else
        *held = slice.count > 0 ? slice : all;
    return FFK_OK;
}

/* All are powers of two, so the largest serves. */
int64_t ffk_shard_multiple(const ffk_stored_ffn *ffn) {
    const int64_t down = ffk_weight_col_multiple(&ffn->down),
                  up = ffk_weight_row_multiple(&ffn->up);
    const int64_t gate = ffn->gated ? ffk_weight_row_multiple(&ffn->gate) : 1;
    const int64_t sides = gate > up ? gate : up;
    return down > sides ? down : sides;
}

/* Rows of that many values suit 16-byte loads. */
static int64_t fast_unit(const ffk_stored_ffn *ffn) {
    const ffk_type_info *type = ffk_type_describe(ffn->down.type);
    return type->is_block ? type->block_values : 16 * type->block_values;
}

/* Cuts between blocks of scales keep the fast kernels, and round activations as the whole does. */
static int64_t best_unit(const ffk_stored_ffn *ffn) {
    const int64_t group = ffn->down.scheme.block_cols;
    return group > fast_unit(ffn) && group % ffk_shard_multiple(ffn) == 0 ? group : fast_unit(ffn);
}

static ffk_status split_evenly(const ffk_stored_ffn *ffn, ffk_slice slice, ffk_slice *held) {
    const ffk_stored_weight *down = &ffn->down;
    const int64_t least = ffk_shard_multiple(ffn);
    const int64_t units[] = {best_unit(ffn), fast_unit(ffn), least};
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (units_in(held->count, units[i]) >= slice.ranks) {
            *held = fraction_of(*held, units[i], slice.rank, slice.rank + 1, slice.ranks);
            return FFK_OK;
        }
    }
    return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, down->tensor,
                             "is %s, so its %" PRId64 " inputs split only at multiples of %" PRId64
                             ": among at most %" PRId64 " ranks, not %d",
                             ffk_type_describe(down->type)->name, held->count, least,
                             held->count / least, slice.ranks);
}

static ffk_status check_range(const ffk_stored_ffn *ffn, ffk_slice slice) {
    const ffk_stored_weight *down = &ffn->down;
    if (slice.count > down->cols - slice.first)
        return FFK_REFUSE_TENSOR(FFK_ERROR_INVALID, down->tensor,
                                 "has %" PRId64 " inputs, but options.intermediate takes %" PRId64
                                 " from %" PRId64 " on",
                                 down->cols, slice.count, slice.first);
    const int64_t block = ffk_shard_multiple(ffn), end = slice.first + slice.count;
    const int64_t low = slice.first / block * block, high = units_in(end, block) * block;
    if (low != slice.first || (high != end && end != down->cols))
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, down->tensor,
                                 "is %s, and %" PRId64 " inputs from %" PRId64 " on would cut a "
                                 "block; options.intermediate needs multiples of %" PRId64
                                 ", such as %" PRId64 " from %" PRId64 " on",
                                 ffk_type_describe(down->type)->name, slice.count, slice.first,
                                 block, high - low, low);
    return FFK_OK;
}

ffk_status ffk_shard_intermediate(const ffk_stored_ffn *ffn, ffk_slice slice, ffk_slice *held) {
    if (slice.ranks > 0)
        return split_evenly(ffn, slice, held);
    if (slice.count == 0)
        return FFK_OK;
    FFK_PASS(check_range(ffn, slice));
    *held = slice;
    return FFK_OK;
}

ffk_slice ffk_shard_shared(const ffk_stored_ffn *shared, ffk_slice held_experts, int64_t experts,
                           ffk_slice held_intermediate, int64_t width) {
    const int64_t unit = best_unit(shared);
    const ffk_slice part =
        fraction_of((ffk_slice){.count = shared->down.cols}, unit, held_experts.first,
                    held_experts.first + held_experts.count, experts);
    return fraction_of(part, unit, held_intermediate.first,
                       held_intermediate.first + held_intermediate.count, width);
}

void ffk_shard_apply(ffk_slice held, ffk_stored_ffn *ffn) {
    ffk_stored_weight *const sides[] = {&ffn->up, &ffn->gate};
    for (int i = 0; i < (ffn->gated ? 2 : 1); i++) {
        sides[i]->first_row += held.first * sides[i]->row_step;
        sides[i]->rows = held.count;
    }
    ffn->down.first_col = held.first;
    ffn->down.cols = held.count;
    if (held.first > 0)
        ffn->down.bias = NULL;
}
