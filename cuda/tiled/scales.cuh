// The scales of the tiled kernel's 8-bit operands.
//
// wgmma keeps only about 14 bits of its e4m3 sums, so the product of each stage joins f32 sums on
// the ordinary cores. That is also where scales in blocks apply, and the feeders put them beside
// the stage. Scales that hold for a whole row of weights, and all of int8's, apply in the end.
#pragma once

#include "cuda/hopper/ptx.cuh"
#include "cuda/tiled/output.cuh"

namespace ffk::tiled {

template <int kTokens> struct StageScales {
    float halves[2], tokens[kTokens];
};

// What a lane multiplies a stage's products by: for each half of the rows, and each of its tokens.
struct StageFactors {
    float values[2][2];

    // Unless they are volatile, ptxas reads them between two wgmma, and the second waits.
    template <int kTokens>
    static FFK_DEVICE StageFactors of(const volatile StageScales<kTokens> &scales, unsigned token) {
        const float halves[2] = {scales.halves[0], scales.halves[1]},
                    tokens[2] = {scales.tokens[token], scales.tokens[token + 8]};
        return {{{halves[0] * tokens[0], halves[0] * tokens[1]},
                 {halves[1] * tokens[0], halves[1] * tokens[1]}}};
    }

    // To the sums from `first` on. Token by token, a factor is read from the registers less often,
    // whose bandwidth the tensor cores need too.
    template <int kCount, int kAll>
    FFK_DEVICE void add(const float (&products)[kCount], int first, float (&sums)[kAll]) const {
#pragma unroll
        for (int token = 0; token < 2; token++) {
#pragma unroll
            for (int j = 0; j < kCount / 2; j++) {
                const int i = first + j / 2 * 4 + token * 2 + j % 2;
                sums[i] = fmaf(products[i - first], values[i / (kAll / 2)][token], sums[i]);
            }
        }
    }
};

template <bool kListed>
FFK_DEVICE const char *weight_scales_of(const Args &args, const Tile &tile, int half,
                                        unsigned row) {
    const Scales::Weights &grid = args.scales.weights[half];
    const uint32_t last = static_cast<uint32_t>(args.epilogue.y.cols) - 1;
    return grid.data + (kListed ? ffk_expert_offsets(&grid.bank, tile.entry.expert).scales : 0) +
           uint64_t{(min(row, last) + grid.row_offset) >> grid.row_shift} * grid.row_pitch;
}

template <bool kListed>
FFK_DEVICE const char *token_scales_of(const Args &args, const Tile &tile, int token) {
    return args.scales.x + uint64_t{x_row_of<kListed>(args, tile, token)} * args.scales.token_pitch;
}

// For the first warp that feeds x. It waits for memory at a tile's start, which would leave the
// ring empty if the feeder of weights did so. Even lanes read for the first half and odd ones for
// the second, 16 stages at once and as many ahead.
template <int kRows, bool kListed> class WeightScaleFeed {
  public:
    FFK_DEVICE WeightScaleFeed(const Args &args, const Tile &tile, unsigned first_stage)
        : args_(args), grid_(args.scales.weights[lane_index() % 2]),
          row_(weight_scales_of<kListed>(args, tile, lane_index() % 2,
                                         first_row_of<kRows>(args, tile, lane_index() % 2))),
          stage_(first_stage + lane_index() / 2), next_(fetch()) {}

    // For each i from 0 on, in turn. It counts as one arrival at `filled`.
    FFK_DEVICE void write(unsigned i, float (&halves)[2], uint64_t *filled) {
        if (i % kAtOnce == 0) {
            own_ = args_.scales.whole_rows ? 1.0f : float_of_bits(next_, grid_.type);
            stage_ += kAtOnce;
            next_ = fetch();
        }
        if (lane_index() / 2 == i % kAtOnce)
            halves[lane_index() % 2] = own_;
        __syncwarp();
        if (lane_index() == 0)
            hopper::barrier_arrive(filled);
    }

  private:
    static constexpr unsigned kAtOnce = kWarpSize / 2;

    FFK_DEVICE uint32_t fetch() const {
        return load_bits(row_ + uint64_t{min(stage_, args_.stage_count - 1)} * grid_.stage_pitch,
                         value_bytes(grid_.type));
    }

    const Args &args_;
    const Scales::Weights &grid_;
    const char *row_;
    unsigned stage_;
    uint32_t next_;
    float own_ = 1.0f;
};

// The first of those, ahead of the wait for the previous kernel.
template <int kRows, bool kListed>
FFK_DEVICE void prefetch_block_scales(const Args &args, const Tile &tile, unsigned first_stage) {
    const int half = lane_index() % 2;
    if (const unsigned stage = first_stage + lane_index() / 2 * 8;
        lane_index() < 8 && stage < args.stage_count)
        prefetch_to_l2(
            weight_scales_of<kListed>(args, tile, half, first_row_of<kRows>(args, tile, half)) +
            uint64_t{stage} * args.scales.weights[half].stage_pitch);
}

// For a warp that feeds kTokens tokens of x, from `first` on.
template <int kTokens, bool kListed> class TokenScaleFeed {
  public:
    FFK_DEVICE TokenScaleFeed(const Args &args, const Tile &tile, int first)
        : scales_(args.scales), first_(first + lane_index()) {
#pragma unroll
        for (int i = 0; i < kTokens / kWarpSize; i++)
            rows_[i] = x_row_of<kListed>(args, tile, first_ + i * kWarpSize);
    }

    // Starts the copies for stage `stage` of k.
    FFK_DEVICE void copy(unsigned stage, float *tokens) const {
        const char *column = scales_.x + uint64_t{stage} * scales_.x_stage_pitch;
#pragma unroll
        for (int i = 0; i < kTokens / kWarpSize; i++)
            hopper::copy_word_async(tokens + first_ + i * kWarpSize,
                                    column + uint64_t{rows_[i]} * scales_.token_pitch);
    }

  private:
    const Scales &scales_;
    int first_;
    unsigned rows_[kTokens / kWarpSize];
};

// All that a feeder of x adds to a stage: nothing, unless it is e4m3.
template <ffk_type kType, int kTokens, int kRows, bool kListed> struct ScaleFeed {
    FFK_DEVICE ScaleFeed(const Args &, const Tile &, int, unsigned) {}
    template <class Scales> FFK_DEVICE void feed(unsigned, Scales &, uint64_t *) {}
};

template <int kTokens, int kRows, bool kListed>
class ScaleFeed<FFK_TYPE_E4M3, kTokens, kRows, kListed> {
  public:
    FFK_DEVICE ScaleFeed(const Args &args, const Tile &tile, int first_token, unsigned first_stage)
        : weights_(args, tile, first_stage), tokens_(args, tile, first_token),
          first_stage_(first_stage), leads_(first_token == 0) {}

