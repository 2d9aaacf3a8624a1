// Routing and mixtures of experts in float64.
#pragma once

#include "tests/support/mixture.h"
#include "tests/support/stages.h"

namespace ffk_test {

// One token's experts, best first.
struct Choice {
    std::vector<int64_t> ids;
    Token weights{0};
    // Whether no right answer could choose other experts, or put them in another order.
    bool is_certain = true, order_is_certain = true;
};

// The logits must not be NaN, nor +infinity under a softmax.
Choice route(const Token &logits, const Routing &routing, const Matrix &bias, int64_t top_k);

// What the mixture's router chooses for each row of x.
std::vector<Choice> route(const Mixture &mixture, const Matrix &x);

// It throws if the router's choice is in doubt.
Expected reference(const MoeProblem &problem, Pipeline pipeline);

} // namespace ffk_test
