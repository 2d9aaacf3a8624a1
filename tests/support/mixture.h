// An operation with experts and the inputs of one call, as values on the host.
#pragma once

#include "tests/support/layer.h"

#include <optional>

namespace ffk_test {

// Ids, counts or a map. A Matrix cannot give back every value of an i64.
struct Indices {
    ffk_type type = NONE; // NONE: there are none.
    int64_t rows = 0, cols = 0;
    std::vector<int64_t> values;

    explicit operator bool() const { return type != NONE; }
    int64_t &at(int64_t row, int64_t col) { return values[row * cols + col]; }
    int64_t at(int64_t row, int64_t col) const { return values[row * cols + col]; }
};

Matrix as_matrix(const Indices &indices);
Indices as_indices(const Matrix &matrix);

// As ffk_routing, where zero is the default, without the bias.
struct Routing {
    ffk_scoring scoring = FFK_SCORING_SOFTMAX;
    bool renormalize = false;
    float scale = 0;
    int32_t groups = 0, top_groups = 0;
};

struct Mixture {
    // Linears or ffns. All have the norm, the rounding and the options of the first.
    std::vector<Layer> experts;
    int32_t top_k = 1, first_expert = 0;

    Weights router;
    Routing routing;
    Matrix routing_bias;

    std::optional<Layer> shared;
    bool shared_has_options = false; // If not, it holds a copy of the experts'.
    Weights shared_gate;

    int64_t outputs() const { return experts[0].outputs(); }
};

// Those that are given make the form of the call, as in ffk_args.
struct Assignment {
    Indices ids, map, counts;
    Matrix weights;

    bool is_summed() const { return weights || (!ids && !counts); }
};

struct MoeProblem {
    Mixture mixture;
    Assignment given;
    Matrix x, residual;
    ffk_type y_type = BF16;

    int64_t tokens() const { return given.ids ? given.ids.rows : x.rows; }
    int64_t y_rows() const { return tokens() * (given.ids && !given.weights ? given.ids.cols : 1); }
};

// The same layer on `count` of the tokens, from `first`. Not for counts, or an x with scales.
MoeProblem tokens_of(const MoeProblem &whole, int64_t first, int64_t count);

} // namespace ffk_test
