// How the warps' sums become outputs: through shared memory, in the order of the warps, with no
// atomics. Thread 8 * token + g finishes rows g and g + 8 of that token.
#pragma once

#include "cuda/epilogue.cuh"
#include "cuda/input.cuh"
#include "cuda/streaming/tile.cuh"

namespace ffk::streaming {

// Where a warp keeps the sums of row g for tokens 2t and 2t + 1. The rotation keeps the lanes that
// write together, and those that read together, on different banks.
FFK_DEVICE unsigned partial_index(unsigned g, unsigned t) {
    return t * 8 + (g + 2 * t) % 8;
}

// Each warp leaves its sums at the start of its own `kWarpBytes` of shared memory.
template <int kWarpBytes> class Output {
  public:
    // Issues the loads of biases and residuals, so that they overlap the barrier.
    FFK_DEVICE Output(const Tile &tile, unsigned first_token)
        : args_(tile.args), tile_(tile), token_(first_token + threadIdx.x / 8),
          row_(tile.y_row(tile.listed ? token() : token_)), col_(tile.first_row + threadIdx.x % 8) {
        const ffk_matrix &residual = args_.epilogue.residual;
        if (args_.simple_epilogue && !args_.has_residual)
            return;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            if (inside(half) && args_.simple_epilogue)
                addends_[half].residual =
                    load_value(row_of(residual, row_), residual.type, col_ + 8 * half);
            else if (inside(half))
                addends_[half] =
                    load_addends(args_.epilogue, tile.entry.expert, row_, col_ + 8 * half);
        }
    }

    FFK_DEVICE int token() const { return static_cast<int>(min(token_, tile_.tokens - 1)); }

    // Whole warps take part, for the sake of shuffles.
    FFK_DEVICE bool warp_has_work() const { return token_ / 4 * 4 < tile_.tokens; }

    FFK_DEVICE void write(float4 *partials, float factor) const {
        const float2 sum = add_up(partials);
        if (!tile_.listed && cluster_rank(args_) > 0)
            return;
        const float upper = __fmul_rn(sum.x, factor), lower = __fmul_rn(sum.y, factor);
        if (args_.simple_epilogue) {
            store(0, __fadd_rn(args_.gated ? silu(lower) * upper : upper, addends_[0].residual));
            store(1, lower + addends_[1].residual);
            return;
        }
        store(0, keep_in_range(0, finish(args_.epilogue, upper, lower, addends_[0])));
        if (!args_.gated)
            store(1, keep_in_range(1, finish(args_.epilogue, lower, 0.0f, addends_[1])));
    }

  private:
    FFK_DEVICE bool inside(int half) const {
        return token_ < tile_.tokens && col_ + 8 * half < args_.rows && (half == 0 || !args_.gated);
    }

    FFK_DEVICE float2 add_up(float4 *partials) const {
        static_assert(FFK_STREAMING_WARP_GROUP == 2);
        constexpr int kWarpPairs = kWarpBytes / sizeof(float2);
        float2 *own =
            reinterpret_cast<float2 *>(partials + token_ / kGroupTokens * kWarpSize +
                                       partial_index(threadIdx.x % 8, token_ % kGroupTokens / 2)) +
            token_ % 2;
        float2 sum = {};
        if (tile_.listed && warp_count() == 1)
            return *own;
#pragma unroll
        for (int warp = 0; warp < FFK_STREAMING_MAX_WARPS; warp += 2) {
            if (warp == 0 || warp < warp_count()) {
                const float2 a = own[warp * kWarpPairs], b = own[(warp + 1) * kWarpPairs];
                sum = {sum.x + (a.x + b.x), sum.y + (a.y + b.y)};
            }
        }
        if (tile_.listed || args_.cluster_shift == 0)
            return sum;
        *own = sum;
        sync_cluster();
#pragma unroll
        for (unsigned rank = 1; rank < FFK_STREAMING_MAX_CLUSTER; rank++) {
            if (cluster_rank(args_) == 0 && rank < 1u << args_.cluster_shift) {
                const float2 theirs = load_from_block(own, rank);
                sum = {sum.x + theirs.x, sum.y + theirs.y};
            }
        }
        sync_cluster(); // A block's shared memory must outlast the first block's reads of it.
        return sum;
    }

    // For a y of scaled f16, whose groups are the 8 lanes that finish one token.
    FFK_DEVICE float keep_in_range(int half, float value) const {
        static_assert(FFK_F16_GROUP == 8);
        if (args_.epilogue.y.scales.type == FFK_TYPE_NONE)
            return value;
        const F16Scale range = f16_scale(lanes_max(fabsf(value), FFK_F16_GROUP));
        if (inside(half) && col_ % FFK_F16_GROUP == 0)
            store_f16_scale(args_.epilogue.y.scales, row_, col_ + 8 * half, range);
        return value * range.inverse;
    }

    FFK_DEVICE void store(int half, float value) const {
        if (inside(half))
            store_value(args_.y + row_ * args_.y_pitch, args_.y_type, col_ + 8 * half, value);
    }

    const Args &args_;
    const Tile &tile_;
    unsigned token_, row_, col_; // Of the tile, and of y.
    Addends addends_[2] = {};
};

} // namespace ffk::streaming
