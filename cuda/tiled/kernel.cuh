// The tiled kernel, for middle and large batches of bf16 and f16 on Hopper.
//
// Two warps feed a ring in shared memory through the copy engine. One or two warpgroups, with 64
// tokens each, multiply it with wgmma. Where there are too few tiles to fill the card, the blocks
// of a cluster share out k. Work lists have instantiations of their own: as a choice at run time
// they cost dense layers up to 9% on an H100.
#pragma once

#include "cuda/tiled/tile.cuh"

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
#include "cuda/tiled/output.cuh"

namespace ffk::tiled {

template <bool kBf16, int kTokens, int kRows, bool kListed> class Block {
  public:
    static constexpr int kMultipliers = kTokens / kGroupTokens * kGroupThreads;

    FFK_DEVICE Block(const Args &args, uint64_t *barriers, char *ring)
        : args_(args), filled_(barriers), drained_(barriers + FFK_TILED_MAX_DEPTH), ring_(ring),
          rank_(blockIdx.x), first_stage_(rank_ * args.rank_stages),
          stages_(min(args.rank_stages, args.stage_count - first_stage_)) {
        if (threadIdx.x < args.depth) {
            barrier_init(filled_ + threadIdx.x, kListed ? 1 + kWarpSize : kFeeders);
            barrier_init(drained_ + threadIdx.x, kMultipliers / kWarpSize);
            publish_barriers();
        }
        __syncthreads();
    }

    // One warp feeds weights and another x, because starting a copy takes about 100 cycles. They
    // run ahead into the next tile while the others write this one's outputs.
    template <bool kWeights> FFK_DEVICE void feed() const {
        if (!kWeights)
            prefetch_map(&args_.x);
        if (!kWeights || !args_.constant_weights)
            wait_for_previous_kernel();
        Cursor cursor;
        visit_tiles([&](const Tile &tile) {
            fill_stages(tile, cursor, [&](unsigned col, unsigned stage) {
                if (elect_one())
                    kWeights ? copy_weights(tile, col, stage) : copy_x(tile, col, stage);
                __syncwarp();
            });
        });
    }

    // Feeds the scattered rows of x that a work list names, which spares a sorted copy of them.
    // Eight lanes take a row, and put its pieces where the copy engine's swizzle would. One warp
    // keeps up only at two instructions a copy, so it tests for the tile's end once in 16 rows and
    // repeats the last row until then.
    FFK_DEVICE void gather() const {
        constexpr int kTurns = kTokens / 4;
        const unsigned piece = lane_index() % 8, first = lane_index() / 8;
        wait_for_previous_kernel();
        Cursor cursor;
        visit_tiles([&](const Tile &tile) {
            const int tokens = uniform(static_cast<int>(tile.entry.rows));
            unsigned rows[kTurns];
#pragma unroll
            for (int i = 0; i < kTurns; i += 8) {
                const unsigned own =
                    x_row_at(args_.work, tile.entry, min(4 * i + lane_index(), tokens - 1));
#pragma unroll
                for (int j = 0; j < 8; j++)
                    rows[i + j] = __shfl_sync(kAllLanes, own, first + 4 * j);
            }
            fill_stages(tile, cursor, [&](unsigned col, unsigned stage) {
                char *const row = x_of(stage) + first * kRowBytes;
                char *const slots[2] = {row + (piece ^ first) * 16,
                                        row + (piece ^ (first + 4)) * 16};
                const char *source = pinned(args_.x_data + col * 2 + piece * 16);
                if (col * 2 + piece * 16 < args_.x_bytes) {
#pragma unroll
                    for (int i = 0; i < kTurns; i++) {
                        if (i % 4 == 0 && 4 * i >= tokens)
                            break;
                        copy_async(slots[i % 2] + 4 * i * kRowBytes,
                                   source + uint64_t{rows[i]} * args_.x_pitch);
                    }
                } else {
#pragma unroll
                    for (int i = 0; i < kTurns; i++)
                        copy_zeros_async(slots[i % 2] + 4 * i * kRowBytes, args_.x_data);
                }
                barrier_arrive_after_copies(filled_ + stage);
                __syncwarp();
            });
        });
        wait_for_own_copies();
    }

    FFK_DEVICE void multiply() const {
        const int group = uniform(static_cast<int>(threadIdx.x / kGroupThreads));
        wait_for_previous_kernel();
        Cursor cursor;
        visit_tiles([&](const Tile &tile) {
            if (kListed && tile.entry.expert < 0) {
                clear_tile(args_.work, args_.epilogue.y, tile.entry, tile.first_output,
                           args_.tile_outputs, kMultipliers);
            } else if (kListed && args_.direct && tile.entry.rows <= group * kGroupTokens) {
                skip_tile(cursor); // The other warpgroup then has the tensor cores to itself.
            } else {
                run_tile(tile, group, cursor);
            }
        });
    }

  private:
    static constexpr int kRowBytes = kStageCols * 2, kStageBytes = (kTokens + kRows) * kRowBytes;

    // In a list, the next tile is looked up while this one runs.
    template <class Visit> FFK_DEVICE void visit_tiles(Visit visit) const {
        const unsigned stride = gridDim.y * gridDim.z;
        unsigned index = blockIdx.z * gridDim.y + blockIdx.y;
        if constexpr (kListed) {
            for (Tile next = listed_tile_at(args_, index); next.entry.rows > 0;) {
                const Tile tile = next;
                next = listed_tile_at(args_, index += stride);
                visit(tile);
            }
        } else {
            for (; index < args_.token_tiles * args_.row_tiles; index += stride)
                visit(dense_tile_at(args_, index));
        }
    }

    template <class Copy>
    FFK_DEVICE void fill_stages(const Tile &tile, Cursor &cursor, Copy copy) const {
#pragma unroll 1
        for (unsigned i = 0; i < stages_ && (!kListed || tile.entry.expert >= 0);
             i++, cursor.advance(args_.depth)) {
            // On the first lap this asks for the phase before the first, and passes at once.
            barrier_wait(drained_ + cursor.stage, cursor.lap ^ 1);
            copy(col_of(i), cursor.stage);
        }
    }

    FFK_DEVICE unsigned col_of(unsigned i) const { return (first_stage_ + i) * kStageCols; }
    FFK_DEVICE char *x_of(unsigned stage) const { return ring_ + stage * kStageBytes; }
    FFK_DEVICE char *weights_of(unsigned stage) const { return x_of(stage) + kTokens * kRowBytes; }

    FFK_DEVICE void copy_weights(const Tile &tile, unsigned col, unsigned stage) const {
        barrier_arrive_expecting(filled_ + stage, kRows * kRowBytes);
        copy_box<kListed>(weights_of(stage), &args_.weights[0], tile.entry.expert,
                          tile.first_output, col, filled_ + stage);
        copy_box<kListed>(weights_of(stage) + kRows / 2 * kRowBytes, &args_.weights[1],
                          tile.entry.expert, tile.first_output + args_.tile_outputs - kRows / 2,
                          col, filled_ + stage);
    }

    FFK_DEVICE void copy_x(const Tile &tile, unsigned col, unsigned stage) const {
        barrier_arrive_expecting(filled_ + stage, args_.tile_tokens * kRowBytes);
        copy_box<kListed>(x_of(stage), &args_.x, 0, tile.entry.first, col, filled_ + stage);
    }

    FFK_DEVICE void run_tile(const Tile &tile, int group, Cursor &cursor) const {
        Destination to[2];
        const auto find_destinations = [&] {
            to[0] = destination_of<kListed>(args_, tile, own_token());
            to[1] = destination_of<kListed>(args_, tile, own_token() + 8);
        };
        float sums[kRows / 2] = {};
        if (kListed) // Early, to hide the loads.
            find_destinations();
        else if (args_.starts_from_residual)
            load_residual(args_, tile, sums);
        multiply_tile(sums, group, cursor);
        if (!args_.direct) {
            write_through_ring(tile, sums);
            return;
        }
        if (!kListed)
            find_destinations();
        if (args_.epilogue.gated)
            write_direct<true>(args_, tile, to, sums);
        else
            write_direct<false>(args_, tile, to, sums);
    }

    FFK_DEVICE void skip_tile(Cursor &cursor) const {
#pragma unroll 1
        for (unsigned i = 0; i < stages_; i++, cursor.advance(args_.depth)) {
            barrier_wait(filled_ + cursor.stage, cursor.lap);
            __syncwarp(); // A lane that fell a lap behind would miss its phase.
            release(cursor.stage);
        }
    }

    // The feeders have left by now or soon will, which a cluster's barrier counts as arriving.
    FFK_DEVICE void write_through_ring(const Tile &current, const float (&sums)[kRows / 2]) const {
        auto *spilled = reinterpret_cast<float *>(ring_);
        sync_first_threads<kMultipliers>(); // The other warpgroup may still be reading the ring.
        spill_sums(spilled, sums);
        sync_first_threads<kMultipliers>();
        if (args_.split > 1)
            sync_cluster();
        write_spilled<kRows, kMultipliers, kListed>(args_, current, spilled, rank_);
        if (args_.split > 1)
            sync_cluster(); // A block's shared memory must outlast the others' reads of it.
    }

    FFK_DEVICE void release(unsigned stage) const {
        if (lane_index() == 0)
            barrier_arrive(drained_ + stage);
    }

    // Each stage's products are still running while the next stage's are queued.
    FFK_DEVICE void multiply_tile(float (&sums)[kRows / 2], int group, Cursor &cursor) const {
        unsigned previous = 0;
        pin_sums(sums);
        // Without these ptxas cannot see that the sums are settled first, and serialises every
        // wgmma.
        __builtin_assume(stages_ > 0);
        wgmma_begin();
#pragma unroll 1
        for (unsigned i = 0; i < stages_; i++, cursor.advance(args_.depth)) {
            const uint64_t x =
                describe_operand(x_of(cursor.stage) + group * kGroupTokens * kRowBytes);
            const uint64_t weights = describe_operand(weights_of(cursor.stage));
            barrier_wait(filled_ + cursor.stage, cursor.lap);
            if (kListed)
                publish_copies();
            wgmma_begin();
#pragma unroll
            for (int k = 0; k < kStageCols / 16; k++)
                wgmma<kBf16>(sums, x + 2 * k, weights + 2 * k);
            wgmma_commit();
            wgmma_wait<1>();
            if (i > 0)
                release(previous);
            previous = cursor.stage;
        }
        wgmma_wait<0>();
        pin_sums(sums);
        release(previous);
    }

    const Args &args_;
    uint64_t *filled_, *drained_;
    char *ring_;
    unsigned rank_, first_stage_, stages_;
};

} // namespace ffk::tiled
#endif

namespace ffk::tiled {

// Elsewhere than on sm_90a the kernel is empty, which ffk_cuda_load_tiled() tells by its having no
// shared memory. Small tiles leave room for the next kernel's block beside them.
template <bool kBf16, int kTokens, int kRows, bool kListed>
__global__ void __launch_bounds__(block_threads(kTokens), kRows < 256 ? 2 : 1)
    kernel([[maybe_unused]] const __grid_constant__ Args args) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
    using ThisBlock = Block<kBf16, kTokens, kRows, kListed>;
    __shared__ uint64_t barriers[2 * FFK_TILED_MAX_DEPTH];
    extern __shared__ char memory[];
    if (kListed)
        open_work_list(args.work);
    else
        let_next_kernel_start();
    // The swizzle repeats every 1024 bytes, and the stages must start where it does.
    const ThisBlock block(args, barriers, memory + (-shared_address(memory) & 1023));
    const int feeder = uniform(warp_index()) - ThisBlock::kMultipliers / kWarpSize;
    if (feeder < 0)
        block.multiply();
    else if (feeder == 0)
        block.template feed<true>();
    else if (kListed)
        block.gather();
    else
        block.template feed<false>();
#endif
}

} // namespace ffk::tiled
