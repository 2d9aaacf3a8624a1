// The tiled kernel, for middle and large batches on Hopper, where weights and x have one type of 16
// or 8 bits.
//
// Two warps feed a ring in shared memory through TMA. One or two warpgroups, with 64 tokens each,
// multiply it with wgmma. Where there are too few tiles to fill the card, the blocks of a cluster
// share out k. Where there are many, L2 is the limit, and two blocks may share their weights by
// multicast. Work lists have instantiations of their own: as a choice at run time they cost dense
// layers up to 9% on an H100.
#pragma once

#include "cuda/tiled/tile.cuh"

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
#include "cuda/hopper/gather.cuh"
#include "cuda/hopper/ring.cuh"
#include "cuda/hopper/wgmma.cuh"
#include "cuda/tiled/boxes.cuh"
#include "cuda/tiled/scales.cuh"

namespace ffk::tiled {

using namespace hopper;

template <ffk_type kType, int kTokens, int kRows, bool kListed> class Block {
    static constexpr bool kBytes = ffk_block_bytes(kType) == 1, kFp8 = kType == FFK_TYPE_E4M3;
    static constexpr int kStageCols = kRowBytes / ffk_block_bytes(kType);
    // Feeders that gave up their registers cannot each hold the rows of all tokens.
    static constexpr int kGatherers = ffk_tiled_trades_registers(kType, kTokens, kRows) ? 2 : 1;
    static constexpr int kBoxRoom = ffk_tiled_box_bytes(kTokens, kRows);
    static_assert(!kFp8 || sizeof(StageScales<kTokens>) == ffk_tiled_scale_bytes(kType, kTokens));

  public:
    static constexpr int kMultipliers = kTokens / kGroupTokens * kGroupThreads;

    FFK_DEVICE Block(const Args &args, uint64_t *barriers, char *memory)
        : args_(args),
          ring_(barriers, memory + kBoxRoom, ffk_tiled_stage_bytes(kTokens, kRows), args.depth),
          rank_(args.split > 1 ? blockIdx.x : 0), first_stage_(rank_ * args.rank_stages),
          stages_(min(args.rank_stages, args.stage_count - first_stage_)) {
        ring_.initialise((kListed ? 1 + kGatherers * kWarpSize : 2 + (kFp8 ? kWarpSize : 0)) + kFp8,
                         static_cast<int>(sharers()) * kMultipliers / kWarpSize);
        if (sharers() > 1)
            sync_cluster();
        __syncthreads();
    }

    // One warp feeds weights and another x, because starting a copy takes about 100 cycles. They
    // run ahead into the next tile while the others write this one's outputs.
    FFK_DEVICE void feed(int feeder) const {
        if (feeder == 0)
            feed_weights();
        else if (kListed && feeder <= kGatherers)
            gather_x(feeder - 1);
        else if (feeder == 1)
            feed_x();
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
            } else if (kListed || uniform(tile.entry.rows) >= 0) {
                // That always holds. It shows ptxas that the warp has converged after the last
                // tile, and the descriptors then stay in uniform registers.
                run_tile(tile, group, cursor);
            }
        });
        if (kBoxRoom > 0 && !kListed)
            wait_for_box_writes();
        if (sharers() > 1)
            sync_cluster(); // A block's barriers must outlast the other's arrivals at them.
    }

  private:
    FFK_DEVICE unsigned sharers() const { return kListed ? 1 : args_.order.sharers; }

    template <class Visit> FFK_DEVICE void visit_tiles(Visit visit) const {
        hopper::visit_tiles<true>(args_.order, args_.work, kListed, visit);
    }

    FFK_DEVICE char *x_of(unsigned stage) const { return ring_.memory(stage); }
    FFK_DEVICE char *weights_of(unsigned stage) const { return x_of(stage) + kTokens * kRowBytes; }
    FFK_DEVICE StageScales<kTokens> &scales_of(unsigned stage) const {
        return reinterpret_cast<StageScales<kTokens> *>(ring_.memory(args_.depth))[stage];
    }

    // ---- Feeding ----

    FFK_DEVICE void feed_weights() const {
        if (!args_.constant_weights)
            wait_for_previous_kernel();
        Cursor cursor;
        visit_tiles([&](const Tile &tile) {
            if (kListed && tile.entry.expert < 0)
                return;
            if (kFp8 && !args_.scales.whole_rows)
                prefetch_block_scales<kRows, kListed>(args_, tile, first_stage_);
            ring_.fill(cursor, stages_, [&](unsigned i, unsigned stage) {
                if (elect_one())
                    copy_weights(tile, (first_stage_ + i) * kStageCols, stage);
                __syncwarp();
            });
            if (kBytes && args_.scales.whole_rows)
                prefetch_row_scales<kRows, kListed>(args_, tile);
        });
    }

    // Two blocks that share their weights fetch a half each.
    FFK_DEVICE void copy_weights(const Tile &tile, unsigned col, unsigned stage) const {
        barrier_arrive_expecting(ring_.filled(stage), kRows * kRowBytes);
#pragma unroll
        for (int half = 0; half < 2; half++) {
            char *const to = weights_of(stage) + half * (kRows / 2 * kRowBytes);
            const unsigned row = first_row_of<kRows>(args_, tile, half);
            if (sharers() == 1)
                copy_box<kListed>(to, &args_.weights[half], tile.entry.expert, row, col,
                                  ring_.filled(stage));
            else if (blockIdx.x == half)
                multicast_box(to, &args_.weights[half], row, col, ring_.filled(stage));
        }
    }

    FFK_DEVICE void feed_x() const {
        prefetch_map(&args_.x);
        wait_for_previous_kernel();
        Cursor cursor;
        visit_tiles([&](const Tile &tile) {
            ScaleFeed<kType, kTokens, kRows, false> scales(args_, tile, 0, first_stage_);
            if (!kBytes)
                prefetch_residual(tile);
            ring_.fill(cursor, stages_, [&](unsigned i, unsigned stage) {
                if (elect_one()) {
                    barrier_arrive_expecting(ring_.filled(stage),
                                             args_.order.tile_tokens * kRowBytes);
                    copy_box<false>(x_of(stage), &args_.x, 0, tile.entry.first,
                                    (first_stage_ + i) * kStageCols, ring_.filled(stage));
                }
                scales.feed(i, scales_of(stage), ring_.filled(stage));
                if (kFp8)
                    barrier_arrive_after_copies(ring_.filled(stage));
                __syncwarp();
            });
            if (kBytes)
                prefetch_residual(tile);
        });
        wait_for_own_copies();
    }

    // 16-bit sums start from it, and the others get it in the end, once they are scaled.
    FFK_DEVICE void prefetch_residual(const Tile &tile) const {
        const ffk_matrix &residual = args_.epilogue.residual;
        const unsigned cols = min(kRows, static_cast<int>(residual.cols - tile.first_output));
#pragma unroll 1
        for (int token = lane_index(); args_.adds_residual && token < tile.entry.rows;
             token += kWarpSize)
            prefetch_bulk(row_of(residual, tile.entry.first + token) +
                              size_t{tile.first_output} * 2,
                          cols * 2);
    }

    FFK_DEVICE void gather_x(int gatherer) const {
        constexpr int kOwnTokens = kTokens / kGatherers;
        const int first = gatherer * kOwnTokens;
        wait_for_previous_kernel();
        Cursor cursor;
        visit_tiles([&](const Tile &tile) {
            if (tile.entry.expert < 0)
                return;
            const Gather<kOwnTokens> rows(args_.x_rows, args_.work, tile.entry, first);
            ScaleFeed<kType, kOwnTokens, kRows, true> scales(args_, tile, first, 0);
            ring_.fill(cursor, stages_, [&](unsigned i, unsigned stage) {
                rows.copy(x_of(stage) + first * kRowBytes, i * kRowBytes);
                scales.feed(i, scales_of(stage), ring_.filled(stage));
                barrier_arrive_after_copies(ring_.filled(stage));
                __syncwarp();
            });
        });
        wait_for_own_copies();
    }

    // ---- Multiplying ----

    FFK_DEVICE void run_tile(const Tile &tile, int group, Cursor &cursor) const {
        Destination to[2];
        const auto find_destinations = [&] {
#pragma unroll
            for (int i = 0; i < 2; i++)
                to[i] = destination_of<kListed>(args_, tile, own_token() + 8 * i);
        };
        if (kListed) // Early, to hide the loads.
            find_destinations();
        float sums[kRows / 2];
        sum_tile(tile, sums, group, cursor);
        if (!args_.direct) {
            write_through_ring(tile, sums);
            return;
        }
        if (!kListed)
            find_destinations();
        if (args_.epilogue.gated)
            write_from_registers<true>(tile, to, sums);
        else
            write_from_registers<false>(tile, to, sums);
    }

    template <bool kGated>
    FFK_DEVICE void write_from_registers(const Tile &tile, const Destination (&to)[2],
                                         float (&sums)[kRows / 2]) const {
        if constexpr (kBoxRoom > 0 && !kListed) {
            // A box that is not full would reach into the next tile's tokens.
            if (args_.boxed &&
                uniform(tile.entry.rows - warp_index() * kWarpTokens) >= kWarpTokens) {
                write_boxes<kType, kGated>(args_, tile, to, sums, ring_.memory(0) - kBoxRoom);
                return;
            }
        }
        write_direct<kType, kGated>(args_, tile, to, sums);
    }

    // With every scale of 8-bit operands applied, and the residual if it is added in registers.
    FFK_DEVICE void sum_tile(const Tile &tile, float (&sums)[kRows / 2], int group,
                             Cursor &cursor) const {
        const bool adds_residual = !kListed && args_.adds_residual;
#pragma unroll
        for (float &sum : sums)
            sum = -0.0f; // To which the compiler need not really add.
        if constexpr (kFp8) {
            if constexpr (ffk_tiled_overlaps_scaling(kTokens, kRows))
                scale_while_multiplying(sums, group, cursor);
            else
                scale_in_parts(sums, cursor);
            if (args_.scales.whole_rows)
                apply_row_scales<kRows, kListed>(args_, tile, sums);
        } else if constexpr (kBytes) {
            float scales[2];
#pragma unroll
            for (int i = 0; i < 2; i++)
                scales[i] = *reinterpret_cast<const float *>(
                    token_scales_of<kListed>(args_, tile, own_token() + 8 * i));
            int32_t whole[kRows / 2] = {};
            multiply_tile(whole, group, cursor);
#pragma unroll
            for (int i = 0; i < kRows / 2; i++)
                sums[i] = static_cast<float>(whole[i]);
            apply_row_scales<kRows, kListed>(args_, tile, sums);
#pragma unroll
            for (int i = 0; i < kRows / 2; i++)
                sums[i] = __fmul_rn(sums[i], scales[i / 2 % 2]);
        } else {
            if (adds_residual)
                add_residual<kRows / 2>(args_, tile, sums);
            multiply_tile(sums, group, cursor);
        }
        if (kBytes && adds_residual)
            add_residual<(kRows < 64 ? kRows / 2 : 32)>(args_, tile, sums);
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
        write_spilled<kType, kRows, kMultipliers, kListed>(args_, current, spilled, rank_);
        if (args_.split > 1)
            sync_cluster(); // A block's shared memory must outlast the others' reads of it.
    }

    // A descriptor counts in 16 bytes.
    static constexpr unsigned kStageUnits = ffk_tiled_stage_bytes(kTokens, kRows) / 16;

    FFK_DEVICE uint64_t first_x(int group) const {
        return describe_operand(x_of(0) + group * kGroupTokens * kRowBytes);
    }

    // Each stage's products are still running while the next stage's are queued.
    template <class Sum>
    FFK_DEVICE void multiply_tile(Sum (&sums)[kRows / 2], int group, Cursor &cursor) const {
        const Ring::Releaser release(ring_, sharers(), rank_);
        const uint64_t x_0 = first_x(group), weights_0 = describe_operand(weights_of(0));
        unsigned previous = 0;
        pin_sums(sums);
        // Without these ptxas cannot see that the sums are settled first, and serialises every
        // wgmma.
        __builtin_assume(stages_ > 0);
        wgmma_begin();
#pragma unroll 1
        for (unsigned i = 0; i < stages_; i++, ring_.advance(cursor)) {
            const uint64_t x = moved_on(x_0, cursor.stage * kStageUnits),
                           weights = moved_on(weights_0, cursor.stage * kStageUnits);
            ring_.wait(cursor);
            if (kListed)
                publish_copies();
            wgmma_begin();
#pragma unroll
            for (int k = 0; k < kRowBytes / 32; k++)
                wgmma<kType>(sums, moved_on(x, 2 * k), moved_on(weights, 2 * k));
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

    // Starts a stage's product for kCount of the sums, from the first row of `weights` on.
    template <int kCount>
    static FFK_DEVICE void start_product(float (&products)[kCount], uint64_t x, uint64_t weights) {
        pin_sums(products);
        wgmma_begin();
        wgmma<kType, false>(products, x, weights);
#pragma unroll
        for (int k = 1; k < kRowBytes / 32; k++)
            wgmma<kType>(products, moved_on(x, 2 * k), moved_on(weights, 2 * k));
        wgmma_commit();
    }

    // Each stage's product is added to the sums while the next one's runs.
    FFK_DEVICE void scale_while_multiplying(float (&sums)[kRows / 2], int group,
                                            Cursor &cursor) const {
        const Ring::Releaser release(ring_, sharers(), rank_);
        const uint64_t x_0 = first_x(group), weights_0 = describe_operand(weights_of(0));
        const unsigned token = pinned(own_token());
        float products[2][kRows / 2] = {};
        unsigned stages[2];
        const auto start = [&](int i) {
            ring_.wait(cursor);
            if (kListed)
                publish_copies();
            stages[i] = cursor.stage;
            start_product(products[i], moved_on(x_0, cursor.stage * kStageUnits),
                          moved_on(weights_0, cursor.stage * kStageUnits));
            ring_.advance(cursor);
        };
        const auto finish = [&](int i) {
            const StageFactors factors = StageFactors::of(scales_of(stages[i]), token);
            pin_sums(products[i]);
            __syncwarp(); // Other lanes may still be reading the scales.
            release(stages[i]);
            factors.add(products[i], 0, sums);
        };
        // ptxas serialises every wgmma if one is still running when a loop turns.
        constexpr unsigned kRun = 4;
#pragma unroll 1
        for (unsigned run = 0; run < stages_ / kRun; run++) {
            start(0);
#pragma unroll
            for (int i = 1; i < kRun; i++) {
                start(i % 2);
                wgmma_wait<1>();
                finish(1 - i % 2);
            }
            wgmma_wait<0>();
            finish(1);
        }
#pragma unroll 1
        for (unsigned i = 0; i < stages_ % kRun; i++) {
            start(0);
            wgmma_wait<0>();
            finish(0);
        }
    }

    // Wider tiles have no room for two whole products, so they take 64 rows at a time. x then comes
    // from registers, or reading it again for each part would take all of shared memory's
    // bandwidth.
    FFK_DEVICE void scale_in_parts(float (&sums)[kRows / 2], Cursor &cursor) const {
        constexpr int kPartRows = 64, kParts = kRows / kPartRows, kSteps = kRowBytes / 32;
        const Ring::Releaser release(ring_, sharers(), rank_);
        const uint64_t weights_0 = describe_operand(weights_of(0));
        const unsigned token = pinned(own_token());
        const unsigned row = warp_index() * kWarpTokens + lane_index() % kWarpTokens;
        const unsigned place = pinned(swizzled_place(row));
        float products[2][kPartRows / 2] = {};
        StageFactors factors = {};
        const auto add = [&](int part) {
            pin_sums(products[part % 2]);
            factors.add(products[part % 2], part * kPartRows / 2, sums);
        };
        __builtin_assume(stages_ > 0);
#pragma unroll 1
        for (unsigned i = 0; i < stages_; i++, ring_.advance(cursor)) {
            const uint64_t weights = moved_on(weights_0, cursor.stage * kStageUnits);
            ring_.wait(cursor);
            const StageFactors next = StageFactors::of(scales_of(cursor.stage), token);
            uint32_t x[4 * kSteps];
#pragma unroll
            for (int k = 0; k < kSteps; k++) {
                const uint4 words = load_8x32(x_of(cursor.stage) + (place ^ k * 32));
                memcpy(x + 4 * k, &words, sizeof words);
            }
            add(kParts - 1); // Of the stage before.
            factors = next;
            pin_operands(x);
#pragma unroll
            for (int part = 0; part < kParts; part++) {
                float (&product)[kPartRows / 2] = products[part % 2];
                const uint64_t rows = moved_on(weights, part * kPartRows * kRowBytes / 16);
                pin_sums(product);
                wgmma_begin();
                wgmma_e4m3_from_registers<false>(product, x, rows);
#pragma unroll
                for (int k = 1; k < kSteps; k++)
                    wgmma_e4m3_from_registers<true>(product, x + 4 * k, moved_on(rows, 2 * k));
                wgmma_commit();
                if (part > 0) {
                    wgmma_wait<1>();
                    add(part - 1);
                }
            }
            wgmma_wait<0>();
            pin_operands(x);
            pin_sums(products[1]);
            __syncwarp(); // Other lanes may still be reading the scales.
            release(cursor.stage);
        }
        add(kParts - 1);
    }

    const Args &args_;
    Ring ring_;
    unsigned rank_, first_stage_, stages_;
};

} // namespace ffk::tiled
#endif

