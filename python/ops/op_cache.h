// ffk's operations, kept from one call to the next.
#pragma once

#include "matrices.h"

namespace ffk_torch {

// All that an operation is made from. An operation borrows its weights and keeps nothing derived
// from them, so equal bytes mean an equal operation even after a tensor's memory was reused.
struct Layer {
    Layer();

    ffk_context *context;
    Matrix gate, up, down;
    ffk_activation activation;
    float alpha, limit;
    int32_t top_k;
};

// Runs the layer with a workspace from PyTorch. `constant` is the promise that, in a CUDA graph,
// the kernel before this call does not write the weights.
void run_layer(const Device &device, const Layer &layer, bool constant, ffk_args args);

} // namespace ffk_torch