    // The caller then has every lane arrive at `filled` once its copies have landed.
    template <class Scales> FFK_DEVICE void feed(unsigned i, Scales &scales, uint64_t *filled) {
        tokens_.copy(first_stage_ + i, scales.tokens);
        if (leads_)
            weights_.write(i, scales.halves, filled);
    }

  private:
    WeightScaleFeed<kRows, kListed> weights_;
    TokenScaleFeed<kTokens, kListed> tokens_;
    unsigned first_stage_;
    bool leads_;
};

// Lane l of a warp takes the scale of row 32 i + l of the tile.
template <int kRows, bool kListed>
FFK_DEVICE const char *row_scale_of(const Args &args, const Tile &tile, int i, ffk_type &type) {
    const unsigned row = i * kWarpSize + lane_index();
    const int half = static_cast<int>(row / (kRows / 2));
    type = args.scales.weights[half].type;
    return weight_scales_of<kListed>(args, tile, half,
                                     first_row_of<kRows>(args, tile, half) + row % (kRows / 2));
}

template <int kRows, bool kListed>
FFK_DEVICE void prefetch_row_scales(const Args &args, const Tile &tile) {
    ffk_type type;
    // Prefetches are not merged, so only one lane asks for each sector.
#pragma unroll 1
    for (int i = 0; i < kRows / kWarpSize && lane_index() % 8 == 0; i++)
        prefetch_to_l2(row_scale_of<kRows, kListed>(args, tile, i, type));
}

template <int kRows, bool kListed>
FFK_DEVICE void apply_row_scales(const Args &args, const Tile &tile, float (&sums)[kRows / 2]) {
    uint32_t bits[kRows / kWarpSize];
    ffk_type types[kRows / kWarpSize];
#pragma unroll
    for (int i = 0; i < kRows / kWarpSize; i++) {
        const char *address = row_scale_of<kRows, kListed>(args, tile, i, types[i]);
        bits[i] = load_bits(address, value_bytes(types[i]));
    }
#pragma unroll
    for (int i = 0; i < kRows / kWarpSize; i++) {
        const float own = float_of_bits(bits[i], types[i]);
#pragma unroll
        for (int j = 0; j < 8; j++) {
            const float scale =
                __shfl_sync(kAllLanes, own, j / 2 * 8 + 2 * index_in_quad() + j % 2);
            float *const pair = sums + 16 * i + j / 2 * 4 + j % 2;
            pair[0] = __fmul_rn(pair[0], scale);
            pair[2] = __fmul_rn(pair[2], scale);
        }
    }
}

} // namespace ffk::tiled
