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

template <bool kBeforeWait>
FFK_DEVICE int64_t load_id(const ffk_ids &ids, unsigned token, unsigned slot) {
    return load_index<kBeforeWait>(static_cast<const char *>(ids.data) + token * ids.row_bytes,
                                   ids.type, slot);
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
FFK_DEVICE ffk_tile load_tile(const ffk_work_list &work, unsigned index) {
    if (index >= static_cast<unsigned>(work.list.length))
        return {-1, 0, 0, 0};
    if (work.ids.type != FFK_TYPE_NONE)
        return {expert_of<true>(work.ids, load_id<true>(work.ids, 0, index)),
                static_cast<int32_t>(index), 1, 0};
    return bit_cast<ffk_tile>(load_past_l1(work.list.tiles + index));
}

// These two only after the wait.
FFK_DEVICE unsigned y_row_at(const ffk_work_list &work, unsigned place) {
    return work.pairs != nullptr ? work.pairs[place].row : place;
}

FFK_DEVICE unsigned x_row_at(const ffk_work_list &work, unsigned place) {
    if (!work.x_by_token)
        return y_row_at(work, place);
    return work.pairs != nullptr ? work.pairs[place].token : 0;
}

FFK_DEVICE ffk_offsets offsets_of(const ffk_bank &bank, int expert) {
    if (bank.scattered)
        return bank.table[expert];
    return {expert * bank.stride.weights, expert * bank.stride.scales};
}

// What the first `threads` threads of a block do with a tile that has no expert, after the wait.
FFK_DEVICE void clear_tile(const ffk_work_list &work, const ffk_matrix &y, unsigned first_place,
                           unsigned rows, unsigned first_col, unsigned cols, unsigned threads) {
#pragma unroll 1
    for (unsigned i = threadIdx.x; work.clears && i < rows * cols; i += threads)
        if (first_col + i % cols < y.cols)
            store_value(row_of(y, y_row_at(work, first_place + i / cols)), y.type,
                        first_col + i % cols, 0.0f);
}

} // namespace ffk
