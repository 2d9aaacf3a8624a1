// The tiled kernel, for middle and large batches of bf16 and f16 on Hopper.
//
// Two warps feed a ring in shared memory through TMA. One or two warpgroups, with 64
// tokens each, multiply it with wgmma. Where there are too few tiles to fill the card, the blocks
// of a cluster share out k. Work lists have instantiations of their own: as a choice at run time
// they cost dense layers up to 9% on an H100.
#pragma once

#include "cuda/tiled/tile.cuh"

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
#include "cuda/hopper/gather.cuh"
#include "cuda/hopper/ring.cuh"
#include "cuda/hopper/wgmma.cuh"
#include "cuda/tiled/output.cuh"

namespace ffk::tiled {

using namespace hopper;

template <bool kBf16, int kTokens, int kRows, bool kListed> class Block {
  public:
    static constexpr int kMultipliers = kTokens / kGroupTokens * kGroupThreads;

    FFK_DEVICE Block(const Args &args, uint64_t *barriers, char *memory)
        : args_(args), ring_(barriers, memory, ffk_tiled_stage_bytes(kTokens, kRows), args.depth),
          rank_(blockIdx.x), first_stage_(rank_ * args.rank_stages),
          stages_(min(args.rank_stages, args.stage_count - first_stage_)) {
        ring_.initialise(kListed ? 1 + kWarpSize : kFeeders, kMultipliers / kWarpSize);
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

    FFK_DEVICE void gather() const {
        wait_for_previous_kernel();
        Cursor cursor;
        visit_tiles([&](const Tile &tile) {
            const Gather<kTokens> rows(args_.x_rows, args_.work, tile.entry, 0);
            fill_stages(tile, cursor, [&](unsigned col, unsigned stage) {
                rows.copy(x_of(stage), col);
                barrier_arrive_after_copies(ring_.filled(stage));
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
                           args_.order.tile_outputs, kMultipliers);
            } else if (kListed && args_.direct && tile.entry.rows <= group * kGroupTokens) {
                skip_tile(cursor); // The other warpgroup then has the tensor cores to itself.
            } else {
                run_tile(tile, group, cursor);
            }
        });
    }

  private:
    static constexpr int kRowBytes = kStageCols * 2;

    template <class Visit> FFK_DEVICE void visit_tiles(Visit visit) const {
        hopper::visit_tiles<true>(args_.order, args_.work, kListed, visit);
    }

    template <class Copy>
    FFK_DEVICE void fill_stages(const Tile &tile, Cursor &cursor, Copy copy) const {
        if (!kListed || tile.entry.expert >= 0)
            ring_.fill(cursor, stages_, [&](unsigned i, unsigned stage) {
                copy((first_stage_ + i) * kStageCols, stage);
            });
    }

    FFK_DEVICE char *x_of(unsigned stage) const { return ring_.memory(stage); }
    FFK_DEVICE char *weights_of(unsigned stage) const { return x_of(stage) + kTokens * kRowBytes; }

    FFK_DEVICE void copy_weights(const Tile &tile, unsigned col, unsigned stage) const {
        barrier_arrive_expecting(ring_.filled(stage), kRows * kRowBytes);
        copy_box<kListed>(weights_of(stage), &args_.weights[0], tile.entry.expert,
                          tile.first_output, col, ring_.filled(stage));
        copy_box<kListed>(
            weights_of(stage) + kRows / 2 * kRowBytes, &args_.weights[1], tile.entry.expert,
            tile.first_output + args_.order.tile_outputs - kRows / 2, col, ring_.filled(stage));
    }

    FFK_DEVICE void copy_x(const Tile &tile, unsigned col, unsigned stage) const {
        barrier_arrive_expecting(ring_.filled(stage), args_.order.tile_tokens * kRowBytes);
        copy_box<kListed>(x_of(stage), &args_.x, 0, tile.entry.first, col, ring_.filled(stage));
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
        for (unsigned i = 0; i < stages_; i++, ring_.advance(cursor)) {
            ring_.wait(cursor);
            __syncwarp(); // A lane that fell a lap behind would miss its phase.
            ring_.release(cursor.stage);
        }
    }

    // The feeders have left by now or soon will, which a cluster's barrier counts as arriving.
    FFK_DEVICE void write_through_ring(const Tile &current, const float (&sums)[kRows / 2]) const {
        auto *spilled = reinterpret_cast<float *>(ring_.memory(0));
        sync_first_threads<kMultipliers>(); // The other warpgroup may still be reading the ring.
        spill_sums(spilled, sums);
        sync_first_threads<kMultipliers>();
        if (args_.split > 1)
            sync_cluster();
        write_spilled<kRows, kMultipliers, kListed>(args_, current, spilled, rank_);
        if (args_.split > 1)
            sync_cluster(); // A block's shared memory must outlast the others' reads of it.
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
        for (unsigned i = 0; i < stages_; i++, ring_.advance(cursor)) {
            const uint64_t x =
                describe_operand(x_of(cursor.stage) + group * kGroupTokens * kRowBytes);
            const uint64_t weights = describe_operand(weights_of(cursor.stage));
            ring_.wait(cursor);
            if (kListed)
                publish_copies();
            wgmma_begin();
#pragma unroll
            for (int k = 0; k < kStageCols / 16; k++)
                wgmma<kBf16>(sums, x + 2 * k, weights + 2 * k);
            wgmma_commit();
            wgmma_wait<1>();
            if (i > 0)
                ring_.release(previous);
            previous = cursor.stage;
        }
        wgmma_wait<0>();
        pin_sums(sums);
        ring_.release(previous);
    }

    const Args &args_;
    Ring ring_;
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
    __shared__ uint64_t barriers[2 * FFK_RING_MAX_DEPTH];
    extern __shared__ char memory[];
    if (kListed)
        open_work_list(args.work);
    else
        let_next_kernel_start();
    const ThisBlock block(args, barriers, align_to_swizzle(memory));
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
