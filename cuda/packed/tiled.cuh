// The tiled kernel on packed weights, for all but the smallest batches on Hopper.
//
// Weights are decoded in registers and are wgmma's first operand: 64 rows for each of up to four
// warpgroups. Tokens are the second operand, in shared memory, so a tile may have 16 to 256 of
// them. Weights and x have a ring each. That of the weights is the deeper, because they come from
// memory and can be fetched before the previous kernel ends. Blocks are persistent: the rings fill
// for the next tile while this one's outputs are written. Where there are too few tiles to fill the
// card, the blocks of a cluster share out k.
#pragma once

#include "cuda/formats/decoders.cuh"
#include "cuda/packed/tiled_args.cuh"

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
#include "cuda/hopper/gather.cuh"
#include "cuda/hopper/ring.cuh"
#include "cuda/hopper/wgmma.cuh"
#include "cuda/packed/tiled_output.cuh"
#include "cuda/packed/windows.cuh"

namespace ffk::packed {

using namespace hopper;

template <class Format, int kTokens> class Block {
    using Layout = formats::Packed<Format>;
    static constexpr int kFirst = Layout::kFirstWords;
    static constexpr bool kScaled = formats::Operands<Format>::kScaled;
    static constexpr int kXCols = ffk_packed_tiled_variant_for(kTokens).x_cols;
    static constexpr int kXStages = FFK_PACKED_COLS / kXCols; // In a step.
    static constexpr int kGatherers = ffk_packed_tiled_variant_for(kTokens).gatherers;

  public:
    FFK_DEVICE Block(const TiledArgs &args, uint64_t *barriers, char *memory)
        : args_(args), product_(args.product), windows_(args.product),
          x_(barriers, memory, kTokens * kXCols * 2, args.x_depth),
          weights_(barriers + 2 * FFK_RING_MAX_DEPTH, x_.memory(args.x_depth),
                   2 * args.warpgroups * windows_.bytes(), args.depth),
          first_step_(args.first_steps[blockIdx.x]),
          steps_(args.first_steps[blockIdx.x + 1] - first_step_) {
        const int readers = static_cast<int>(4 * args.warpgroups);
        x_.initialise(product_.listed ? kGatherers * kWarpSize : 1, readers);
        weights_.initialise(1, readers * kWarpSize);
        __syncthreads();
    }

    FFK_DEVICE void feed(int feeder) const {
        if (feeder == 0)
            feed_weights();
        else if (product_.listed && feeder <= kGatherers)
            gather_x(feeder - 1);
        else if (feeder == 1)
            feed_x();
    }

    FFK_DEVICE void multiply() const {
        wait_for_previous_kernel();
        Cursor x_cursor, cursor;
        visit_tiles<(kTokens > 128)>([&](const Tile &tile) {
            if (is_here(tile))
                run_tile(tile, x_cursor, cursor);
            else if (tile.entry.expert < 0)
                clear_tile(product_.work, product_.epilogue.y, tile.entry, tile.first_output,
                           args_.order.tile_outputs, args_.warpgroups * kWarpgroupThreads);
        });
    }

  private:
    template <bool kAhead = true, class Visit> FFK_DEVICE void visit_tiles(Visit visit) const {
        hopper::visit_tiles<kAhead>(args_.order, product_.work, product_.listed, visit);
    }

    // Whether this launch has the weights of the tile's expert.
    FFK_DEVICE bool is_here(const Tile &tile) const {
        return args_.chunk.has(product_, uniform(tile.entry.expert));
    }

    // ---- Feeding ----

    // A warpgroup has two windows in a stage: of up and gate, or of two bands. A lane copies one.
    FFK_DEVICE void feed_weights() const {
        const unsigned windows = 2 * args_.warpgroups, window = lane_index() % windows;
        const int side = product_.gated ? static_cast<int>(window % 2) : 0;
        if (!product_.constant_weights)
            wait_for_previous_kernel();
        Cursor cursor;
        visit_tiles([&](const Tile &tile) {
            if (!is_here(tile))
                return;
            // Past the last band it is repeated, and the sums are dropped.
            const unsigned band =
                min(tile.first_output / FFK_PACKED_ROWS + (product_.gated ? window / 2 : window),
                    (product_.rows - 1) / FFK_PACKED_ROWS);
            const char *from = product_.weights[side] + band * product_.band_bytes +
                               args_.chunk.offset(product_, tile.entry.expert, side);
            if (lane_index() == 0)
                prefetch_global_scales(product_, tile.entry.expert);
            weights_.fill(cursor, steps_, [&](unsigned i, unsigned stage) {
                if (lane_index() == 0)
                    barrier_arrive_expecting(weights_.filled(stage), windows * windows_.bytes());
                __syncwarp();
                if (static_cast<unsigned>(lane_index()) < windows)
                    copy_bulk(weights_.memory(stage) + window * windows_.bytes(),
                              from + windows_.at(first_step_ + i), windows_.bytes(),
                              weights_.filled(stage));
                __syncwarp();
            });
        });
    }

    // Calls copy(to, col, stage) for each 64 columns of a stage, and then filled(stage).
    template <class Copy, class Filled>
    FFK_DEVICE void fill_x(Cursor &cursor, Copy copy, Filled filled) const {
        x_.fill(cursor, steps_ * kXStages, [&](unsigned i, unsigned stage) {
#pragma unroll
            for (int col = 0; col < kXCols; col += FFK_SWIZZLE_COLS)
                copy(x_.memory(stage) + col * 2 * kTokens,
                     first_step_ * FFK_PACKED_COLS + i * kXCols + col, stage);
            filled(stage);
            __syncwarp();
        });
    }

    FFK_DEVICE void feed_x() const {
        prefetch_map(&args_.x_map);
        wait_for_previous_kernel();
        Cursor cursor;
        visit_tiles([&](const Tile &tile) {
            fill_x(
                cursor,
                [&](char *to, unsigned col, unsigned stage) {
                    if (elect_one())
                        copy_box<false>(to, &args_.x_map, 0, tile.entry.first, col,
                                        x_.filled(stage));
                },
                [&](unsigned stage) {
                    if (elect_one())
                        barrier_arrive_expecting(x_.filled(stage),
                                                 args_.order.tile_tokens * kXCols * 2);
                });
        });
    }

    FFK_DEVICE void gather_x(int gatherer) const {
        constexpr int kOwnTokens = kTokens / kGatherers;
        const int first = gatherer * kOwnTokens;
        wait_for_previous_kernel();
        Cursor cursor;
        visit_tiles([&](const Tile &tile) {
            if (!is_here(tile))
                return;
            const Gather<kOwnTokens> rows(args_.x_rows, product_.work, tile.entry, first);
            fill_x(
                cursor,
                [&](char *to, unsigned col, unsigned) {
                    rows.copy(to + first * FFK_SWIZZLE_COLS * 2, col * 2);
                },
                [&](unsigned stage) { barrier_arrive_after_copies(x_.filled(stage)); });
        });
        wait_for_own_copies();
    }

    // ---- Multiplying ----

    // Where a lane finds one of its strips, from the start of a stage of weights.
    struct Place {
        unsigned words, rest;
        HeaderPlace header;
    };

    FFK_DEVICE Place own_place(int half) const {
        const unsigned warp = warp_index(), t = index_in_quad();
        const unsigned window =
            (product_.gated ? warp / 4 * 2 + half : warp / 2) * windows_.bytes();
        const unsigned row =
            (product_.gated ? warp % 4 : warp % 2 * 2 + half) * formats::kStripRows + quad_index();
        const HeaderPlace header = windows_.place(row, static_cast<int>(window));
        return {pinned(window + Layout::word_at(4 * row + t, 0)),
                pinned(window + Layout::word_at(4 * row + t, kFirst)),
                {pinned(header.scale), pinned(header.zero)}};
    }

    FFK_DEVICE void run_tile(const Tile &tile, Cursor &x_cursor, Cursor &cursor) const {
        const TileOutput<kTokens> output(args_, tile);
        float sums[kTokens / 2] = {};
        const float2 factors = with_global_scales(
            product_, tile.entry.expert, multiply_tile(tile, output, sums, x_cursor, cursor));
        if (gridDim.x > 1)
            output.write_with_cluster(sums, factors, x_.memory(0));
        else
            output.write(sums, factors);
    }

    // Loads the words of a strip that a turn is the first to need.
    FFK_DEVICE void load_strip(formats::Strip<Format> &strip, const char *stage, const Place &place,
                               unsigned step, int turn) const {
        const char *codes = stage + Layout::codes_at(step);
        if (turn == 0) {
            load_words<kFirst>(strip.words, codes + place.words);
            strip.header = windows_.load(stage + Layout::headers_at(step), place.header, step);
        } else if constexpr (Layout::kRestWords > 0) {
            // Two planes of one shape need one register.
            const unsigned rest =
                Layout::kWords == 8 ? place.words + Layout::word_at(0, 4) : place.rest;
            load_words<Layout::kRestWords>(strip.words + kFirst, codes + rest);
        }
    }

    // From the first stage of x to a column of another, in a descriptor's units of 8 values.
    static FFK_DEVICE uint64_t operand_offset(unsigned stage, int col) {
        const int within = col % FFK_SWIZZLE_COLS;
        return uint64_t{stage * (kXCols * kTokens / 8)} + ((col - within) * kTokens + within) / 8;
    }

    // A step has turns of 32 or 64 columns. Each is decoded while the turn before it is multiplied.
    // Returns what the sums of the upper and the lower row are still to be multiplied by.
    FFK_DEVICE float2 multiply_tile(const Tile &tile, const TileOutput<kTokens> &output,
                                    float (&sums)[kTokens / 2], Cursor &x_cursor,
                                    Cursor &cursor) const {
        // Narrow tiles wait on each turn's latency, and wide ones lack the registers for long
        // turns.
        constexpr int kTurnGroups = kTokens < 64 ? 2 : 1,
                      kTurns = formats::kStepGroups / kTurnGroups;
        constexpr int kSecondLoad = kFirst * 16 / Format::kBits / (4 * kTurnGroups) % kTurns;
        const Place places[2] = {own_place(0), own_place(1)};
        const uint64_t first_x = describe_operand(x_.memory(0));
        const bool odd = index_in_quad() % 2 == 1;
        const RowScales scales(product_, tile.entry.expert, odd, output.own_col(odd));
        const unsigned end = first_step_ + steps_;
        uint32_t scale = 0; // From a plane, it is read a step ahead.
        const auto fetch_scales = [&](unsigned step) {
            if constexpr (!kScaled)
                scale = scales.fetch(step);
        };
        fetch_scales(first_step_);
        formats::GroupOperands a[2][kTurnGroups];
        unsigned previous = 0;
        pin_sums(sums);
        // Without these ptxas cannot see that the sums are settled first, and serialises every
        // wgmma.
        __builtin_assume(first_step_ < end);
        wgmma_begin();
#pragma unroll 1
        for (unsigned step = first_step_; step < end; step++) {
            __nv_bfloat162 row_scales = {};
            if constexpr (!kScaled) {
                // A scale for a whole row waits for the epilogue, where it need not be rounded.
                const float own = product_.scales.whole_rows ? 1.0f : scales.value(scale);
                row_scales = __floats2bfloat162_rn(__shfl_sync(kAllLanes, own, 0, 2),
                                                   __shfl_sync(kAllLanes, own, 1, 2));
            }
            formats::Strip<Format> strips[2];
            const auto load = [&](int turn) {
#pragma unroll
                for (int half = 0; half < 2; half++)
                    load_strip(strips[half], weights_.memory(cursor.stage), places[half], step,
                               turn);
            };
            weights_.wait(cursor);
            load(0);
            const formats::Operands<Format> decoder(windows_, strips[0].header, strips[1].header,
                                                    step);
#pragma unroll
            for (int turn = 0; turn < kTurns; turn++) {
                constexpr int kTurnCols = FFK_PACKED_COLS / kTurns;
                const int col = turn * kTurnCols;
                if (turn == kSecondLoad)
                    load(1);
#pragma unroll
                for (int i = 0; i < kTurnGroups; i++) {
                    formats::GroupOperands &operands = a[turn % 2][i];
                    operands = decoder.group(strips[0], strips[1], turn * kTurnGroups + i);
                    if constexpr (!kScaled)
                        formats::scale_rows(operands, row_scales);
                    pin_operands(operands.words);
                }
                if (col % kXCols == 0) {
                    x_.wait(x_cursor);
                    if (product_.listed)
                        publish_copies();
                }
                if (col == FFK_PACKED_COLS - kXCols) // That fence would wait for them.
                    fetch_scales(min(step + 1, end - 1));
                const uint64_t x = first_x + operand_offset(x_cursor.stage, col % kXCols);
                wgmma_begin();
#pragma unroll
                for (int k = 0; k < 2 * kTurnGroups; k++)
                    wgmma_from_registers<kTokens>(sums, a[turn % 2][k / 2].words + k % 2 * 4,
                                                  x + 2 * k);
                wgmma_commit();
                if (turn == kTurns - 1) {
                    weights_.release_own(cursor.stage);
                    weights_.advance(cursor);
                }
                wgmma_wait<1>();
                if (col % kXCols == 0 && (turn > 0 || step > first_step_))
                    x_.release(previous);
                if ((col + kTurnCols) % kXCols == 0) {
                    previous = x_cursor.stage;
                    x_.advance(x_cursor);
                }
            }
        }
        wgmma_wait<0>();
        pin_sums(sums);
        x_.release(previous);
        constexpr float kUndo = formats::Operands<Format>::kUndo;
        if (kScaled || !product_.scales.whole_rows)
            return {kUndo, kUndo};
        const float own = scales.value(scale) * kUndo;
        return {__shfl_sync(kAllLanes, own, 0, 2), __shfl_sync(kAllLanes, own, 1, 2)};
    }

    const TiledArgs &args_;
    const Args &product_;
    Windows<Format> windows_;
    Ring x_, weights_;
    unsigned first_step_, steps_;
};

} // namespace ffk::packed
#endif

