// What every matmul kernel does with its sums: biases, the activation, the residual, the store.
#pragma once

#include "cuda/values.cuh"

namespace ffk {

// The fast division is good to 2 ulp, and gives 0 where the exponential passes 2^126, as it should.
FFK_DEVICE float times_sigmoid(float value, float z) {
    return __fdividef(value, 1.0f + expf(-z));
}

FFK_DEVICE float silu(float value) {
    return times_sigmoid(value, value);
}

// Its error is a few ulp, and |value| ulp in the exponential: far below that of any quantised
// weight.
FFK_DEVICE float fast_silu(float value) {
    return __fmul_rn(value, fast_reciprocal(1.0f + fast_exp2(value * -1.4426950408889634f)));
}

// Without a gate, pass the sum as `gate` and 1 as `up`.
FFK_DEVICE float activate(const ffk_epilogue &epilogue, float gate, float up) {
    constexpr float kTwiceSqrt2OverPi = 1.5957691216057308f, kSqrtHalf = 0.7071067811865476f;
    // The usual two come first: at a few tokens the epilogue is on the critical path.
    if (epilogue.activation <= FFK_ACTIVATION_SILU)
        return (epilogue.activation == FFK_ACTIVATION_SILU ? silu(gate) : gate) * up;
    switch (epilogue.activation) {
    // 1 + tanh and 1 + erf would cancel for negative inputs; these forms do not.
    case FFK_ACTIVATION_GELU_TANH:
        return times_sigmoid(gate, kTwiceSqrt2OverPi * gate * (1.0f + 0.044715f * gate * gate)) *
               up;
    case FFK_ACTIVATION_GELU_ERF:
        return 0.5f * gate * erfcf(-kSqrtHalf * gate) * up;
    case FFK_ACTIVATION_RELU:
        return max_or_nan(gate, 0.0f) * up;
    case FFK_ACTIVATION_RELU_SQUARED:
        return max_or_nan(gate, 0.0f) * max_or_nan(gate, 0.0f) * up;
    default: // The clamped ones.
        gate = min_or_nan(gate, epilogue.limit);
        up = max_or_nan(min_or_nan(up, epilogue.limit), -epilogue.limit);
        return times_sigmoid(gate, epilogue.alpha * gate) *
               (epilogue.activation == FFK_ACTIVATION_SWIGLU_CLAMPED ? up + 1.0f : up);
    }
}

// What one output reads from memory. Loading it apart lets a kernel hide the latency.
struct Addends {
    float up, gate, residual;
};

FFK_DEVICE float load_optional(const void *values, ffk_type type, int64_t index) {
    return type == FFK_TYPE_NONE ? 0.0f : load_value(values, type, index);
}

// SiLU with a gate or nothing without, and no more: the case that has a short path in every kernel.
inline bool is_simple(const ffk_epilogue &epilogue, bool ignore_residual = false) {
    return epilogue.activation ==
               (epilogue.gated ? FFK_ACTIVATION_SILU : FFK_ACTIVATION_IDENTITY) &&
           (epilogue.bias[FFK_UP].type | epilogue.bias[FFK_GATE].type) == FFK_TYPE_NONE &&
           (epilogue.y.type != FFK_TYPE_F16 || epilogue.y.scales.type == FFK_TYPE_NONE) &&
           (ignore_residual || epilogue.residual.type == FFK_TYPE_NONE);
}

// A dense layer is expert 0, here and below.
FFK_DEVICE const char *bias_of(const ffk_epilogue &epilogue, int side, int expert) {
    return static_cast<const char *>(epilogue.bias[side].data) +
           expert * epilogue.bias_stride[side];
}

FFK_DEVICE Addends load_addends(const ffk_epilogue &epilogue, int expert, int64_t token,
                                int64_t col) {
    return {load_optional(bias_of(epilogue, FFK_UP, expert), epilogue.bias[FFK_UP].type, col),
            load_optional(bias_of(epilogue, FFK_GATE, expert), epilogue.bias[FFK_GATE].type, col),
            load_optional(row_of(epilogue.residual, token), epilogue.residual.type, col)};
}

FFK_DEVICE float finish(const ffk_epilogue &epilogue, float up, float gate,
                        const Addends &addends) {
    up += addends.up;
    gate += addends.gate;
    const float result = activate(epilogue, epilogue.gated ? gate : up, epilogue.gated ? up : 1.0f);
    return __fadd_rn(result, addends.residual);
}

FFK_DEVICE void store_output(const ffk_epilogue &epilogue, int64_t token, int64_t col,
                             float value) {
    store_value(row_of(epilogue.y, token), epilogue.y.type, col, value);
}

// ---- A piece at a time
// ---------------------------------------------------------------------------

FFK_DEVICE Piece finish_simple(const ffk_epilogue &epilogue, Piece up, const Piece &gate) {
    if (epilogue.gated) {
#pragma unroll
        for (int i = 0; i < kPiece; i++)
            up.v[i] *= silu(gate.v[i]);
    }
    return up;
}

template <bool kWhole>
FFK_DEVICE Piece finish_piece(const ffk_epilogue &epilogue, Piece up, const Piece &gate, int expert,
                              int64_t token, int64_t col) {
    const auto load = [&](const void *row, ffk_type type) {
        return type == FFK_TYPE_NONE ? Piece{}
                                     : load_piece<kWhole>(row, type, col, epilogue.y.cols);
    };
    const Piece up_bias = load(bias_of(epilogue, FFK_UP, expert), epilogue.bias[FFK_UP].type);
    const Piece gate_bias = load(bias_of(epilogue, FFK_GATE, expert), epilogue.bias[FFK_GATE].type);
    const Piece residual = load(row_of(epilogue.residual, token), epilogue.residual.type);
#pragma unroll
    for (int i = 0; i < kPiece; i++)
        up.v[i] =
            finish(epilogue, up.v[i], gate.v[i], {up_bias.v[i], gate_bias.v[i], residual.v[i]});
    return up;
}

} // namespace ffk
