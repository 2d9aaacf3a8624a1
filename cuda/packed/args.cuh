// What both kernels on packed weights are told, and how they are launched.
#pragma once

#include "cuda/epilogue.cuh"
#include "cuda/experts.cuh"
#include "cuda/launch.cuh"

namespace ffk::packed {

// A warp multiplies two strips at once: an upper and a lower. With a gate they are the same rows of
// up and gate, so that a thread has both sums of its outputs. Without, both are up's.
//
// What every launch needs comes first, in few lines of the constant cache.
struct Args {
    const char *weights[2];
    uint64_t band_bytes;
    uint32_t rows, cols, steps;
    bool gated, listed, constant_weights;
    bool plain_activation; // SiLU with a gate, or none without.
    bool has_bias, has_global;
    ffk_input input;
    ffk_epilogue epilogue;
    ffk_work_list work;
    ffk_bank banks[2];

    // The slots of a grouped format. Group t of a row's step has slot (4 * row + t) >> shift.
    struct Slots {
        uint32_t window_bytes, shift, zeros_at;
        bool has_zeros, is_f16;
    } slots;

    // A plane of scales. Its blocks are powers of two, which hold whole steps.
    struct Scales {
        const char *data[2];
        uint32_t row_pitch[2], col_pitch; // In bytes.
        uint32_t row_offset, col_offset, row_shift, col_shift;
        ffk_type type;
        int bytes;
        bool whole_rows;
    } scales;

    struct Global {
        const char *data;
        int power;
    } globals[2];
};

inline Args args_of(const ffk_matmul_step &step) {
    const ffk_projection &projection = step.projection;
    const ffk_epilogue &epilogue = projection.epilogue;
    const int lower_side = epilogue.gated ? FFK_GATE : FFK_UP;
    const ffk_matrix &upper = projection.weights[FFK_UP], &lower = projection.weights[lower_side];
    Args args = {{static_cast<const char *>(upper.data), static_cast<const char *>(lower.data)},
                 static_cast<uint64_t>(upper.row_bytes) * FFK_PACKED_ROWS,
                 static_cast<uint32_t>(upper.rows),
                 static_cast<uint32_t>(upper.cols),
                 static_cast<uint32_t>(ffk_ceil_div(upper.cols, FFK_PACKED_COLS)),
                 epilogue.gated,
                 projection.experts > 0,
                 projection.constant_weights,
                 epilogue.activation ==
                     (epilogue.gated ? FFK_ACTIVATION_SILU : FFK_ACTIVATION_IDENTITY),
                 epilogue.bias[FFK_UP].type != FFK_TYPE_NONE ||
                     epilogue.bias[FFK_GATE].type != FFK_TYPE_NONE,
                 upper.extras.global_power != 0 || lower.extras.global_power != 0,
                 projection.input,
                 epilogue,
                 projection.experts > 0 ? step.work : ffk_work_list{},
                 {projection.banks[FFK_UP], projection.banks[lower_side]}};
    if (const ffk_grid &grid = upper.scales; ffk_holds_scales(&upper)) {
        const ffk_slots slots = ffk_slots_of(&upper);
        args.slots = {static_cast<uint32_t>(ffk_window_bytes(&upper)),
                      shift_of(ffk_max(slots.cols / 32, 1)), static_cast<uint32_t>(slots.zeros_at),
                      upper.extras.has_zeros, grid.type == FFK_TYPE_F16};
    } else if (grid.type != FFK_TYPE_NONE) {
        const int bytes = value_bytes(grid.type);
        args.scales = {
            {static_cast<const char *>(grid.data), static_cast<const char *>(lower.scales.data)},
            {static_cast<uint32_t>(grid.row_stride * bytes),
             static_cast<uint32_t>(lower.scales.row_stride * bytes)},
            static_cast<uint32_t>(grid.col_stride * bytes),
            static_cast<uint32_t>(grid.row_offset),
            static_cast<uint32_t>(grid.col_offset),
            shift_of(grid.block_rows),
            shift_of(grid.block_cols),
            grid.type,
            bytes,
            grid.block_cols == FFK_BLOCK_WHOLE};
    }
    for (int half = 0; half < 2; half++) {
        const ffk_matrix &matrix = half == 0 ? upper : lower;
        args.globals[half] = {static_cast<const char *>(matrix.extras.global_scale),
                              matrix.extras.global_power};
    }
    return args;
}

// From the weights of `args` to an expert's, for the upper or the lower strips.
FFK_DEVICE int64_t weights_offset(const Args &args, int expert, int half) {
    return args.listed ? ffk_expert_offsets(&args.banks[half], expert).weights : 0;
}

// Which weights a launch has, if they may be a chunk that was packed into scratch.
struct Chunk {
    uint64_t staged_bytes; // Of an expert, if they are such a chunk; or 0.
    uint32_t experts;      // From work.first_expert on; 1 if dense.

