// A linear or an ffn and its inputs, as values on the host.
#pragma once

#include "tests/support/matrix.h"

namespace ffk_test {

struct Weights {
    Matrix matrix, bias;
};

// As ffk_quantization. A type of NONE asks for none.
struct Quantization {
    ffk_type type = NONE;
    float static_scale = 0;
    int64_t group_size = 0;
    Matrix smoothing;
};

inline constexpr std::array activations{
    FFK_ACTIVATION_DEFAULT,      FFK_ACTIVATION_IDENTITY,       FFK_ACTIVATION_SILU,
    FFK_ACTIVATION_GELU_TANH,    FFK_ACTIVATION_GELU_ERF,       FFK_ACTIVATION_RELU,
    FFK_ACTIVATION_RELU_SQUARED, FFK_ACTIVATION_SWIGLU_CLAMPED, FFK_ACTIVATION_SILU_CLAMPED};

// These need a gate.
constexpr bool is_clamped(ffk_activation activation) {
    return activation == FFK_ACTIVATION_SWIGLU_CLAMPED || activation == FFK_ACTIVATION_SILU_CLAMPED;
}

// As in ffk_op_options and ffk_rms_norm, where zero is the default.
struct Options {
    ffk_activation activation = FFK_ACTIVATION_DEFAULT;
    float alpha = 0, limit = 0;
    float norm_epsilon = 0, norm_offset = 0;
    ffk_type copy_type = NONE;
    bool batch_invariant = false;
};

// Without down it is a linear.
struct Layer {
    Weights gate, up, down;
    Matrix norm;
    Quantization quantize_input, quantize_intermediate;
    Options options;

    int64_t outputs() const { return (down.matrix ? down : up).matrix.rows; }
};

struct Problem {
    Layer layer;
    Matrix x, residual;
    ffk_type y_type = BF16;
};

inline Problem tokens_of(const Problem &whole, int64_t first, int64_t count) {
    return {whole.layer, whole.x.slice(first, count), {}, whole.y_type};
}

} // namespace ffk_test
