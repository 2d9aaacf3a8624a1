// The arithmetic on activations before a product: the norm, smoothing, rounding to 8 bits, and the
// scaling that keeps f16 in range.
#pragma once

#include <cfloat>

#include "cuda/values.cuh"

namespace ffk {

FFK_DEVICE float sum_of_squares(const Piece &piece) {
    float sum = 0.0f;
#pragma unroll
    for (const float value : piece.v)
        sum = fmaf(value, value, sum);
    return sum;
}

// NaN if the piece holds one.
FFK_DEVICE float largest_magnitude(const Piece &piece) {
    float largest = 0.0f;
#pragma unroll
    for (const float value : piece.v)
        largest = max_or_nan(largest, fabsf(value));
    return largest;
}

FFK_DEVICE float rms_factor(const ffk_input &input, float squares) {
    return __frsqrt_rn(squares / static_cast<float>(input.x.cols) + input.norm_epsilon);
}

// Applies what is the same for every token: the norm's weight, and smoothing.
template <bool kWhole>
FFK_DEVICE void weigh_columns(Piece &piece, const ffk_input &input, int64_t col) {
    const int64_t cols = input.x.cols;
    if (input.norm.type != FFK_TYPE_NONE) {
        const Piece weight = load_piece<kWhole>(input.norm.data, input.norm.type, col, cols);
#pragma unroll
        for (int i = 0; i < kPiece; i++)
            piece.v[i] *= weight.v[i] + input.norm_offset;
    }
    if (input.smoothing.type != FFK_TYPE_NONE) {
        const Piece factor =
            load_piece<kWhole>(input.smoothing.data, input.smoothing.type, col, cols);
#pragma unroll
        for (int i = 0; i < kPiece; i++)
            piece.v[i] = kWhole || col + i < cols ? piece.v[i] / factor.v[i] : 0.0f;
    }
}

// ---- Rounding to 8 bits, as ffk_quantization defines it
// ------------------------------------------

// Adding 1.5 * 2^23 rounds to an integer, at 4 times the rate of the rounding instruction.
constexpr float kRounder = 12582912.0f;

FFK_DEVICE float dynamic_scale(ffk_type type, float largest) {
    if (!(largest <= FLT_MAX))
        return __uint_as_float(0x7fffffffu);
    return fmaxf(largest / (type == FFK_TYPE_I8 ? 127.0f : 448.0f), FLT_MIN);
}

FFK_DEVICE float quantization_scale(const ffk_input &input, float largest) {
    return input.quant_scale > 0.0f ? input.quant_scale : dynamic_scale(input.quant_type, largest);
}

FFK_DEVICE float clamped_to_int8(float value) {
    return isnan(value) ? 0.0f : fminf(fmaxf(value, -128.0f), 127.0f);
}

// The codes of two values that are divided by their scale, in the low half of a word. For int8 they
// must be in range.
FFK_DEVICE uint32_t code_pair(ffk_type type, float low, float high) {
    if (type == FFK_TYPE_E4M3)
        return __nv_cvt_float2_to_fp8x2({low, high}, __NV_SATFINITE, __NV_E4M3);
    return __byte_perm(__float_as_uint(low + kRounder), __float_as_uint(high + kRounder), 0x0040);
}

FFK_DEVICE uint2 codes_of(ffk_type type, const Piece &piece) {
    const auto word = [&](const float *four) {
        return __byte_perm(code_pair(type, four[0], four[1]), code_pair(type, four[2], four[3]),
                           0x5410);
    };
    return {word(piece.v), word(piece.v + 4)};
}

// Replaces each value by that of its code. The caller deals with a NaN scale.
FFK_DEVICE void round_to_codes(Piece &piece, const ffk_input &input, float inverse_scale) {
    multiply(piece, inverse_scale);
    if (input.quant_type == FFK_TYPE_E4M3) {
#pragma unroll
        for (int i = 0; i < kPiece; i += 2) {
            const float2 codes = __half22float2(e4m3x2_to_f16x2(
                __nv_cvt_float2_to_fp8x2({piece.v[i], piece.v[i + 1]}, __NV_SATFINITE, __NV_E4M3)));
            piece.v[i] = codes.x;
            piece.v[i + 1] = codes.y;
        }
        return;
    }
    if (input.quant_scale > 0.0f) { // A dynamic scale keeps every value in range by itself.
#pragma unroll
        for (float &value : piece.v)
            value = clamped_to_int8(value);
    }
#pragma unroll
    for (float &value : piece.v)
        value = __fsub_rn(__fadd_rn(value, kRounder), kRounder);
}

// Whether the lanes of one warp, a piece each, can find a group's largest value between them.
__host__ FFK_DEVICE bool group_fits_warp(int64_t group) {
    return group >= kPiece && group <= kPiece * kWarpSize && (group & (group - 1)) == 0;
}

// ---- Keeping f16 in range
// ------------------------------------------------------------------------

// A power of two, and its inverse, that brings `largest` just below 2^14.
struct F16Scale {
    float scale, inverse;
};

FFK_DEVICE F16Scale f16_scale(float largest) {
    const uint32_t exponent = max(__float_as_uint(largest) >> 23, 14u) - 13;
    return {__uint_as_float(exponent << 23), __uint_as_float((254 - exponent) << 23)};
}

// `scales` has one ue8m0 for every FFK_F16_GROUP columns.
FFK_DEVICE void store_f16_scale(const ffk_grid &scales, int64_t token, int64_t col,
                                F16Scale range) {
    static_cast<uint8_t *>(scales.data)[token * scales.row_stride + col / FFK_F16_GROUP] =
        static_cast<uint8_t>(__float_as_uint(range.scale) >> 23);
}

} // namespace ffk
