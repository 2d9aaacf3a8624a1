// How the packed tiled kernel writes a tile. Each warp writes its own 16 rows, 32 tokens at a time.
#pragma once

#include "cuda/formats/packed.cuh"
#include "cuda/packed/output.cuh"
#include "cuda/packed/tiled_args.cuh"

namespace ffk::packed {

template <int kTokens> class TileOutput {
    static constexpr int kChunks = (kTokens + kWarpSize - 1) / kWarpSize,
                         kChunkGroups = kWarpSize / kGroupTokens;
    // What write_any() takes at once, which costs registers.
    static constexpr int kAnyGroups = kTokens > 144 ? 4 : 2;
    using Sums = float[kTokens / 2];

  public:
    // Made before the main loop, which then hides the loads from the work list.
    FFK_DEVICE TileOutput(const TiledArgs &args, const hopper::Tile &tile)
        : args_(args), product_(args.product), entry_(tile.entry),
          first_col_(tile.first_output +
                     warp_index() * formats::kStripRows * (product_.gated ? 1 : 2)) {
        const ffk_pair *pairs = product_.work.pairs; // Null if the rows are in order.
#pragma unroll
        for (int chunk = 0; chunk < kChunks; chunk++) {
            const int token = chunk * kWarpSize + lane_index(), place = entry_.first + token;
            rows_[chunk] = token >= entry_.rows ? -1 : pairs != nullptr ? pairs[place].row : place;
        }
    }

    // The output that this lane's row of the upper or the lower strip stands for.
    FFK_DEVICE unsigned own_col(bool lower) const {
        return first_col_ + quad_index() + (lower && !product_.gated ? formats::kStripRows : 0);
    }

    FFK_DEVICE void write(const Sums &sums, float2 factors) const {
        if (first_col_ >= product_.rows)
            return;
        if (!args_.transposes)
            write_any(sums, factors);
        else if (product_.gated)
            write_usual<true>(sums, factors);
        else
            write_usual<false>(sums, factors);
    }

    // Split-K, for a dense tile that is its block's only one. The sums meet in the rings' memory,
    // and are added in the order of the ranks. The feeders have left by now or soon will, which a
    // cluster's barrier counts as arriving.
    FFK_DEVICE void write_with_cluster(const Sums &sums, float2 factors, char *memory) const {
        const unsigned threads = args_.warpgroups * kWarpgroupThreads, ranks = gridDim.x;
        const int groups = (entry_.rows + kGroupTokens - 1) / kGroupTokens;
        float4 *const own = reinterpret_cast<float4 *>(memory) + threadIdx.x;
        sync_first_threads(threads); // Other warpgroups may still be reading the rings.
#pragma unroll
        for (int group = 0; group < kTokens / kGroupTokens; group++)
            if (group < groups)
                own[group * threads] = group_of(sums, group);
        sync_cluster();
#pragma unroll 1
        for (int group = static_cast<int>((blockIdx.x + warp_index()) % ranks); group < groups;
             group += static_cast<int>(ranks)) {
            const int token = group * kGroupTokens + 2 * index_in_quad();
            const Output<1> output(product_, 0, own_col(false), own_col(true),
                                   {token < entry_.rows ? entry_.first + token : -1,
                                    token + 1 < entry_.rows ? entry_.first + token + 1 : -1});
            float4 parts[FFK_PACKED_TILED_MAX_SPLIT] = {}, total = {};
#pragma unroll
            for (unsigned rank = 0; rank < FFK_PACKED_TILED_MAX_SPLIT; rank++)
                if (rank < ranks)
                    parts[rank] = load_from_block(own + group * threads, rank);
#pragma unroll
            for (const float4 &part : parts)
                total = plus(total, part);
            output.write({times(total, factors)});
        }
        sync_cluster(); // A block's shared memory must outlast the others' reads of it.
    }

  private:
    static FFK_DEVICE float4 group_of(const Sums &sums, int group) {
        return {sums[4 * group], sums[4 * group + 1], sums[4 * group + 2], sums[4 * group + 3]};
    }

    template <bool kGated> FFK_DEVICE void write_usual(const Sums &sums, float2 factors) const {
        const ffk_matrix &y = product_.epilogue.y;
        char *const first = static_cast<char *>(y.data) + size_t{first_col_} * 2;
#pragma unroll
        for (int group = 0; group < kTokens / kGroupTokens; group++) {
            if (group % kChunkGroups == 0 && group * kGroupTokens >= entry_.rows)
                break;
            const int row = __shfl_sync(kAllLanes, rows_[group / kChunkGroups],
                                        group % kChunkGroups * kGroupTokens + quad_index());
            write_transposed<kGated>(times(group_of(sums, group), factors),
                                     first + static_cast<unsigned>(row) * y.row_bytes, row >= 0);
        }
    }

    // The groups pass through one copy of the code, which is long.
    FFK_DEVICE void write_any(const Sums &sums, float2 factors) const {
#pragma unroll 1
        for (int first = 0; first * kGroupTokens < entry_.rows; first += kAnyGroups) {
            float4 groups[kAnyGroups] = {};
            int own_row = -1, rows[2 * kAnyGroups];
#pragma unroll
            for (int i = 0; i < kTokens / kGroupTokens; i += kAnyGroups) {
                if (i == first) {
                    own_row = rows_[i / kChunkGroups];
#pragma unroll
                    for (int j = 0; j < kAnyGroups; j++)
                        groups[j] = times(group_of(sums, i + j), factors);
                }
            }
#pragma unroll
            for (int i = 0; i < 2 * kAnyGroups; i++) // A shuffle takes its lane modulo 32.
                rows[i] = __shfl_sync(kAllLanes, own_row,
                                      (first + i / 2) * kGroupTokens + 2 * index_in_quad() + i % 2);
            Output<kAnyGroups>(product_, entry_.expert, own_col(false), own_col(true), rows)
                .write(groups);
        }
    }

    const TiledArgs &args_;
    const Args &product_;
    ffk_tile entry_;
    unsigned first_col_; // Of this warp.
    int rows_[kChunks];  // Of y, for one token of each chunk; -1 past the last.
};

} // namespace ffk::packed
