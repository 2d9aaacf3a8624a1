// Finds the runs of nodes in a graph that one call of ffk can replace:
//
//     [norm]  product  [product  GLU  [product]]  [the experts' weighted sum]  [residual]
//
// Each product may have a bias. No address and no number of tokens plays a part, so a graph has the
// same steps before it is allocated as after, and for every batch.
#ifndef FFK_LLAMA_MATCH_H
#define FFK_LLAMA_MATCH_H

#include "tensors.h"

#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace ffk_llama {

struct Projection {
    ggml_tensor *weights, *bias;
};

// What a step lacks is null.
struct Step {
    int first, last; // It replaces these nodes, and all between them.
    ggml_tensor *x, *y, *residual, *ids, *expert_weights;
    ggml_tensor *norm;
    float epsilon;
    Projection gate, up, down;
    ffk_activation activation;
    float alpha, limit;
};

struct Matcher {
    // test-backend-ops does not mark its buffers as weights.
    bool every_leaf_is_constant = false;

    bool is_constant(const ggml_tensor *tensor) const;

    // Whether ffk can compute the node, once src[0] is packed in place.
    bool is_product(const ggml_tensor *node) const;

    // In order. Every product whose weights are `usable` is in a step.
    std::vector<Step> find_steps(const ggml_cgraph *graph, bool fuse,
                                 const std::function<bool(const ggml_tensor *)> &usable) const;

    // The norm that makes the x of these steps, as a step without products, if it comes right
    // before them and they are all that reads it.
    std::optional<Step> norm_before(const ggml_cgraph *graph, std::span<const Step> readers) const;
};

} // namespace ffk_llama

#endif
