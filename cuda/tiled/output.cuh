// How the tiled kernel's sums become outputs. Lane 4g + t of warp w holds tokens 16w + g and
// 16w + g + 8, and of every 8 rows the pair 2t and 2t + 1. With a gate, up has the first half of
// the rows and gate the second, so a thread has both sums of its outputs and neither reaches
// memory.
#pragma once

#include "cuda/epilogue.cuh"
#include "cuda/tiled/rounding.cuh"
#include "cuda/tiled/tile.cuh"

namespace ffk::tiled {

FFK_DEVICE unsigned own_token() {
    return threadIdx.x / kWarpSize * 16 + threadIdx.x % kWarpSize / 4;
}

// Adds a 16-bit residual, with the loads for kAtOnce sums in flight together. Added as the outputs
// are written, each load would wait for the store before it, since y may be the residual.
template <int kAtOnce, int kCount>
FFK_DEVICE void add_residual(const Args &args, const Tile &tile, float (&sums)[kCount]) {
    const ffk_matrix &residual = args.epilogue.residual;
    const unsigned token = tile.entry.first + own_token(), end = tile.entry.first + tile.entry.rows;
#pragma unroll
    for (int first = 0; first < kCount; first += kAtOnce) {
        uint32_t pairs[kAtOnce / 2] = {};
#pragma unroll
        for (int i = 0; i < kAtOnce / 2; i++) {
            const unsigned row = token + i % 2 * 8, col = tile.first_output + 2 * first + i / 2 * 8;
            if (row < end && col < residual.cols)
                pairs[i] = reinterpret_cast<const uint32_t *>(
                    row_of(residual, row))[col / 2 + index_in_quad()];
        }
#pragma unroll
        for (int i = 0; i < kAtOnce / 2; i++) {
            const Piece pair = unpack({{pairs[i], 0, 0, 0}, {}},
                                      residual.type == FFK_TYPE_F16 ? FFK_TYPE_F16 : FFK_TYPE_BF16);
            sums[first + 2 * i] = __fadd_rn(sums[first + 2 * i], pair.v[0]);
            sums[first + 2 * i + 1] = __fadd_rn(sums[first + 2 * i + 1], pair.v[1]);
        }
    }
}

// 8-bit tiles take half as long, so their epilogue counts twice as much.
template <ffk_type kType> FFK_DEVICE float silu_for(float value) {
    return ffk_block_bytes(kType) == 1 ? fast_silu(value) : silu(value);
}

// Stores 16 outputs at a time of a lane's two tokens, in whole sectors. All that depends on the
// tile is worked out first, so that a store is one instruction and the next one's work overlaps it.
template <bool kF32> class RowWriter {
  public:
    FFK_DEVICE RowWriter(const ffk_matrix &y, const Destination (&to)[2], unsigned first_col)
        : type_(y.type == FFK_TYPE_F16 ? FFK_TYPE_F16 : FFK_TYPE_BF16) {
        const unsigned t = threadIdx.x % 4;
        // In 16 bits a lane ends up with 8 outputs of one of the tokens.
        const unsigned col = first_col + (kF32 ? t * 2 : t / 2 * 8);
#pragma unroll
        for (int i = 0; i < kRowCount; i++) {
            const int row = (kF32 ? i : t % 2) == 0 ? to[0].row : to[1].row;
            starts_[i] = const_cast<char *>(pinned(row_of(y, max(row, 0)) + size_t{col} * kBytes));
            lengths_[i] = row < 0 ? 0 : static_cast<int>(y.cols - col);
        }
    }

    FFK_DEVICE void store(int col, const Piece &values) const {
        if constexpr (kF32) {
#pragma unroll
            for (int i = 0; i < 4; i++)
                if (col + i / 2 * 8 < lengths_[i % 2])
                    *reinterpret_cast<float2 *>(starts_[i % 2] + (col + i / 2 * 8) * kBytes) = {
                        values.v[2 * i], values.v[2 * i + 1]};
        } else {
            const uint4 packed = pack(values, type_).low;
            uint32_t words[4] = {packed.x, packed.y, packed.z, packed.w};
            transpose_quad(words);
            if (col < lengths_[0])
                *reinterpret_cast<uint4 *>(starts_[0] + col * kBytes) = bit_cast<uint4>(words);
        }
    }

  private:
    static constexpr int kRowCount = kF32 ? 2 : 1, kBytes = kF32 ? 4 : 2;
    char *starts_[kRowCount];
    int lengths_[kRowCount];
    ffk_type type_;
};

// Of the sums from `first` on.
template <ffk_type kType, bool kGated, int kCount>
FFK_DEVICE Piece outputs_of(const float (&sums)[kCount], int first, const Destination (&to)[2]) {
    const auto sum = [&](int i) { // 8-bit operands have had all their scales by now.
        return ffk_block_bytes(kType) == 1 ? sums[i] : __fmul_rn(sums[i], to[i / 2 % 2].factor);
    };
    Piece values;
#pragma unroll
    for (int i = 0; i < kPiece; i++) {
        values.v[i] = sum(first + i);
        if constexpr (kGated)
            values.v[i] *= silu_for<kType>(sum(kCount / 2 + first + i));
    }
    return values;
}

template <ffk_type kType, bool kGated, bool kF32, int kCount>
FFK_DEVICE void write_rows(const Args &args, const Tile &tile, const Destination (&to)[2],
                           const float (&sums)[kCount]) {
    const RowWriter<kF32> writer(args.epilogue.y, to, tile.first_output);
#pragma unroll
    for (int first = 0; first < (kGated ? kCount / 2 : kCount); first += kPiece)
        writer.store(first * 2, outputs_of<kType, kGated>(sums, first, to));
}

template <ffk_type kType, bool kGated, int kCount>
FFK_DEVICE void write_direct(const Args &args, const Tile &tile, const Destination (&to)[2],
                             float (&sums)[kCount]) {
    if constexpr (ffk_block_bytes(kType) == 1) {
        if (args.epilogue.y.type == kType) {
#pragma unroll
            for (int i = 0; i < kCount / 2 && kGated; i++)
                sums[i] *= silu_for<kType>(sums[kCount / 2 + i]);
            write_codes<kType, (kGated ? kCount / 2 : kCount)>(
                args.epilogue, {to[0].row, to[1].row}, tile.first_output, sums);
            return;
        }
    }
    if (args.epilogue.y.type == FFK_TYPE_F32)
        write_rows<kType, kGated, true>(args, tile, to, sums);
    else
        write_rows<kType, kGated, false>(args, tile, to, sums);
}

template <int kCount> FFK_DEVICE void spill_sums(float *spilled, const float (&sums)[kCount]) {
    float *own = spilled + own_token() * ffk_tiled_spill_pitch(2 * kCount) + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < kCount; i += 2)
        *reinterpret_cast<float2 *>(own + i / 2 % 2 * 8 * ffk_tiled_spill_pitch(2 * kCount) +
                                    i / 4 * 8) = {sums[i], sums[i + 1]};
}

