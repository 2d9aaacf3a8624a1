// How the sums of packed weights become outputs, straight from the registers of mma or wgmma. For
// each group of 8 tokens, lane 4g + t holds a float4: row g of the upper strip for tokens 2t and
// 2t + 1, and then the same of the lower strip.
#pragma once

#include "cuda/packed/args.cuh"

namespace ffk::packed {

constexpr int kGroupTokens = 8;

// By the factors of the upper and the lower row.
FFK_DEVICE float4 times(float4 sums, float2 factors) {
    return {__fmul_rn(sums.x, factors.x), __fmul_rn(sums.y, factors.x),
            __fmul_rn(sums.z, factors.y), __fmul_rn(sums.w, factors.y)};
}

FFK_DEVICE float4 plus(float4 a, float4 b) {
    return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

// Takes any epilogue, type and shape, for kGroups groups of tokens. Each choice is made once for
// all of them, so that their loads are in flight together.
template <int kGroups> class Output {
    static constexpr int kTokens = 2 * kGroups;

  public:
    // `upper` and `lower` are the outputs that this lane's two rows stand for; with a gate, the
    // same. `rows` are the rows of y for its two tokens of each group, or -1. This only issues
    // loads.
    FFK_DEVICE Output(const Args &args, int expert, unsigned upper, unsigned lower,
                      const int (&rows)[kTokens])
        : args_(args), cols_{upper, lower} {
#pragma unroll
        for (int i = 0; i < kTokens; i++)
            rows_[i] = rows[i];
        const ffk_matrix &residual = args.epilogue.residual;
        if (residual.type == FFK_TYPE_F32)
            each_in<uint32_t>(residual,
                              [&](int half, int i, uint32_t *at) { residuals_[half][i] = *at; });
        else if (residual.type != FFK_TYPE_NONE)
            each_in<uint16_t>(residual,
                              [&](int half, int i, uint16_t *at) { residuals_[half][i] = *at; });
#pragma unroll
        for (int half = 0; half < 2 && args.has_bias; half++) {
            const int side = args.gated ? half : FFK_UP;
            biases_[half] =
                load_optional(bias_of(args.epilogue, side, expert), args.epilogue.bias[side].type,
                              min(cols_[half], args.rows - 1));
        }
    }

    FFK_DEVICE void write(const float4 (&sums)[kGroups]) const {
        float values[2][kTokens];
#pragma unroll
        for (int i = 0; i < kTokens; i++) {
            values[0][i] = (i % 2 == 0 ? sums[i / 2].x : sums[i / 2].y) + biases_[0];
            values[1][i] = (i % 2 == 0 ? sums[i / 2].z : sums[i / 2].w) + biases_[1];
        }
        if (!args_.plain_activation) {
            activate_slowly(values);
        } else if (args_.gated) {
#pragma unroll
            for (int i = 0; i < kTokens; i++)
                values[0][i] = __fmul_rn(values[0][i], fast_silu(values[1][i]));
        }
        const auto add_residual = [&](ffk_type type) {
            each([&](int half, int i) {
                values[half][i] =
                    __fadd_rn(values[half][i], float_of_bits(residuals_[half][i], type));
            });
        };
        if (const ffk_type type = args_.epilogue.residual.type; type == FFK_TYPE_F16)
            add_residual(FFK_TYPE_F16);
        else if (type != FFK_TYPE_NONE)
            add_residual(type == FFK_TYPE_BF16 ? FFK_TYPE_BF16 : FFK_TYPE_F32);
        store(values);
    }

  private:
    template <class Visit> static FFK_DEVICE void each(Visit visit) {
#pragma unroll
        for (int i = 0; i < kTokens; i++)
            visit(0, i), visit(1, i);
    }

    // Calls visit(half, i, address) for each of this lane's outputs that exists.
    template <class Value, class Visit>
    FFK_DEVICE void each_in(const ffk_matrix &matrix, Visit visit) const {
        const bool inside[2] = {cols_[0] < args_.rows, !args_.gated && cols_[1] < args_.rows};
        each([&](int half, int i) {
            if (inside[half] && rows_[i] >= 0)
                visit(half, i,
                      reinterpret_cast<Value *>(row_of(matrix, static_cast<unsigned>(rows_[i]))) +
                          cols_[half]);
        });
    }

    // The values rotate through one copy of the activations' code, which is long.
    FFK_DEVICE void activate_slowly(float (&values)[2][kTokens]) const {
#pragma unroll 1
        for (int turn = 0; turn < kTokens; turn++) {
            const float upper = values[0][0], lower = values[1][0];
#pragma unroll
            for (int i = 0; i + 1 < kTokens; i++)
                values[0][i] = values[0][i + 1], values[1][i] = values[1][i + 1];
            const float last = activate(args_.epilogue, lower, args_.gated ? upper : 1.0f);
            values[0][kTokens - 1] = args_.gated ? last : activate(args_.epilogue, upper, 1.0f);
            values[1][kTokens - 1] = last;
        }
    }

    FFK_DEVICE void store(const float (&values)[2][kTokens]) const {
        const ffk_matrix &y = args_.epilogue.y;
        if (y.type == FFK_TYPE_F32)
            each_in<float>(y, [&](int half, int i, float *at) { *at = values[half][i]; });
        else if (y.type == FFK_TYPE_BF16)
            each_in<__nv_bfloat16>(y, [&](int half, int i, __nv_bfloat16 *at) {
                *at = __float2bfloat16_rn(values[half][i]);
            });
        else
            each_in<__half>(
                y, [&](int half, int i, __half *at) { *at = __float2half_rn(values[half][i]); });
    }

    const Args &args_;
    unsigned cols_[2];
    int rows_[kTokens];
    uint32_t residuals_[2][kTokens] = {}; // As they are stored.
    float biases_[2] = {-0.0f, -0.0f};    // Adding -0 changes no bits.
};

// Whether write_transposed() can serve in place of Output.
inline bool can_write_transposed(const ffk_epilogue &epilogue) {
    return is_simple(epilogue) && epilogue.y.type == FFK_TYPE_BF16 && epilogue.y.cols % 16 == 0 &&
           ffk_rows_aligned(&epilogue.y, 8);
}

// The usual epilogue, with a quarter of the stores. A transposition gives quad g the outputs of
// token g, whose row of y starts at `to`. Without a gate, the lower strip follows the upper.
template <bool kGated> FFK_DEVICE void write_transposed(float4 sums, char *to, bool inside) {
    const auto transposed = [](float first, float second) {
        return transpose_8x8(bit_cast<uint32_t>(__floats2bfloat162_rn(first, second)));
    };
    const int t = index_in_quad();
    if constexpr (kGated) {
        const uint32_t pair =
            transposed(__fmul_rn(sums.x, fast_silu(sums.z)), __fmul_rn(sums.y, fast_silu(sums.w)));
        if (inside)
            reinterpret_cast<uint32_t *>(to)[t] = pair;
    } else {
        // Neighbours swap pairs, so that a quad writes one whole sector.
        const uint32_t upper = transposed(sums.x, sums.y), lower = transposed(sums.z, sums.w);
        const uint32_t theirs = __shfl_xor_sync(kAllLanes, t % 2 == 0 ? lower : upper, 1);
        if (inside)
            reinterpret_cast<uint2 *>(to)[t % 2 * 2 + t / 2] =
                t % 2 == 0 ? uint2{upper, theirs} : uint2{theirs, lower};
    }
}

} // namespace ffk::packed