namespace ffk::packed {

// Elsewhere than on sm_90a the kernel is empty, and the planner never chooses it.
template <class Format, int kTokens>
__global__ void __maxnreg__(ffk_packed_tiled_variant_for(kTokens).registers)
    tiled_kernel([[maybe_unused]] const __grid_constant__ TiledArgs args) {
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
    // The widest tiles need more than an even share of the registers for their sums.
    constexpr bool kTradesRegisters = kTokens > 128,
                   kThreeGroups = ffk_packed_tiled_variant_for(kTokens).most_warpgroups == 3;
    __shared__ uint64_t barriers[4 * FFK_RING_MAX_DEPTH];
    extern __shared__ char memory[];
    if (args.product.listed)
        open_work_list(args.product.work);
    else
        let_next_kernel_start();
    const Block<Format, kTokens> block(args, held_shared(barriers),
                                       held_shared(align_to_swizzle(memory)));
    const int feeder = uniform(warp_index()) - static_cast<int>(4 * args.warpgroups);
    if (feeder >= 0) {
        if constexpr (kTradesRegisters)
            give_up_registers<kThreeGroups ? 56 : 72>();
        block.feed(feeder);
    } else {
        if constexpr (kTradesRegisters)
            claim_registers<kThreeGroups ? 152 : 216>();
        block.multiply();
    }
#endif
}

template <int kTokens> TiledKernel tiled_kernel_for(const ffk_matrix &weights) {
    return formats::visit_packed(weights, [](auto format) -> TiledKernel {
        return tiled_kernel<decltype(format), kTokens>;
    });
}

#define FFK_INSTANTIATE(tokens, ...)                                                               \
    template TiledKernel tiled_kernel_for<tokens>(const ffk_matrix &);

} // namespace ffk::packed