// Adds up the blocks of the cluster, in the order of their ranks.
FFK_DEVICE Piece gather_sums(const float *spilled, unsigned split, float factor) {
    const auto *own = reinterpret_cast<const float4 *>(spilled);
    Piece total = {};
    if (split == 1) {
        const float4 halves[2] = {own[0], own[1]};
        total = bit_cast<Piece>(halves);
    }
    for (unsigned rank = 0; rank + 1 < split; rank += 2) {
        const float4 halves[2][2] = {
            {load_from_block(own, rank), load_from_block(own + 1, rank)},
            {load_from_block(own, rank + 1), load_from_block(own + 1, rank + 1)}};
#pragma unroll
        for (int i = 0; i < kPiece; i++)
            total.v[i] += bit_cast<Piece>(halves[0]).v[i] + bit_cast<Piece>(halves[1]).v[i];
    }
    multiply(total, factor);
    return total;
}

// The blocks of a cluster take the tile's pieces in turn.
template <ffk_type kType, int kRows, int kThreads, bool kListed>
FFK_DEVICE void write_spilled(const Args &args, const Tile &tile, const float *spilled,
                              unsigned rank) {
    const ffk_epilogue &epilogue = args.epilogue;
    const unsigned pieces = args.order.tile_outputs / kPiece,
                   shift = __ffs(static_cast<int>(pieces)) - 1;
    const unsigned tokens = tile.entry.rows;
    for (unsigned i = threadIdx.x; (i >> shift) * args.split + rank < tokens; i += kThreads) {
        const unsigned token = (i >> shift) * args.split + rank, col = (i & (pieces - 1)) * kPiece;
        const bool rounds = ffk_block_bytes(kType) == 1 && epilogue.y.type == kType;
        if (tile.first_output + col >= epilogue.y.cols && !rounds)
            continue;
        const float *own = spilled + token * ffk_tiled_spill_pitch(kRows) + col;
        const auto [y_row, factor] = destination_of<kListed>(args, tile, token);
        const Piece up = gather_sums(own, args.split, factor);
        const Piece gate =
            epilogue.gated ? gather_sums(own + kRows / 2, args.split, factor) : Piece{};
        const int64_t y_col = tile.first_output + col;
        Piece y = up;
        if (!args.simple_epilogue)
            y = finish_piece<false>(epilogue, up, gate, tile.entry.expert, y_row, y_col);
        else if (epilogue.gated)
#pragma unroll
            for (int j = 0; j < kPiece; j++)
                y.v[j] *= silu_for<kType>(gate.v[j]);
        if (rounds)
            write_codes<kType>(epilogue, y_row, tile.first_output + col, y);
        else
            store_piece(row_of(epilogue.y, y_row), epilogue.y.type, y_col, epilogue.y.cols, y);
    }
}

} // namespace ffk::tiled