    FFK_DEVICE bool has(const Args &args, int expert) const {
        return static_cast<unsigned>(expert - args.work.first_expert) < experts;
    }
    FFK_DEVICE int64_t offset(const Args &args, int expert, int half) const {
        return staged_bytes != 0
                   ? static_cast<int64_t>((expert - args.work.first_expert) * staged_bytes)
                   : weights_offset(args, expert, half);
    }
};

inline Chunk chunk_of(const ffk_matmul_step &step) {
    const ffk_projection &projection = step.projection;
    return {static_cast<uint64_t>(
                step.config.chunk > 0 ? ffk_packed_size(&projection.weights[FFK_UP]) : 0),
            static_cast<uint32_t>(std::max(projection.experts, 1))};
}

// The global scale of the upper or the lower strips, if they have one.
FFK_DEVICE const float *global_scale_of(const Args &args, int expert, int half) {
    const int64_t offset =
        args.listed ? ffk_expert_offsets(&args.banks[half], expert).global_scale : 0;
    return reinterpret_cast<const float *>(args.globals[half].data + offset);
}

// They are read when the sums are done, and would then come from memory. For one thread of a block:
// prefetches are not merged, and those of all threads would queue at one slice of L2.
FFK_DEVICE void prefetch_global_scales(const Args &args, int expert) {
#pragma unroll
    for (int half = 0; half < 2 && args.has_global; half++)
        if (args.globals[half].power != 0)
            prefetch_to_l2(global_scale_of(args, expert, half));
}

// What the sums of the upper and the lower strips are multiplied by, beyond `factors`.
FFK_DEVICE float2 with_global_scales(const Args &args, int expert, float2 factors) {
    const auto apply = [&](int half, float factor) {
        const int power = args.globals[half].power;
        const float global = power != 0 ? *global_scale_of(args, expert, half) : 1.0f;
        return factor * (power < 0 ? fast_reciprocal(global) : global);
    };
    return args.has_global ? float2{apply(0, factors.x), apply(1, factors.y)} : factors;
}

// The scales of one row, a step at a time. The lanes of a quad have the same rows, so each reads
// another of them.
class RowScales {
  public:
    FFK_DEVICE RowScales(const Args &args, int expert, bool lower, unsigned row)
        : grid_(args.scales) {
        const int64_t offset =
            args.listed ? ffk_expert_offsets(&args.banks[lower], expert).scales : 0;
        const uint32_t block = (min(row, args.rows - 1) + grid_.row_offset) >> grid_.row_shift;
        row_ = pinned(grid_.data[lower] + offset + uint64_t{block} * grid_.row_pitch[lower]);
    }

    FFK_DEVICE const char *address(unsigned step) const {
        const uint32_t block = (step * FFK_PACKED_COLS + grid_.col_offset) >> grid_.col_shift;
        return row_ + uint64_t{block} * grid_.col_pitch;
    }
    FFK_DEVICE uint32_t fetch(unsigned step) const { return load_bits(address(step), grid_.bytes); }
    FFK_DEVICE float value(uint32_t fetched) const { return float_of_bits(fetched, grid_.type); }

  private:
    const Args::Scales &grid_;
    const char *row_;
};

} // namespace ffk::packed
