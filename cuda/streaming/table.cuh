// The arguments of the streaming kernel, and its instantiations. These are spread over several
// files so that they compile in parallel; core/kernels.h says which exist.
#pragma once

#include "core/step.h"

namespace ffk::streaming {

// A block lives for a few microseconds, so its first and last instructions count, and so does each
// line of the constant cache that it touches. What every launch needs therefore comes first, worked
// out by the host and in 32 bits where the planner has made sure that is enough.
struct Args {
    // For a lane's rows g and g + 8: up and gate, or twice the same matrix.
    const char *weights[2];
    uint32_t weight_pitch[2];
    char *y;
    int64_t y_pitch;
    const char *x;
    uint32_t x_pitch;
    uint32_t rows, cols, tokens;
    uint32_t tile_outputs; // 8 with a gate, and otherwise 16.
    uint32_t whole_cols;   // Those that steps without checks may take.
    uint32_t ahead, cluster_shift;
    ffk_type y_type;
    bool gated, constant_weights;
    bool simple_epilogue, has_residual; // Simple but for the residual.

    struct Scales {
        const char *data[2];
        uint32_t row_pitch, col_pitch; // In bytes.
        uint32_t row_offset, col_offset;
        uint32_t row_shift, col_shift;
        ffk_type type;
        int bytes;
    } scales;

    ffk_work_list work; // These two for experts alone.
    ffk_bank banks[2];

    ffk_input input;
    ffk_epilogue epilogue;
};

struct Instance {
    void (*function)(Args); // Null if there is none.
    int warp_bytes;         // Of shared memory.
};

Instance float_instance(const ffk_streaming_variant &wanted);
Instance byte_instance(const ffk_streaming_variant &wanted);
Instance block_instance(const ffk_streaming_variant &wanted);

} // namespace ffk::streaming
