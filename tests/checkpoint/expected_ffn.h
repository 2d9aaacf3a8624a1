// What an FFN in a test's file means, and whether the library reads the same.
#pragma once

#include "tests/checkpoint/files.h"
#include "tests/support/layer.h"

namespace ffk_test::checkpoint {

using Vector = std::vector<double>;

// [outputs, inputs], with scales applied.
struct Linear {
    int64_t rows = 0, cols = 0;
    std::vector<double> values, bias;

    Linear take_rows(int64_t first, int64_t count, int64_t step = 1) const;
    Linear transposed() const;
    Linear with_bias(const Tensor &from, int64_t expert = 0) const;
    Linear scaled(const Tensor &grid, int64_t block_rows, int64_t block_cols,
                  int64_t expert = 0) const;
};

Linear linear(const Tensor &weight, int64_t expert = 0);

struct ExpectedFfn {
    Linear gate, up, down; // An empty gate is none.
    ffk_activation activation = FFK_ACTIVATION_SILU;
};

// In the terms of the reference in tests/support. Values are rounded to f32.
Weights as_weights(const Linear &linear);
Layer as_layer(const ExpectedFfn &ffn);
Matrix as_tokens(const Vector &values, int64_t width);

Vector evaluate(const ExpectedFfn &ffn, const Vector &x);

// An FFN under a prefix, by default with Llama's names.
struct Names {
    std::string prefix = "model.layers.0.mlp.";
    std::string gate = "gate_proj", up = "up_proj", down = "down_proj";
};

ExpectedFfn add_ffn(Model &model, const Names &names = {}, ffk_type type = BF16, int64_t hidden = 8,
                    int64_t intermediate = 12);

using LayerDescriptor = std::shared_ptr<const ffk_layer_desc>;
using Descriptor = std::shared_ptr<const ffk_ffn_desc>;

// These fill in the options' struct_size.
LayerDescriptor layer_descriptor(const ffk_checkpoint *from, int64_t layer = 0,
                                 ffk_load_options options = {});
Descriptor descriptor(const ffk_checkpoint *from, int64_t layer = 0, ffk_load_options options = {});
ffk_status try_layer(const ffk_checkpoint *from, int64_t layer = 0, ffk_load_options options = {});

// Every value of the descriptor must be exact. Then the layer is loaded and run on the CPU.
void expect_ffn(const ffk_checkpoint *from, const ExpectedFfn &expected, int64_t layer = 0,
                ffk_load_options options = {});

} // namespace ffk_test::checkpoint
