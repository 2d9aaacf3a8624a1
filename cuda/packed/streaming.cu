// The streaming kernel on packed weights, for batches so small that reading the weights is the
// cost.
//
// A block multiplies 16 or 32 rows by up to 16 tokens with mma.sync. Its warps take the steps of k
// in turn, and load weights straight into registers. Blocks are small and many, for the reasons
// that cuda/streaming/kernel.cuh gives.
#include "cuda/packed/strips.cuh"
#include "cuda/packed/x_convert.cuh"

namespace ffk::packed {
namespace {

struct StreamingArgs {
    uint32_t ahead;
    Args product;
};

// Adds a step's bare products to the sums, and calls refill() once the last of it is decoded.
template <class Format, int kPairs, int kGroups, class Refill>
FFK_DEVICE void multiply_codes(const Strips<Format, kPairs> &weights,
                               const typename Strips<Format, kPairs>::Step &loaded, unsigned step,
                               const XStage<kGroups> &x, float (&sums)[kPairs][kGroups][4],
                               Refill refill) {
    const auto &strips = loaded.strips;
    decltype(weights.decoder(loaded, 0, step)) decoders[2] = {
        weights.decoder(loaded, 0, step), weights.decoder(loaded, kPairs - 1, step)};
    x.await();
#pragma unroll
    for (int index = 0; index < formats::kStepGroups; index++) {
        uint4 b[kGroups];
#pragma unroll
        for (int group = 0; group < kGroups; group++)
            b[group] = x.operands(group, index * formats::kGroupValues);
#pragma unroll
        for (int pair = 0; pair < kPairs; pair++) {
            const auto [a] = decoders[pair].group(strips[pair][0], strips[pair][1], index);
            if (index == formats::kStepGroups - 1 && pair == kPairs - 1)
                refill();
#pragma unroll
            for (int group = 0; group < kGroups; group++) {
                mma_bf16(sums[pair][group], {a[0], a[1], a[2], a[3]}, b[group].x, b[group].y);
                mma_bf16(sums[pair][group], {a[4], a[5], a[6], a[7]}, b[group].z, b[group].w);
            }
        }
    }
}

// The same with the scales of a plane.
template <class Format, int kPairs, int kGroups, class Refill>
FFK_DEVICE void multiply(const Strips<Format, kPairs> &weights,
                         const typename Strips<Format, kPairs>::Step &loaded, unsigned step,
                         const XStage<kGroups> &x, float (&sums)[kPairs][kGroups][4],
                         Refill refill) {
    if constexpr (formats::Operands<Format>::kScaled) {
        multiply_codes(weights, loaded, step, x, sums, refill);
    } else { // One scale serves the whole step, so it can multiply the products, in f32.
        float products[kPairs][kGroups][4] = {};
        multiply_codes(weights, loaded, step, x, products, refill);
        const float own = weights.scale(loaded);
#pragma unroll
        for (int i = 0; i < 2 * kPairs; i++) {
            const float scale = __shfl_sync(kAllLanes, own, i, 4);
#pragma unroll
            for (int j = 0; j < 2 * kGroups; j++) {
                float &sum = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
                sum = fmaf(products[i / 2][j / 2][i % 2 * 2 + j % 2], scale, sum);
            }
        }
    }
}

// The warps' sums meet in shared memory, in their order and with no atomics. Each of the first
// warps finishes one pair of strips for one group of tokens; the planner gives a block enough of
// them.
template <int kPairs, class Stage>
FFK_DEVICE void finish_tile(const Args &args, const ffk_tile &entry, unsigned upper_row,
                            unsigned lower_row, char *memory, float undo) {
    constexpr int kGroups = Stage::kTokens / kGroupTokens;
    const int item = uniform(warp_index()),
              token = item % kGroups * kGroupTokens + 2 * index_in_quad();
    if (item >= kPairs * kGroups) {
        arrive_at_barrier(blockDim.x);
        return;
    }
    int rows[2];
#pragma unroll
    for (int i = 0; i < 2; i++)
        rows[i] = token + i >= entry.rows ? -1
                  : args.listed           ? static_cast<int>(y_row_at(args.work, entry, token + i))
                                          : entry.first + token + i;
    const unsigned own = item / kGroups * kStripRows + quad_index();
    const Output<1> output(args, entry.expert, upper_row + own, lower_row + own, rows);
    const float4 *parts = reinterpret_cast<float4 *>(memory) + threadIdx.x;
    const float2 scales = with_global_scales(args, entry.expert, {undo, undo});
    sync_first_threads(blockDim.x);
    float4 sum = {};
#pragma unroll
    for (int first = 0; first < FFK_STREAMING_MAX_WARPS; first += 4) {
        if (first > 0 && first >= warp_count())
            break;
#pragma unroll
        for (int warp = first; warp < first + 4; warp++)
            if (warp < warp_count())
                sum = plus(sum, parts[warp * (Stage::kBytes / sizeof(float4))]);
    }
    sum = times(sum, scales);
    const float2 factors = Stage::factors(args, memory);
    output.write({{__fmul_rn(sum.x, factors.x), __fmul_rn(sum.y, factors.y),
                   __fmul_rn(sum.z, factors.x), __fmul_rn(sum.w, factors.y)}});
}

template <class Format, class Stage, int kRows>
__global__ void __maxnreg__(ffk_packed_streaming_registers(Format::kType, Stage::kTokens, kRows))
    streaming_kernel(const __grid_constant__ StreamingArgs all) {
    constexpr int kTokens = Stage::kTokens, kGroups = kTokens / kGroupTokens,
                  kPairs = kRows / (2 * kStripRows);
    extern __shared__ float4 shared[];
    char *const memory = reinterpret_cast<char *>(shared);
    const Args &args = all.product;
    if (args.listed)
        open_work_list(args.work);
    else
        let_next_kernel_start();

    // Blocks that read the same weights for other tokens are neighbours, so that they meet in L2.
    // An expert's tiles follow each other closely enough in a list.
    const unsigned down = blockIdx.z * gridDim.y + blockIdx.y,
                   outputs = args.gated ? kRows / 2 : kRows;
    const unsigned upper_row = (args.listed ? blockIdx.x : down) * outputs,
                   lower_row = upper_row + outputs - kRows / 2;
    const int first_token = static_cast<int>(blockIdx.x) * kTokens;
    const ffk_tile entry =
        args.listed ? load_tile(args.work, down)
                    : ffk_tile{0, first_token,
                               min(kTokens, static_cast<int>(args.input.x.rows) - first_token), 0};
    if (entry.expert < 0 || upper_row >= args.rows) {
        wait_for_previous_kernel();
        clear_tile(args.work, args.epilogue.y, entry, upper_row, outputs, blockDim.x);
        return;
    }

    const Strips<Format, kPairs> weights(
        args, entry.expert,
        {weights_offset(args, entry.expert, 0), weights_offset(args, entry.expert, 1)}, upper_row,
        lower_row);
    const unsigned first = uniform(warp_index()),
                   stride = warp_count(); // Never more than the steps.
    if (!args.constant_weights) {
        weights.prefetch(first);
        wait_for_previous_kernel();
    }
    auto loaded = weights.fetch(first);
#pragma unroll 1
    for (unsigned i = 1; i <= all.ahead && first + i * stride < args.steps; i++)
        weights.prefetch(first + i * stride);
    Stage::prefetch(args);
    if (threadIdx.x == 0)
        prefetch_global_scales(args, entry.expert);
    if (args.listed)
        wait_for_previous_kernel();
    char *const own = memory + first * Stage::kBytes;
    const Stage x(args, entry, own);
    wait_for_previous_kernel();
    // The warp that finishes would otherwise wait for L2 when all else is done.
    if (const ffk_matrix &residual = args.epilogue.residual;
        residual.type != FFK_TYPE_NONE && !args.listed &&
        static_cast<int>(threadIdx.x) < entry.rows)
        prefetch_to_l1(row_of(residual, entry.first + threadIdx.x) +
                       size_t{upper_row} * value_bytes(residual.type));

    float sums[kPairs][kGroups][4] = {};
#pragma unroll 1
    for (unsigned step = first;;) {
        // Only formats that have registers to spare gain by asking for the next step early.
        constexpr bool kEarly = ffk_packed_is_lean(Format::kType);
        const auto current = loaded;
        x.fetch(step);
        multiply(weights, current, step, x, sums, [&] {
            if (kEarly && step + stride < args.steps)
                loaded = weights.fetch(step + stride);
        });
        step += stride;
        if (step >= args.steps)
            break;
        if (!kEarly)
            loaded = weights.fetch(step);
    }

    __syncwarp(); // Other lanes may still be reading x.
    x.settle();
#pragma unroll
    for (int item = 0; item < kPairs * kGroups; item++)
        reinterpret_cast<float4 *>(own)[item * kWarpSize + lane_index()] =
            bit_cast<float4>(sums[item / kGroups][item % kGroups]);
    finish_tile<kPairs, Stage>(args, entry, upper_row, lower_row, memory,
                               formats::Operands<Format>::kUndo);
}

template <class Format> auto kernel_for(const ffk_config &config) -> void (*)(StreamingArgs) {
    const bool converting = config.loader == FFK_LOADER_CONVERTING;
#define FFK_CASE(tokens, rows, converts)                                                           \
    if (config.token_tile == (tokens) && config.row_tile == (rows) && converting == (converts))    \
        return streaming_kernel<                                                                   \
            Format,                                                                                \
            std::conditional_t<converts, ConvertingStage, XStage<(tokens) / kGroupTokens>>, rows>;
    FFK_PACKED_STREAMING_VARIANTS(FFK_CASE)
#undef FFK_CASE
    return nullptr;
}

} // namespace
} // namespace ffk::packed

cudaError_t ffk_launch_packed_streaming(const ffk_launch *launch, const ffk_matmul_step *step) {
    using namespace ffk::packed;
    const ffk_config &config = step->config;
    const StreamingArgs args = {static_cast<uint32_t>(config.ahead), args_of(*step)};
    const int64_t row_tiles =
        ffk_ceil_div(args.product.rows, config.row_tile / (args.product.gated ? 2 : 1));
    const int64_t token_tiles = ffk_ceil_div(step->projection.input.x.rows, config.token_tile);
    const ffk::Shape shape = {args.product.listed
                                  ? ffk::spread_grid(row_tiles, step->work.list.length)
                                  : ffk::spread_grid(token_tiles, row_tiles),
                              static_cast<unsigned>(config.split) * ffk::kWarpSize,
                              static_cast<size_t>(config.split) *
                                  ffk_packed_streaming_warp_bytes(
                                      config.token_tile, config.loader == FFK_LOADER_CONVERTING)};
    const auto kernel =
        ffk::formats::visit_packed(step->projection.weights[FFK_UP], [&](auto format) {
            return kernel_for<decltype(format)>(config);
        });
    return launch_with_shared(kernel, *launch, shape, args);
}
