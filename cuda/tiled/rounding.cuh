// How the tiled kernel writes outputs as 8-bit codes, for a next product that would round them. It
// gives the bits that a prepare step would make of bf16 outputs, so the plan changes no answer.
#pragma once

#include "cuda/input.cuh"

namespace ffk::tiled {

// One token's values in one group, or under the static scale.
template <ffk_type kType> class Rounder {
  public:
    // `largest` is that of the group's values, before any rounding.
    FFK_DEVICE Rounder(const ffk_epilogue &epilogue, float largest)
        : y_(epilogue.y),
          scale_(epilogue.rounding_scale > 0.0f
                     ? epilogue.rounding_scale
                     : dynamic_scale(kType, __bfloat162float(__float2bfloat16_rn(largest)))),
          inverse_(__frcp_rn(scale_)) {}

    // In the low half of a word.
    FFK_DEVICE uint32_t pair(float low, float high) const {
        const float2 values = __bfloat1622float2(__floats2bfloat162_rn(low, high));
        const float2 steps = {__fmul_rn(values.x, inverse_), __fmul_rn(values.y, inverse_)};
        return kType == FFK_TYPE_I8
                   ? code_pair(kType, clamped_to_int8(steps.x), clamped_to_int8(steps.y))
                   : code_pair(kType, steps.x, steps.y);
    }

    // The codes of columns `col` to `col + 7`, and the scale if they are the first of its group.
    FFK_DEVICE void store(unsigned row, unsigned col, uint2 codes) const {
        const ffk_grid &grid = y_.scales;
        *reinterpret_cast<uint2 *>(row_of(y_, row) + col) = isnan(scale_) ? uint2{} : codes;
        if ((col & (grid.block_cols - 1)) == 0)
            static_cast<float *>(grid.data)[row + col / FFK_FP8_BLOCK * grid.col_stride] = scale_;
    }

  private:
    const ffk_matrix &y_;
    float scale_, inverse_;
};

// From registers: the first kCount of `values`, which lie as the sums do. `rows` are those of y for
// this lane's two tokens, or -1.
template <ffk_type kType, int kCount>
FFK_DEVICE void write_codes(const ffk_epilogue &epilogue, const int (&rows)[2], unsigned first_col,
                            const float *values) {
    float largest[2] = {};
#pragma unroll
    for (int i = 0; i < kCount; i++)
        largest[i / 2 % 2] = max_or_nan(largest[i / 2 % 2], fabsf(values[i]));
    const Rounder<kType> tokens[2] = {{epilogue, lanes_max(largest[0], 4)},
                                      {epilogue, lanes_max(largest[1], 4)}};
#pragma unroll
    for (int first = 0; first + 16 <= kCount; first += 16) {
        uint32_t words[4]; // A pair of each token. The transposition makes them neighbours.
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float *four = values + first + 4 * i;
            words[i] = __byte_perm(tokens[0].pair(four[0], four[1]),
                                   tokens[1].pair(four[2], four[3]), 0x5410);
        }
        transpose_quad(words);
        const unsigned col = first_col + 2 * first + index_in_quad() * kPiece;
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const uint32_t select = i == 0 ? 0x5410 : 0x7632;
            if (rows[i] >= 0 && col < epilogue.y.cols)
                tokens[i].store(rows[i], col,
                                {__byte_perm(words[0], words[1], select),
                                 __byte_perm(words[2], words[3], select)});
        }
    }
}

// One piece. A group's pieces are those of half a warp, all of which calls this.
template <ffk_type kType>
FFK_DEVICE void write_codes(const ffk_epilogue &epilogue, unsigned row, unsigned col,
                            const Piece &values) {
    const bool inside = col < epilogue.y.cols;
    uint32_t largest = inside ? __float_as_uint(largest_magnitude(values)) : 0;
    if (epilogue.rounding_scale == 0.0f) // Such floats order as their bits do, with NaN last.
        largest = __reduce_max_sync(0xffffu << (lane_index() & 16), largest);
    const Rounder<kType> token(epilogue, __uint_as_float(largest));
    const auto word = [&](const float *four) {
        return __byte_perm(token.pair(four[0], four[1]), token.pair(four[2], four[3]), 0x5410);
    };
    if (inside)
        token.store(row, col, {word(values.v), word(values.v + 4)});
}

} // namespace ffk::tiled
