// How the widest dense tile writes a 16-bit y. All blocks end their tiles at about the same time,
// and plain stores would hold them until L2 had taken everything. So each warp leaves its outputs
// in shared memory, in boxes of 64 columns, and TMA writes those while the next tile runs.
#pragma once

#include "cuda/hopper/ptx.cuh"
#include "cuda/tiled/output.cuh"

namespace ffk::tiled {

constexpr int kBoxBytes = kWarpTokens * kRowBytes, kWarpBoxes = 2;
static_assert(ffk_tiled_box_bytes(128, 256) == 128 / kWarpTokens * kWarpBoxes * kBoxBytes);

template <ffk_type kType, bool kGated, ffk_type kTo, int kCount>
FFK_DEVICE void write_boxes(const Args &args, const Tile &tile, const Destination (&to)[2],
                            const float (&sums)[kCount], char *boxes) {
    constexpr int kBoxSums = FFK_SWIZZLE_COLS / 2, kBoxes = kCount / (kGated ? 2 : 1) / kBoxSums;
    static_assert(kBoxes % kWarpBoxes == 0, "or a tile would start on the box that ended the last");
    const int warp = uniform(warp_index());
    const unsigned place = swizzled_place(lane_index() % kWarpTokens);
#pragma unroll
    for (int i = 0; i < kBoxes; i++) {
        char *const box = boxes + (warp * kWarpBoxes + i % kWarpBoxes) * kBoxBytes;
        hopper::wait_for_box_reads<kWarpBoxes - 1>();
        __syncwarp();
#pragma unroll
        for (int j = 0; j < kBoxSums / kPiece; j++)
            hopper::store_16x16(
                box + (place ^ j * 32),
                pack(outputs_of<kType, kGated>(sums, i * kBoxSums + j * kPiece, to), kTo).low);
        hopper::publish_copies();
        __syncwarp();
        if (lane_index() == 0)
            hopper::store_box(&args.y, tile.entry.first + warp * kWarpTokens,
                              tile.first_output + i * FFK_SWIZZLE_COLS, box);
    }
}

template <ffk_type kType, bool kGated, int kCount>
FFK_DEVICE void write_boxes(const Args &args, const Tile &tile, const Destination (&to)[2],
                            const float (&sums)[kCount], char *boxes) {
    if (args.epilogue.y.type == FFK_TYPE_F16)
        write_boxes<kType, kGated, FFK_TYPE_F16>(args, tile, to, sums, boxes);
    else
        write_boxes<kType, kGated, FFK_TYPE_BF16>(args, tile, to, sums, boxes);
}

} // namespace ffk::tiled
