// How kernels read ids and work lists.
//
// The first matmul of a list waits before it lets the next kernel start. So later kernels find the
// list, and the ids it came from, settled, and may read them before their own wait: they need the
// expert to start loading its weights. Such a read must pass by L1, which only the wait renews.
#pragma once

#include "cuda/values.cuh"

namespace ffk {

template <bool kBeforeWait, class T> FFK_DEVICE T load_at(const void *values, int64_t index) {
    using Access = std::conditional_t<kBeforeWait, const volatile T, const T>;
    return static_cast<Access *>(values)[index];
}

template <bool kBeforeWait>
FFK_DEVICE int64_t load_index(const void *values, ffk_type type, int64_t index) {
    return type == FFK_TYPE_I32 ? load_at<kBeforeWait, int32_t>(values, index)
                                : load_at<kBeforeWait, int64_t>(values, index);
}

FFK_DEVICE unsigned token_of_pair(const ffk_ids &ids, unsigned pair) {
    static_assert(int64_t{FFK_MAX_PAIRS} * FFK_MAX_EXPERTS <= INT32_MAX);
    return __umulhi(2 * pair, ids.token_factor);
}

template <bool kBeforeWait, class Id> FFK_DEVICE Id load_id_as(const ffk_ids &ids, unsigned pair) {
    const unsigned token = token_of_pair(ids, pair);
    return load_at<kBeforeWait, Id>(static_cast<const char *>(ids.data) + token * ids.row_bytes,
                                    pair - token * ids.slots);
}

template <bool kBeforeWait> FFK_DEVICE int64_t load_id(const ffk_ids &ids, unsigned pair) {
    return ids.type == FFK_TYPE_I32 ? load_id_as<kBeforeWait, int32_t>(ids, pair)
                                    : load_id_as<kBeforeWait, int64_t>(ids, pair);
}

// -1 for an id that names no expert here. Unsigned numbers wrap, and put the negative ones last.
template <bool kBeforeWait> FFK_DEVICE int expert_of(const ffk_ids &ids, int64_t id) {
    uint64_t expert = static_cast<uint64_t>(id) - ids.first_expert;
    if (ids.map_type != FFK_TYPE_NONE)
        expert = static_cast<uint64_t>(id) < static_cast<uint64_t>(ids.map_length)
                     ? load_index<kBeforeWait>(ids.map, ids.map_type, id)
                     : -1;
    return expert < static_cast<uint64_t>(ids.experts) ? static_cast<int>(expert) : -1;
}

// What a matmul kernel with a work list does in place of let_next_kernel_start().
FFK_DEVICE void open_work_list(const ffk_work_list &work) {
    if (!work.settled)
        wait_for_previous_kernel();
    let_next_kernel_start();
}

// An empty tile for any index past the list.
FFK_DEVICE ffk_tile load_listed_tile(const ffk_tile_list &list, unsigned index) {
    if (index >= static_cast<unsigned>(list.length))
        return {-1, 0, 0, 0};
    return bit_cast<ffk_tile>(load_past_l1(list.tiles + index));
}

// Where nothing was sorted, each lane looks at one pair. The first of an expert's pairs leads a
// tile of them, and so does every one that finds a tile full. All lanes must call it.
FFK_DEVICE ffk_tile load_tile(const ffk_work_list &work, unsigned index) {
    if (work.ids.type == FFK_TYPE_NONE)
        return load_listed_tile(work.list, index);
    const unsigned pair = min(lane_index(), work.list.length - 1);
    const int own = expert_of<true>(work.ids, load_id<true>(work.ids, pair));
    const int expert = __shfl_sync(kAllLanes, own, static_cast<int>(index));
    const unsigned same =
        __ballot_sync(kAllLanes, own == expert && lane_index() < work.list.length);
    const unsigned members = same >> index << index;
    if ((__popc(same ^ members) & (work.list.tile_rows - 1)) != 0)
        return {-1, 0, 0, 0};
    return {expert, 0, min(__popc(members), work.list.tile_rows), members};
}

// Pair `i` of a tile. Only after the wait.
FFK_DEVICE ffk_pair pair_at(const ffk_work_list &work, const ffk_tile &tile, int i) {
    if (work.pairs != nullptr) {
        const int2 pair = reinterpret_cast<const int2 *>(work.pairs)[tile.first + i];
        return {pair.x, pair.y};
    }
    if (tile.members == 0)
        return {tile.first + i, 0};
    unsigned members = tile.members;
#pragma unroll 1
    for (; i > 0; i--)
        members &= members - 1;
    const int pair = __ffs(static_cast<int>(members)) - 1;
    return {pair, static_cast<int>(token_of_pair(work.ids, pair))};
}

FFK_DEVICE unsigned y_row_at(const ffk_work_list &work, const ffk_tile &tile, int i) {
    return pair_at(work, tile, i).row;
}

FFK_DEVICE unsigned x_row_at(const ffk_work_list &work, const ffk_tile &tile, int i) {
    const ffk_pair pair = pair_at(work, tile, i);
    return work.x_by_token ? pair.token : pair.row;
}

// What the first `threads` threads of a block do with a tile that has no expert, after the wait.
FFK_DEVICE void clear_tile(const ffk_work_list &work, const ffk_matrix &y, const ffk_tile &tile,
                           unsigned first_col, unsigned cols, unsigned threads) {
#pragma unroll 1
    for (unsigned i = threadIdx.x; work.clears && i < tile.rows * cols; i += threads)
        if (first_col + i % cols < y.cols)
            store_value(row_of(y, y_row_at(work, tile, static_cast<int>(i / cols))), y.type,
                        first_col + i % cols, 0.0f);
}

} // namespace ffk
