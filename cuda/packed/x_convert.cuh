// The converting loader of the packed streaming kernel: x of any float type, with a norm or rounded
// to int8, becomes bf16 on its way to shared memory. Every block does that again, and the kernel
// has few instructions to spare, so a lane takes only four values and nothing is summed across
// lanes until the end. The norm's root is left for the epilogue.
#pragma once

#include "cuda/input.cuh"
#include "cuda/packed/x_stage.cuh"

namespace ffk::packed {

class ConvertingStage : public XStage<1> {
  public:
    static constexpr int kBytes = ffk_packed_streaming_warp_bytes(kTokens, true);

    FFK_DEVICE ConvertingStage(const Args &args, const ffk_tile &entry, char *memory)
        : XStage(args, entry, memory) {
        if (is_normed(args))
            for (int i = 0; i < 2; i++)
                reinterpret_cast<float4 *>(squares(memory))[i * kWarpSize + lane_index()] = {};
    }

    FFK_DEVICE void fetch(unsigned step) const {
        const ffk_input &input = args_.input;
        // Past the end of the row a lane reads its start, and stores zeros.
        const unsigned own = step * FFK_PACKED_COLS + lane_index() * 4;
        const bool inside = own < args_.cols;
        const unsigned col = inside ? own : 0;
        uint4 raw = load(x_of(0), input.x.type, col);
        float4 weights = {};
        if (is_normed(args_))
            weights = each(widen(load(input.norm.data, input.norm.type, col), input.norm.type),
                           [&](float weight) { return weight + input.norm_offset; });
        __syncwarp(); // Other lanes may still be reading the last step.
#pragma unroll 1
        for (int token = 0; token < tokens_; token++) {
            float4 v = widen(raw, input.x.type);
            if (token + 1 < tokens_)
                raw = load(x_of(token + 1), input.x.type, col);
            if (is_normed(args_)) {
                float &sum = squares(memory_)[token * kWarpSize + lane_index()];
                if (inside)
                    sum = fmaf(v.x, v.x, fmaf(v.y, v.y, fmaf(v.z, v.z, fmaf(v.w, v.w, sum))));
                v = {v.x * weights.x, v.y * weights.y, v.z * weights.z, v.w * weights.w};
            } else if (input.quant_type != FFK_TYPE_NONE) {
                v = rounded_to_int8(v);
            }
            const auto pair = [&](float low, float high) {
                return inside ? bit_cast<uint32_t>(__floats2bfloat162_rn(low, high)) : 0;
            };
            reinterpret_cast<uint2 *>(memory_ + token * FFK_PACKED_X_PITCH)[lane_index()] = {
                pair(v.x, v.y), pair(v.z, v.w)};
        }
    }

    // After the last step: leaves each token's sum of squares at the start of its row of them.
    FFK_DEVICE void settle() const {
        if (!is_normed(args_))
            return;
        float *const row = squares(memory_) + quad_index() * kWarpSize;
        const float4 *parts = reinterpret_cast<float4 *>(row) + 2 * index_in_quad();
        const float4 both = plus(parts[0], parts[1]);
        const float sum = lanes_sum((both.x + both.y) + (both.z + both.w), 4);
        __syncwarp();
        if (index_in_quad() == 0)
            *row = sum;
    }

    // What the sums of a lane's two tokens are multiplied by, once every warp has settled.
    static FFK_DEVICE float2 factors(const Args &args, char *memory) {
        if (!is_normed(args))
            return {1.0f, 1.0f};
        float2 sums = {};
#pragma unroll
        for (int i = 0; i < FFK_STREAMING_MAX_WARPS; i += 8) { // The quads share out the warps.
            if (const int warp = i + quad_index(); warp < warp_count()) {
                const float *theirs =
                    squares(memory + warp * kBytes) + 2 * index_in_quad() * kWarpSize;
                sums = {sums.x + theirs[0], sums.y + theirs[kWarpSize]};
            }
        }
#pragma unroll
        for (int distance = 4; distance < kWarpSize; distance *= 2)
            sums = {sums.x + __shfl_xor_sync(kAllLanes, sums.x, distance),
                    sums.y + __shfl_xor_sync(kAllLanes, sums.y, distance)};
        return {rms_factor(args.input, sums.x), rms_factor(args.input, sums.y)};
    }

    // The norm's weight is as cold as the matrices. A few blocks fetch it for all.
    static FFK_DEVICE void prefetch(const Args &args) {
        const ffk_vector &norm = args.input.norm;
        if (is_normed(args) && blockIdx.y % 16 == 0)
            for (unsigned col = threadIdx.x * 32; col < args.cols; col += blockDim.x * 32)
                prefetch_to_l2(static_cast<const char *>(norm.data) +
                               size_t{col} * value_bytes(norm.type));
    }

  private:
    static FFK_DEVICE bool is_normed(const Args &args) {
        return args.input.norm.type != FFK_TYPE_NONE;
    }

    // A row of 32 partial sums for each token.
    static FFK_DEVICE float *squares(char *memory) {
        return reinterpret_cast<float *>(memory + XStage::kBytes);
    }

    template <class Map> static FFK_DEVICE float4 each(float4 v, Map map) {
        return {map(v.x), map(v.y), map(v.z), map(v.w)};
    }

    static FFK_DEVICE uint4 load(const void *row, ffk_type type, unsigned col) {
        if (type == FFK_TYPE_F32)
            return static_cast<const uint4 *>(row)[col / 4];
        const uint2 words = static_cast<const uint2 *>(row)[col / 4];
        return {words.x, words.y, 0, 0};
    }

    static FFK_DEVICE float4 widen(uint4 raw, ffk_type type) {
        const Piece piece = unpack_floats({raw, {}}, type);
        return {piece.v[0], piece.v[1], piece.v[2], piece.v[3]};
    }

    static FFK_DEVICE float4 rounded_to_int8(float4 v) {
        const float own =
            max_or_nan(max_or_nan(fabsf(v.x), fabsf(v.y)), max_or_nan(fabsf(v.z), fabsf(v.w)));
        const float scale = dynamic_scale(FFK_TYPE_I8, lanes_max(own, FFK_CONVERTING_GROUP / 4));
        const float inverse = __frcp_rn(scale);
        return each(v, [&](float value) {
            return __fsub_rn(__fadd_rn(__fmul_rn(value, inverse), kRounder), kRounder) * scale;
        });
    }
};

} // namespace ffk::packed
