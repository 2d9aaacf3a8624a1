// The FFNs of GGUF models.
#include "tests/checkpoint/expected_ffn.h"
#include "tests/checkpoint/gguf_file.h"

namespace ffk_test::checkpoint {
namespace {

const Names gguf_names{"blk.0.ffn_", "gate", "up", "down"};

std::string bytes_at(const void *data, size_t count) {
    return {static_cast<const char *>(data), count};
}

TEST(GgufLayer, QuickTakesItsActivationAndNormFromTheArchitecture) {
    const std::map<std::string, ffk_activation> architectures{{"qwen3", FFK_ACTIVATION_SILU},
                                                              {"gemma3", FFK_ACTIVATION_GELU_TANH}};
    for (const auto &[name, activation] : architectures) {
        Gguf gguf(name);
        gguf.key(name + ".attention.layer_norm_rms_epsilon", f32(0.25));
        gguf.model.set(tensor("blk.0.ffn_norm.weight", F32, {8}));
        ExpectedFfn expected = add_ffn(gguf.model, gguf_names);
        expected.activation = activation;
        const Opened opened(gguf.file(), "");
        expect_ffn(opened, expected);
        const Descriptor desc = descriptor(opened, 0, {.norm = true});
        EXPECT_EQ(desc->options->norm->epsilon, 0.25);
        EXPECT_EQ(desc->options->norm->weight_offset, 0) << "GGUF's Gemma norms include the 1";
    }
}

TEST(GgufLayer, NeverGuessesAnActivationOrAMissingGate) {
    const Names ungated{"blk.0.ffn_", "", "up", "down"};
    for (const std::string name : {"gptj", ""}) {
        Gguf gguf(name);
        ExpectedFfn expected = add_ffn(gguf.model, ungated);
        const Opened opened(gguf.file(), "");
        EXPECT_EQ(opened.describe().activation, FFK_ACTIVATION_DEFAULT);
        EXPECT_TRUE(refused(try_layer(opened), FFK_ERROR_UNSUPPORTED, {name, "architecture"}));
        expected.activation = FFK_ACTIVATION_RELU;
        expect_ffn(opened, expected, 0, {.activation = FFK_ACTIVATION_RELU});
    }
    Gguf llama;
    add_ffn(llama.model, ungated);
    EXPECT_TRUE(refused(try_layer(Opened(llama.file(), "")), FFK_ERROR_NOT_FOUND,
                        {"blk.0.ffn_gate.weight"}));
}

TEST(GgufLayer, ChecksWidthsAgainstTheKeys) {
    Gguf gguf;
    add_ffn(gguf.model, gguf_names);
    gguf.key("llama.feed_forward_length", u32(13));
    EXPECT_TRUE(refused(try_layer(Opened(gguf.file(), "")), FFK_ERROR_CORRUPT,
                        {"feed_forward_length is 13", "12"}));
    gguf.keys.back().second = array_of(4, 1, raw(12U));
    EXPECT_EQ(try_layer(Opened(gguf.file(), "")), FFK_OK);
}

TEST(GgufLayer, SplitsPhi3sUp) {
    Gguf gguf("phi3");
    ExpectedFfn expected = add_ffn(gguf.model, {"blk.0.ffn_", "", "up", "down"});
    const Linear both =
        linear(gguf.model.set(tensor("blk.0.ffn_up.weight", F16, {24, 8})).tensors.back());
    expected.gate = both.take_rows(0, 12);
    expected.up = both.take_rows(12, 12);
    expect_ffn(Opened(gguf.file(), ""), expected);
}

TEST(GgufLayer, FindsOneExpertWithItsBiases) {
    Gguf gguf("gpt-oss");
    const auto add = [&](const std::string &module, int64_t rows, int64_t cols) {
        const Tensor weight = tensor("blk.1.ffn_" + module + "_exps.weight", F16, {3, rows, cols});
        const Tensor bias = tensor("blk.1.ffn_" + module + "_exps.bias", F32, {3, rows});
        gguf.model.set(weight).set(bias);
        return linear(weight, 2).with_bias(bias, 2);
    };
    const ExpectedFfn expected{add("gate", 12, 8), add("up", 12, 8), add("down", 8, 12),
                               FFK_ACTIVATION_SWIGLU_CLAMPED};
    const Opened opened(gguf.file(), "");
    EXPECT_EQ(opened.describe(1).experts, 3);
    expect_ffn(opened, expected, 1,
               {.part = FFK_PART_ONE_EXPERT, .expert = 2, .storage = FFK_STORAGE_BORROW});
    EXPECT_TRUE(refused(try_layer(opened, 1, {.part = FFK_PART_ONE_EXPERT, .expert = 3}),
                        FFK_ERROR_NOT_FOUND, {"no expert 3"}));
}

TEST(GgufLayer, QuickCutsFusedExpertsOfEveryBlockTypeAtAnyAddress) {
    for (const std::string dtype : {"Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K",
                                    "MXFP4", "Q2_K", "Q3_K", "IQ4_NL", "IQ4_XS", "NVFP4"})
        for (const size_t shift : {0, 1}) {
            Gguf gguf("qwen3moe");
            const Tensor both = blocks("blk.0.ffn_gate_up_exps.weight", dtype, {2, 512, 256});
            const Tensor down = blocks("blk.0.ffn_down_exps.weight", dtype, {2, 256, 256});
            gguf.model.set(both).set(down);
            const std::string file = std::string(shift, ' ') + gguf.file();
            ffk_checkpoint *opened = nullptr;
            require(ffk_checkpoint_open_memory(file.data() + shift, file.size() - shift, nullptr,
                                               &opened));
            const std::unique_ptr<ffk_checkpoint, void (*)(ffk_checkpoint *)> closer(
                opened, ffk_checkpoint_close);

            const Descriptor desc = descriptor(
                opened, 0,
                {.part = FFK_PART_ONE_EXPERT, .expert = 1, .quantize_activations = true});
            const ffk_type_info *type = ffk_type_describe(desc->up->type);
            const size_t size = down.bytes.size() / 2;
            EXPECT_STRCASEEQ(type->name, dtype.c_str());
            EXPECT_EQ(reinterpret_cast<uintptr_t>(desc->up->data) % type->alignment, 0U);
            EXPECT_EQ(bytes_at(desc->gate->data, size), both.bytes.substr(2 * size, size));
            EXPECT_EQ(bytes_at(desc->up->data, size), both.bytes.substr(3 * size));
            EXPECT_EQ(bytes_at(desc->down->data, size), down.bytes.substr(size));
            EXPECT_EQ(desc->options->quantize_input->group_size, 32);
        }
}

TEST(GgufLayer, RefusesATypeOnlyWhenItsTensorIsNeeded) {
    for (const std::string dtype : {"IQ2_XS", "Q2_0", "I8", "type 999"}) {
        Gguf gguf;
        const ExpectedFfn expected = add_ffn(gguf.model, gguf_names);
        add_ffn(gguf.model, {"blk.1.ffn_", "gate", "up", "down"});
        gguf.model.set(blocks("blk.1.ffn_down.weight", dtype, {8, 256}));
        gguf.model.set(blocks("blk.0.attn_q.weight", "Q6_K", {2, 256}));
        const Opened opened(gguf.file(), "");
        expect_ffn(opened, expected);
        EXPECT_TRUE(refused(try_layer(opened, 1), FFK_ERROR_UNSUPPORTED,
                            {"blk.1.ffn_down.weight", "is " + dtype}));
        ffk_weights weights{FFK_SIZED(ffk_weights)};
        require(ffk_checkpoint_get_weights(opened, "blk.0.attn_q.weight", &weights, nullptr));
        EXPECT_EQ(std::tuple(weights.type, weights.rows, weights.cols),
                  std::tuple(FFK_TYPE_Q6_K, 2, 256));
    }
}

} // namespace
} // namespace ffk_test::checkpoint
