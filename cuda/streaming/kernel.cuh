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

// Two blocks of 16 warps fit on a multiprocessor at 64 registers a thread. That is worth asking
// for where the loads in flight leave room for the rest.
template <class Weights, class Loader, int kGroups, int kDepth> constexpr int min_blocks() {
    constexpr size_t in_flight =
        kDepth * (sizeof(typename Weights::Raw) + sizeof(typename Loader::Raw)) / 4;
    return in_flight + sizeof(Sums<Weights, kGroups>) / 4 <= 44 ? 2 : 1;
}

template <class Weights, class Loader, int kGroups, int kDepth>
__global__ void __launch_bounds__(FFK_STREAMING_MAX_WARPS *kWarpSize,
                                  min_blocks<Weights, Loader, kGroups, kDepth>())
    kernel(const __grid_constant__ Args args) {
    extern __shared__ float4 partials[]; // [warp][group][lane], then the loader's notes.
    auto *notes = reinterpret_cast<float *>(partials + warp_count() * kGroups * kWarpSize);
    let_next_kernel_start();

    const Tile tile(args, kGroups * kGroupTokens);
    const Weights weights(tile);
    Loader loader(tile);
    const Steps steps(args.cols, Weights::kStepCols);
    Sums<Weights, kGroups> sums;
    const auto multiply = [&](const typename Weights::Raw &w, const typename Loader::Raw &x) {
        Operands<Weights> operands[kGroups];
#pragma unroll
        for (int group = 0; group < kGroups; group++)
            operands[group] = loader.operands(x, group);
        sums.add(w, weights.scales(w), operands, tile.tokens);
    };

    typename Weights::Raw w[kDepth];
    typename Loader::Raw x[kDepth];
    if (!args.constant_weights)
        wait_for_previous_kernel();
#pragma unroll
    for (int d = 0; d < kDepth; d++)
        if (steps.first + d * steps.stride < steps.end)
            w[d] = weights.fetch(WholeStep{steps.first + d * steps.stride});
    wait_for_previous_kernel();
#pragma unroll
    for (int d = 0; d < kDepth; d++)
        if (steps.first + d * steps.stride < steps.end)
            x[d] = loader.fetch(WholeStep{steps.first + d * steps.stride});
    loader.begin(x[0], steps, notes);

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
                }
            }
        }
    }
    if (steps.has_last())
        multiply(weights.fetch(steps.last), loader.fetch(steps.last));

#pragma unroll
    for (int group = 0; group < kGroups; group++)
        partials[(warp_index() * kGroups + group) * kWarpSize +
                 partial_index(quad_index(), index_in_quad())] = sums.result(group);
    loader.end(notes);
    const Output<kGroups> output(tile);
    __syncthreads();
    if (output.warp_has_work())
        output.write(partials, loader.factor(notes, output.token()));
}

template <class Weights, template <class, int> class Loader, int kTokenTile, int kDepth>
constexpr Variant variant() {
    using Load = Loader<Weights, kTokenTile / kGroupTokens>;
    return {Load::kType, Load::kKind, kTokenTile, kDepth,
            kernel<Weights, Load, kTokenTile / kGroupTokens, kDepth>};
}

// Both token tiles of one pair of format and loader.
#define FFK_STREAMING_VARIANTS(Weights, Loader, depth)                                             \
    variant<Weights, Loader, 8, depth>(), variant<Weights, Loader, 16, depth>()

} // namespace ffk::streaming
