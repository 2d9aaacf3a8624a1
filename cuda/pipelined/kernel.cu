// The pipelined kernel, for middle and large batches on cards without wgmma.
//
// A block multiplies 32 rows for each of its warps by 32 to 128 tokens, with mma.sync. The weights
// are packed, or 16-bit floats. Where there are too few tiles to fill the card, several blocks
// share out k, and leave their sums to an activate step.
#include "cuda/hopper/launch.cuh"
#include "cuda/packed/output.cuh"
#include "cuda/pipelined/weights.cuh"

namespace ffk::pipelined {
namespace {

using packed::kGroupTokens;

struct Args {
    hopper::TileOrder order;
    packed::Chunk chunk;
    bool transposes; // See can_write_transposed().
    float *parts;    // Under split-K.
    uint32_t part_pitch;
    packed::Args product;
};

FFK_DEVICE int y_row_of(const packed::Args &args, const ffk_tile &entry, int token) {
    if (token >= entry.rows)
        return -1;
    return args.listed ? static_cast<int>(y_row_at(args.work, entry, token)) : entry.first + token;
}

// The two pairs have 16 neighbouring outputs in their upper strips, and without a gate 16 more in
// their lower ones.
template <int kTokens>
FFK_DEVICE void write_usual(const packed::Args &args, const ffk_tile &entry, const Share &share,
                            const float4 (&sums)[kPairs][kTokens / kGroupTokens]) {
    const ffk_matrix &y = args.epilogue.y;
    int rows[kTokens / kGroupTokens];
#pragma unroll
    for (int group = 0; group < kTokens / kGroupTokens; group++)
        rows[group] = y_row_of(args, entry, group * kGroupTokens + quad_index());
#pragma unroll
    for (int group = 0; group < kTokens / kGroupTokens; group++) {
        const float4 a = sums[0][group], b = sums[1][group];
        char *const to = row_of(y, rows[group]);
        float4 upper = {a.x, a.y, b.x, b.y};
        const float4 lower = {a.z, a.w, b.z, b.w};
        if (args.gated)
            upper = {__fmul_rn(upper.x, fast_silu(lower.x)), __fmul_rn(upper.y, fast_silu(lower.y)),
                     __fmul_rn(upper.z, fast_silu(lower.z)),
                     __fmul_rn(upper.w, fast_silu(lower.w))};
        else
            packed::write_transposed<false>(lower, to + size_t{share.lower_row} * 2,
                                            rows[group] >= 0 && share.lower_row < args.rows);
        packed::write_transposed<false>(upper, to + size_t{share.upper_row} * 2, rows[group] >= 0);
    }
}

// Any epilogue, or split-K's parts, for one pair of strips. `sums` has a float4 for each group of
// tokens, a block's threads apart. Out of line, since every format shares it.
[[maybe_unused]] __device__ __noinline__ void
write_any(const Args &all, ffk_tile entry, unsigned upper, unsigned lower, const float4 *sums) {
    const packed::Args &args = all.product;
#pragma unroll 1
    for (int first = 0; first < entry.rows; first += kGroupTokens, sums += blockDim.x) {
        const int token = first + 2 * index_in_quad();
        const int rows[2] = {y_row_of(args, entry, token), y_row_of(args, entry, token + 1)};
        if (gridDim.x == 1) {
            packed::Output<1>(args, entry.expert, upper, lower, rows).write({*sums});
            continue;
        }
        const float values[4] = {sums->x, sums->y, sums->z, sums->w};
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const unsigned col = i < 2 ? upper : lower,
                           part = blockIdx.x + (i >= 2 && args.gated ? gridDim.x : 0);
            if (rows[i % 2] >= 0 && col < args.rows)
                all.parts[size_t{part * all.order.tokens + rows[i % 2]} * all.part_pitch + col] =
                    values[i];
        }
    }
}

template <class Weights, int kTokens> FFK_DEVICE void run_tile(const Args &all, char *memory) {
    constexpr int kGroups = kTokens / kGroupTokens;
    const packed::Args &args = all.product;
    const unsigned index = blockIdx.z * gridDim.y + blockIdx.y;
    if (index >= all.order.token_tiles * all.order.row_tiles)
        return;
    const hopper::Tile tile = args.listed ? hopper::listed_tile_at(all.order, args.work, index)
                                          : hopper::dense_tile_at(all.order, index);
    const ffk_tile &entry = tile.entry;
    const unsigned first_output = tile.first_output;
    if (entry.expert < 0)
        clear_tile(args.work, args.epilogue.y, entry, first_output, all.order.tile_outputs,
                   blockDim.x);
    if (!all.chunk.has(args, entry.expert))
        return;

    // A warp that lies past the last row repeats the first, since it has x to copy.
    const unsigned outputs = FFK_PIPELINED_WARP_ROWS / (args.gated ? 2 : 1);
    const unsigned own_row = first_output + warp_index() * outputs;
    const unsigned upper_row = own_row < args.rows ? own_row : first_output;
    const Share share = {
        entry.expert,
        {all.chunk.offset(args, entry.expert, 0), all.chunk.offset(args, entry.expert, 1)},
        upper_row,
        upper_row + outputs - FFK_PIPELINED_WARP_ROWS / 2,
        args.steps * blockIdx.x / gridDim.x,
        args.steps * (blockIdx.x + 1) / gridDim.x};
    Weights weights(args, share);
    XPipeline<kTokens, Weights::kInOrder> x(args, entry, memory, share.first_step, share.end);
    Sums<kTokens> sums = {};
#pragma unroll 1
    for (unsigned step = share.first_step; step < share.end; step++) {
        x.advance();
        weights.multiply(step, x, sums);
    }

    float4 scaled[kPairs][kGroups];
#pragma unroll
    for (int pair = 0; pair < kPairs; pair++) {
        const float2 factors = with_global_scales(args, entry.expert, weights.factors(pair));
#pragma unroll
        for (int group = 0; group < kGroups; group++)
            scaled[pair][group] = packed::times(bit_cast<float4>(sums[pair][group]), factors);
    }
    if (const auto *factors = static_cast<const float *>(args.input.x.scales.data);
        Weights::kType == FFK_TYPE_F16 && factors != nullptr) { // x was scaled into range.
#pragma unroll
        for (int i = 0; i < kPairs * kGroups; i++) {
            const auto factor = [&](int token) {
                token += i / kPairs * kGroupTokens + 2 * index_in_quad();
                return factors[x.row_of_token(token)];
            };
            float4 &own = scaled[i % kPairs][i / kPairs];
            own = {own.x * factor(0), own.y * factor(1), own.z * factor(0), own.w * factor(1)};
        }
    }
    if (all.transposes) {
        if (own_row < args.rows)
            write_usual<kTokens>(args, entry, share, scaled);
        return;
    }
    __syncthreads(); // The sums take the place of x, which other warps may still be reading.
    float4 *const spilled = reinterpret_cast<float4 *>(memory) + threadIdx.x;
#pragma unroll
    for (int pair = 0; pair < kPairs && own_row < args.rows; pair++) {
#pragma unroll
        for (int group = 0; group < kGroups; group++)
            spilled[group * blockDim.x] = scaled[pair][group];
        const unsigned own = pair * kStripRows + quad_index();
        write_any(all, entry, share.upper_row + own, share.lower_row + own, spilled);
    }
}

// On sm_90a the kernel is empty, and the planner never chooses it.
template <class Weights, int kTokens>
__global__ void __maxnreg__(ffk_pipelined_registers(kTokens))
    kernel([[maybe_unused]] const __grid_constant__ Args args) {
    extern __shared__ float4 shared[];
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
    constexpr bool kWanted = false;
#else
    constexpr bool kWanted = true;
#endif
    wait_for_previous_kernel();
    let_next_kernel_start();
    if constexpr (kWanted)
        run_tile<Weights, kTokens>(args, held_shared(reinterpret_cast<char *>(shared)));
}

template <class Weights> auto variant_for(int token_tile) -> void (*)(Args) {
#define FFK_CASE(tokens)                                                                           \
    if (token_tile == (tokens))                                                                    \
        return kernel<Weights, tokens>;
    FFK_PIPELINED_VARIANTS(FFK_CASE)
#undef FFK_CASE
    return nullptr;
}

auto kernel_for(const ffk_matrix &weights, int token_tile) -> void (*)(Args) {
    if (weights.type == FFK_TYPE_BF16)
        return variant_for<FloatWeights<FFK_TYPE_BF16>>(token_tile);
    if (weights.type == FFK_TYPE_F16)
        return variant_for<FloatWeights<FFK_TYPE_F16>>(token_tile);
    return formats::visit_packed(weights, [&](auto format) {
        return variant_for<PackedWeights<decltype(format)>>(token_tile);
    });
}

} // namespace
} // namespace ffk::pipelined

cudaError_t ffk_launch_pipelined(const ffk_launch *launch, const ffk_matmul_step *step) {
    using namespace ffk;
    using namespace ffk::pipelined;
    const ffk_config &config = step->config;
    const ffk_matrix &weights = step->projection.weights[FFK_UP];
    const Args args = {hopper::order_of(*step),
                       packed::chunk_of(*step),
                       config.split == 1 && packed::can_write_transposed(step->projection.epilogue),
                       static_cast<float *>(step->scratch),
                       static_cast<uint32_t>(ffk_round_up(weights.rows, 4)),
                       packed::args_of(*step)};
    const Shape shape = {
        spread_grid(config.split, int64_t{args.order.token_tiles} * args.order.row_tiles),
        static_cast<unsigned>(config.row_tile / FFK_PIPELINED_WARP_ROWS * kWarpSize),
        static_cast<size_t>(ffk_pipelined_shared_bytes(config.token_tile))};
    return launch_with_shared(kernel_for(weights, config.token_tile), *launch, shape, args);
}
