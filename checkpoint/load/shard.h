/* Where shards begin and end. */
#ifndef FFK_CHECKPOINT_LOAD_SHARD_H
#define FFK_CHECKPOINT_LOAD_SHARD_H

#include "checkpoint/model/layer.h"

/* Refuses a slice that is wrong for any layer. `name` is its field in the options. */
ffk_status ffk_slice_check(ffk_slice slice, const char *name);

bool ffk_slice_is_all(ffk_slice slice);

/* These turn a checked slice into a `first` and a `count` that is not 0. */
ffk_status ffk_shard_experts(const ffk_stored_layer *layer, ffk_slice slice, ffk_slice *held);

/* `held` starts as the range to take the slice from. */
ffk_status ffk_shard_intermediate(const ffk_stored_ffn *ffn, ffk_slice slice, ffk_slice *held);

/* Where the intermediate dimension can be cut: between down's blocks, and between words of codes.
 */
int64_t ffk_shard_multiple(const ffk_stored_ffn *ffn);

/* The part of a shared expert that goes with these of `experts` experts, each of them `width` wide.
 * Shards that cover the routed experts once cover it once, but some may get none of it. */
ffk_slice ffk_shard_shared(const ffk_stored_ffn *shared, ffk_slice held_experts, int64_t experts,
                           ffk_slice held_intermediate, int64_t width);

/* Narrows the matrices to a range of the intermediate dimension. */
void ffk_shard_apply(ffk_slice held, ffk_stored_ffn *ffn);

#endif
