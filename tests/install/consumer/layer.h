/* A layer in which gate, up and down are all this matrix, and its answer for one token. */
#pragma once

static const float matrix[2][2] = {{1, 0}, {1, 1}};
static const char *const tensor_names[] = {"model.layers.0.mlp.gate_proj.weight",
                                           "model.layers.0.mlp.up_proj.weight",
                                           "model.layers.0.mlp.down_proj.weight"};
static const float token[2] = {1, 2};

/* Gate and up are (1, 3), so the answer is (silu(1), silu(1) + 3 * silu(3)). */
static inline bool is_the_answer(const float y[2]) {
    return y[0] > 0.7310f && y[0] < 0.7311f && y[1] > 9.3042f && y[1] < 9.3043f;
}
