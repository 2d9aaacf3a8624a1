// One routed layer of each family, as its files hold it, and what it means.
#pragma once

#include "tests/checkpoint/expected_ffn.h"
#include "tests/checkpoint/gguf_file.h"

namespace ffk_test::checkpoint {

inline constexpr int64_t moe_hidden = 64, moe_experts = 8, moe_top_k = 2, moe_tokens = 5;

struct MoeModel {
    // One of moe_families, or "in " and any grouped format.
    explicit MoeModel(const std::string &family);

    std::string file(int shift = 0) const; // GGUF is never shifted.
    Opened open(int shift = 0) const { return {file(shift), config}; }

    // The layer's answer to moe_input(), as [tokens, hidden].
    Vector answer() const;

    Gguf gguf; // Its `model` holds the tensors, also of safetensors.
    std::string config;

    std::vector<ExpectedFfn> experts;
    ExpectedFfn shared;
    Linear router, shared_gate;
    Vector choice_bias; // Implies DeepSeek-V3's sigmoid, 2 of 4 groups and scale of 2.5.
    bool renormalize = true;
};

extern const std::vector<std::string> moe_families;

// f32 values that bf16 holds too, so that every device routes them alike.
std::vector<float> moe_input();

// Loads layer 0 and runs it on moe_input(), with that as the residual if asked. The result is f32.
Vector run_layer(const Device &device, const ffk_checkpoint *from, ffk_load_options options = {},
                 bool residual = false);

// Whether each token's relative L2 error is within the library's bound for 16-bit operands.
testing::AssertionResult tokens_close(const Vector &got, const Vector &wanted);

} // namespace ffk_test::checkpoint
