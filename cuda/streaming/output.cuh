// How the warps' sums become outputs: through shared memory, in the order of the warps, with no
// atomics. Thread 8 * token + g finishes rows g and g + 8 of that token.
#pragma once

#include "cuda/epilogue.cuh"
#include "cuda/input.cuh"
#include "cuda/streaming/tile.cuh"

namespace ffk::streaming {

// Where a warp keeps the sums of row g for tokens 2t and 2t + 1. The rotation keeps the lanes that
// write together, and those that read together, on different banks.
FFK_DEVICE int partial_index(int g, int t) {
    return t * 8 + (g + 2 * t) % 8;
}

template <int kGroups> class Output {
  public:
    // Issues the loads of biases and residuals, so that they overlap the barrier.
    FFK_DEVICE Output(const ffk_epilogue &epilogue, const Tile &tile)
        : epilogue_(epilogue), tile_(tile), token_(static_cast<int>(threadIdx.x) / 8),
          col_(tile.first_row + static_cast<int>(threadIdx.x) % 8) {
        if (!has_addends(epilogue))
            return;
#pragma unroll
        for (int half = 0; half < 2; half++)
            if (inside(half))
                addends_[half] = load_addends(epilogue, tile.first_token + token_, col_ + 8 * half);
    }

    FFK_DEVICE int token() const { return token_; }

    // Whole warps take part, for the sake of shuffles.
    FFK_DEVICE bool warp_has_work() const { return warp_index() * 4 < tile_.tokens; }

    FFK_DEVICE void write(const float4 *partials, float factor) const {
        const auto *own =
            reinterpret_cast<const float2 *>(
                partials + token_ / kGroupTokens * kWarpSize +
                partial_index(static_cast<int>(threadIdx.x) % 8, token_ % kGroupTokens / 2)) +
            token_ % 2;
        float2 sum = {};
#pragma unroll
        for (int warp = 0; warp < FFK_STREAMING_MAX_WARPS; warp++) {
            if (warp < FFK_STREAMING_MIN_WARPS || warp < warp_count()) {
                sum.x += own[warp * kGroups * kWarpSize * 2].x;
                sum.y += own[warp * kGroups * kWarpSize * 2].y;
            }
        }
        sum = {__fmul_rn(sum.x, factor), __fmul_rn(sum.y, factor)};
        store(0, finish(epilogue_, sum.x, sum.y, addends_[0]));
        if (!tile_.gated)
            store(1, finish(epilogue_, sum.y, 0.0f, addends_[1]));
    }

  private:
    FFK_DEVICE bool inside(int half) const {
        return token_ < tile_.tokens && col_ + 8 * half < tile_.rows && (half == 0 || !tile_.gated);
    }

    FFK_DEVICE void store(int half, float value) const {
        const int token = tile_.first_token + token_, col = col_ + 8 * half;
        if (epilogue_.y.scales.type != FFK_TYPE_NONE) {
            static_assert(FFK_F16_GROUP == 8);
            const F16Scale range = f16_scale(lanes_max(fabsf(value), FFK_F16_GROUP));
            value *= range.inverse;
            if (inside(half) && col % FFK_F16_GROUP == 0)
                store_f16_scale(epilogue_.y.scales, token, col, range);
        }
        if (inside(half))
            store_output(epilogue_, token, col, value);
    }

    const ffk_epilogue &epilogue_;
    const Tile &tile_;
    int token_, col_;
    Addends addends_[2] = {};
};

} // namespace ffk::streaming
