// The streaming kernel, for batches so small that reading the weights is the cost.
//
// A block multiplies 16 rows by up to 16 tokens. Its warps take the steps of k in turn, and load
// both operands straight into registers. Blocks are small and many: the hardware then balances
// them, one block's start and end hide behind its neighbours' loads, and the next kernel moves in
// as they leave. Rings in shared memory, fed by cp.async or bulk copies, measured slower on an
// H100.
#pragma once

#include "cuda/streaming/loaders.cuh"
#include "cuda/streaming/output.cuh"
#include "cuda/streaming/table.cuh"
#include "cuda/streaming/weights.cuh"

namespace ffk::streaming {

template <class Weights, class Loader, int kGroups, int kDepth, bool kListed>
constexpr ffk_streaming_variant kVariant = {Weights::kType,         Loader::kType, Loader::kKind,
                                            kGroups * kGroupTokens, kDepth,        kListed};

// A warp's stage, if it has one, and in the end its sums.
template <class Weights, int kGroups>
constexpr int kWarpBytes =
    Weights::kStageBytes > 0 ? Weights::kStageBytes : kGroups * kWarpSize * 16;

template <class Weights, class Loader, int kGroups, int kDepth, bool kListed>
__global__ void
__maxnreg__(ffk_streaming_registers(kVariant<Weights, Loader, kGroups, kDepth, kListed>))
    kernel(const __grid_constant__ Args args) {
    constexpr int kOwnBytes = kWarpBytes<Weights, kGroups>;
    extern __shared__ float4 memory[]; // Each warp's own bytes, then the loader's notes.
    float4 *own = memory + warp_index() * (kOwnBytes / 16);
    auto *notes = reinterpret_cast<float *>(memory + warp_count() * (kOwnBytes / 16));
    if constexpr (kListed)
        open_work_list(args.work);
    else
        let_next_kernel_start();

    const Tile tile(args, kGroups * kGroupTokens, kListed);
    if (tile.entry.expert < 0) {
        wait_for_previous_kernel();
        clear_tile(args.work, args.epilogue.y, tile.entry, tile.first_row, args.tile_outputs,
                   blockDim.x);
        return;
    }
    const Weights weights(tile, reinterpret_cast<char *>(own));
    const Steps steps(args, Weights::kStepCols);

    typename Weights::Raw w[kDepth];
    typename Loader::Raw x[kDepth];
    if (!args.constant_weights) {
        if (steps.first < steps.end)
            weights.prefetch(WholeStep{steps.first});
        wait_for_previous_kernel();
    }
#pragma unroll
    for (int d = 0; d < kDepth; d++)
        if (steps.first + d * steps.stride < steps.end)
            w[d] = weights.fetch(WholeStep{steps.first + d * steps.stride});
    if (args.ahead > 0 && steps.first + kDepth * steps.stride < steps.end)
        weights.prefetch(WholeStep{steps.first + kDepth * steps.stride});
    if constexpr (kListed) // The loader looks up its rows.
        wait_for_previous_kernel();
    Loader loader(tile);
    wait_for_previous_kernel();
#pragma unroll
    for (int d = 0; d < kDepth; d++)
        if (steps.first + d * steps.stride < steps.end)
            x[d] = loader.fetch(WholeStep{steps.first + d * steps.stride});
    loader.begin(x[0], steps, notes);

    Sums<Weights, kGroups> sums;
    const auto multiply = [&](const typename Weights::Raw &w, const typename Loader::Raw &x) {
        Operands<Weights> operands[kGroups];
#pragma unroll
        for (int group = 0; group < kGroups; group++)
            operands[group] = loader.operands(x, group);
        sums.add(weights, w, operands, tile.tokens);
    };
#pragma unroll 1
    for (unsigned round = steps.first; round < steps.end; round += kDepth * steps.stride) {
#pragma unroll
        for (int d = 0; d < kDepth; d++) {
            const unsigned col = round + d * steps.stride, next = col + kDepth * steps.stride;
            if (col < steps.end) {
                multiply(w[d], x[d]);
                if (next < steps.end) {
                    w[d] = weights.fetch(WholeStep{next});
                    x[d] = loader.fetch(WholeStep{next});
                    if (args.ahead > 0 && next + steps.stride < steps.end)
                        weights.prefetch(WholeStep{next + steps.stride});
                }
            }
        }
    }
    if (steps.has_last())
        multiply(weights.fetch(steps.last), loader.fetch(steps.last));

    __syncwarp(); // Other lanes may still be reading the stage.
#pragma unroll
    for (int group = 0; group < kGroups; group++)
        own[group * kWarpSize + partial_index(quad_index(), index_in_quad())] = sums.result(group);
    loader.end(notes);
    // It takes a warp to finish four tokens, and only with experts may a block have too few.
    unsigned first_token = 0;
#pragma unroll 1
    do {
        const Output<kOwnBytes> output(tile, first_token);
        __syncthreads();
        if (output.warp_has_work())
            output.write(memory, loader.factor(notes, output.token()));
        first_token += blockDim.x / 8;
    } while (kListed && first_token < tile.tokens);
}

// The instantiation that is wanted, if it is one of this format and loader. kIndex runs through
// both token tiles, both depths, and with and without a work list.
template <class Weights, template <class, int> class Loader, int kIndex = 0>
Instance find_instance(const ffk_streaming_variant &wanted) {
    constexpr int kGroups = kIndex % 2 + 1, kDepth = kIndex / 2 % 2 + 1;
    constexpr bool kListed = kIndex / 4 == 1;
    using Load = Loader<Weights, kGroups>;
    constexpr ffk_streaming_variant kOwn = kVariant<Weights, Load, kGroups, kDepth, kListed>;
    if constexpr (ffk_streaming_has(kOwn))
        if (wanted.weights == kOwn.weights && wanted.x == kOwn.x && wanted.loader == kOwn.loader &&
            wanted.token_tile == kOwn.token_tile && wanted.depth == kDepth &&
            wanted.listed == kListed)
            return {kernel<Weights, Load, kGroups, kDepth, kListed>,
                    kWarpBytes<Weights, kGroups> + kOwn.token_tile * 4};
    if constexpr (kIndex < 7)
        return find_instance<Weights, Loader, kIndex + 1>(wanted);
    else
        return {};
}

// The same among several loaders.
template <class Weights, template <class, int> class... Loaders>
Instance find_among(const ffk_streaming_variant &wanted) {
    Instance found = {};
    ((found = found.function != nullptr ? found : find_instance<Weights, Loaders>(wanted)), ...);
    return found;
}

} // namespace ffk::streaming