namespace ffk::tiled {

// Elsewhere than on sm_90a the kernel is empty, and the planner never chooses it. Small tiles leave
// room for the next kernel's block beside them.
template <ffk_type kType, int kTokens, int kRows, bool kListed>
__global__ void __launch_bounds__(block_threads(kType, kTokens, kRows),
                                  ffk_tiled_fits_twice(kType, kTokens, kRows) ? 2 : 1)
    kernel([[maybe_unused]] const __grid_constant__ Args args) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
    using ThisBlock = Block<kType, kTokens, kRows, kListed>;
    constexpr bool kTradesRegisters = ffk_tiled_trades_registers(kType, kTokens, kRows);
    // Static shared memory would come first, and the widest tile has no room to align after it.
    extern __shared__ __align__(FFK_SWIZZLE_BYTES) char aligned_memory[];
    if (kListed)
        open_work_list(args.work);
    else
        let_next_kernel_start();
    const ThisBlock block(
        args, held_shared(reinterpret_cast<uint64_t *>(aligned_memory + args.barriers_at)),
        held_shared(aligned_memory));
    const int feeder = uniform(warp_index()) - ThisBlock::kMultipliers / kWarpSize;
    if (feeder >= 0) {
        if constexpr (kTradesRegisters)
            give_up_registers<kListed ? 56 : 40>();
        block.feed(feeder);
    } else {
        if constexpr (kTradesRegisters)
            claim_registers<kListed ? 224 : 232>();
        block.multiply();
    }
#endif
}

template <ffk_type kType> Kernel kernel_for(const ffk_config &config, bool listed) {
#define FFK_CASE(tokens, rows)                                                                     \
    if (config.token_tile == (tokens) && config.row_tile == (rows))                                \
        return listed ? kernel<kType, tokens, rows, true> : kernel<kType, tokens, rows, false>;
    FFK_TILED_VARIANTS(FFK_CASE)
#undef FFK_CASE
    return nullptr;
}

} // namespace ffk::tiled
