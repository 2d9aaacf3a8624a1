#include "tests/checkpoint/moe_model.h"

#include "tests/checkpoint/grouped_model.h"
#include "tests/support/routed_reference.h"
#include "tests/support/text.h"

#include <cmath>
#include <utility>

namespace ffk_test::checkpoint {
namespace {

const std::string mlp = "model.layers.0.mlp.";

Tensor add(MoeModel &layer, const Tensor &added) {
    layer.gguf.model.set(added);
    return added;
}

std::string config_of(const std::string &type, const std::string &more) {
    return R"({"model_type": ")" + type + R"(", "num_experts_per_tok": 2, )" + more + "}";
}

void add_separate(MoeModel &layer, Names names, int64_t width) {
    const std::string block = names.prefix;
    for (int e = 0; e < moe_experts; e++) {
        names.prefix = block + text("experts.%d.", e);
        layer.experts.push_back(add_ffn(layer.gguf.model, names, BF16, moe_hidden, width));
    }
    layer.router =
        linear(add(layer, tensor(block + "gate.weight", BF16, {moe_experts, moe_hidden})));
}

// In FP8 with blocks of 128 x 128.
ExpectedFfn add_fp8(MoeModel &layer, const std::string &prefix, int64_t width) {
    const auto matrix = [&](const char *module, int64_t rows, int64_t cols) {
        const std::string name = prefix + module + "_proj.weight";
        const Shape grid{(rows + 127) / 128, (cols + 127) / 128};
        return linear(add(layer, tensor(name, E4M3, {rows, cols})))
            .scaled(add(layer, tensor(name + "_scale_inv", F32, grid)), 128, 128);
    };
    return {matrix("gate", width, moe_hidden), matrix("up", width, moe_hidden),
            matrix("down", moe_hidden, width)};
}

void make_mixtral(MoeModel &layer) {
    layer.config = config_of("mixtral", R"("num_local_experts": 8)");
    add_separate(layer, {"model.layers.0.block_sparse_moe.", "w1", "w3", "w2"}, 40);
}

void make_qwen2(MoeModel &layer) {
    layer.config = config_of("qwen2_moe", R"("num_experts": 8)");
    layer.renormalize = false;
    add_separate(layer, {}, 24);
    layer.shared = add_ffn(layer.gguf.model, {mlp + "shared_expert."}, BF16, moe_hidden, 72);
    layer.shared_gate =
        linear(add(layer, tensor(mlp + "shared_expert_gate.weight", BF16, {1, moe_hidden})));
}

// Stacked, in int8 with a scale for each row.
void make_qwen3(MoeModel &layer) {
    constexpr int64_t width = 48;
    layer.config = config_of("qwen3_moe", R"("num_experts": 8, "norm_topk_prob": true)");
    const auto stack = [&](const std::string &name, int64_t rows, int64_t cols, int e) {
        return linear(add(layer, tensor(name, I8, {moe_experts, rows, cols})), e)
            .scaled(add(layer, tensor(name + "_scale", F32, {moe_experts, rows, 1})), 1, cols, e);
    };
    for (int e = 0; e < moe_experts; e++) {
        const Linear both = stack(mlp + "experts.gate_up_proj", 2 * width, moe_hidden, e);
        layer.experts.push_back({both.take_rows(0, width), both.take_rows(width, width),
                                 stack(mlp + "experts.down_proj", moe_hidden, width, e)});
    }
    layer.router = linear(add(layer, tensor(mlp + "gate.weight", BF16, {moe_experts, moe_hidden})));
}

void make_deepseek(MoeModel &layer) {
    layer.config = config_of("deepseek_v3", R"("n_routed_experts": 8, "n_group": 4, "topk_group": 2,
        "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]})");
    for (int e = 0; e < moe_experts; e++)
        layer.experts.push_back(add_fp8(layer, mlp + text("experts.%d.", e), 200));
    layer.shared = add_fp8(layer, mlp + "shared_experts.", 400);
    layer.router = linear(add(layer, tensor(mlp + "gate.weight", BF16, {moe_experts, moe_hidden})));
    layer.choice_bias =
        add(layer, tensor(mlp + "gate.e_score_correction_bias", F32, {moe_experts})).values;
}

void make_grouped(MoeModel &layer, const GroupedFormat &format) {
    layer.config = format.config(
        R"("model_type": "hunyuan_v1_moe", "num_experts_per_tok": 2, "num_experts": 8)");
    for (int e = 0; e < moe_experts; e++)
        layer.experts.push_back(
            format.add_ffn(layer.gguf.model, mlp + text("experts.%d.", e), moe_hidden, 96));
    layer.shared = format.add_ffn(layer.gguf.model, mlp + "shared_mlp.", moe_hidden, 128);
    layer.router =
        linear(add(layer, tensor(mlp + "gate.wg.weight", BF16, {moe_experts, moe_hidden})));
}

// Returns a tensor of the values, as [experts, rows, cols].
Tensor add_mxfp4(MoeModel &layer, const std::string &module, int64_t rows, int64_t cols) {
    constexpr double magnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
    Tensor codes = tensor(module + "_blocks", I8, {moe_experts, rows, cols / 32, 16});
    Tensor exponents{module + "_scales", "U8", {moe_experts, rows, cols / 32}};
    Tensor decoded{"", "", {moe_experts, rows, cols}};
    codes.dtype = "U8";
    for (int64_t i = 0; i < moe_experts * rows * cols; i++) {
        if (i % 32 == 0)
            exponents.bytes += static_cast<char>(121 + i / 32 % 3);
        const int code = codes.bytes[i / 2] >> (i % 2 * 4) & 15;
        decoded.values.push_back(std::ldexp(code < 8 ? magnitudes[code] : -magnitudes[code - 8],
                                            exponents.bytes.back() - 127));
    }
    layer.gguf.model.set(codes).set(exponents);
    return decoded;
}

void make_gpt_oss(MoeModel &layer, bool mxfp4) {
    const int64_t width = mxfp4 ? 256 : 40;
    layer.config = config_of("gpt_oss", R"("num_local_experts": 8)");
    const auto stack = [&](const std::string &module, int64_t rows, int64_t cols) {
        const std::string name = mlp + "experts." + module;
        const Tensor weight = mxfp4 ? add_mxfp4(layer, name, rows, cols)
                                    : add(layer, tensor(name, BF16, {moe_experts, cols, rows}));
        const Tensor bias = add(layer, tensor(name + "_bias", BF16, {moe_experts, rows}));
        std::vector<Linear> matrices;
        for (int e = 0; e < moe_experts; e++)
            matrices.push_back(
                (mxfp4 ? linear(weight, e) : linear(weight, e).transposed()).with_bias(bias, e));
        return matrices;
    };
    const auto both = stack("gate_up_proj", 2 * width, moe_hidden);
    const auto down = stack("down_proj", moe_hidden, width);
    for (int e = 0; e < moe_experts; e++)
        layer.experts.push_back({both[e].take_rows(0, width, 2), both[e].take_rows(1, width, 2),
                                 down[e], FFK_ACTIVATION_SWIGLU_CLAMPED});
    layer.router =
        linear(add(layer, tensor(mlp + "router.weight", BF16, {moe_experts, moe_hidden})))
            .with_bias(add(layer, tensor(mlp + "router.bias", BF16, {moe_experts})));
}

Tensor q8_0(const std::string &name, const Shape &shape) {
    Tensor result = tensor(name, I8, shape);
    const std::string codes = std::exchange(result.bytes, "");
    result.dtype = "Q8_0";
    for (size_t i = 0; i < codes.size(); i++) {
        const double scale = std::ldexp(1, -8 - static_cast<int>(i / 32 % 3));
        if (i % 32 == 0)
            result.bytes += raw(static_cast<uint16_t>(encode(F16, scale)));
        result.bytes += codes[i];
        result.values[i] *= scale;
    }
    return result;
}

void make_gguf(MoeModel &layer, const std::string &architecture) {
    constexpr int64_t width = 256, shared_width = 96;
    const bool gpt_oss = architecture == "gpt-oss";
    const auto key = [&](const char *name, const std::string &value) {
        layer.gguf.key(architecture + "." + name, value);
    };
    const auto module = [&](const std::string &name, Shape shape) {
        const std::string prefix = "blk.0.ffn_" + name;
        const Tensor weight = add(layer, name == "gate_inp" ? tensor(prefix + ".weight", F32, shape)
                                                            : q8_0(prefix + ".weight", shape));
        shape.pop_back();
        const Tensor bias = gpt_oss ? add(layer, tensor(prefix + ".bias", F32, shape)) : Tensor{};
        std::vector<Linear> matrices;
        for (int e = 0; e < (shape.size() == 2 ? moe_experts : 1); e++)
            matrices.push_back(gpt_oss ? linear(weight, e).with_bias(bias, e) : linear(weight, e));
        return matrices;
    };
    layer.gguf = Gguf(architecture);
    key("expert_count", u32(moe_experts));
    key("expert_used_count", u32(moe_top_k));
    const auto gate = module("gate_exps", {moe_experts, width, moe_hidden});
    const auto up = module("up_exps", {moe_experts, width, moe_hidden});
    const auto down = module("down_exps", {moe_experts, moe_hidden, width});
    for (int e = 0; e < moe_experts; e++)
        layer.experts.push_back({gate[e], up[e], down[e],
                                 gpt_oss ? FFK_ACTIVATION_SWIGLU_CLAMPED : FFK_ACTIVATION_SILU});
    layer.router = module("gate_inp", {moe_experts, moe_hidden})[0];
    if (architecture == "qwen2moe" || architecture == "deepseek2")
        layer.shared = {module("gate_shexp", {shared_width, moe_hidden})[0],
                        module("up_shexp", {shared_width, moe_hidden})[0],
                        module("down_shexp", {moe_hidden, shared_width})[0]};
    if (architecture == "qwen2moe") {
        layer.renormalize = false;
        layer.shared_gate = {
            1, moe_hidden,
            add(layer, tensor("blk.0.ffn_gate_inp_shexp.weight", F32, {moe_hidden})).values};
    }
    if (architecture == "deepseek2") {
        key("expert_gating_func", u32(2));
        key("expert_weights_norm", raw(7U) + raw(true));
        key("expert_weights_scale", f32(2.5));
        key("expert_group_count", u32(4));
        key("expert_group_used_count", u32(2));
        key("expert_shared_count", u32(1));
        layer.choice_bias = add(layer, tensor("blk.0.exp_probs_b.bias", F32, {moe_experts})).values;
    }
}

} // namespace

const std::vector<std::string> moe_families{
    "mixtral",       "qwen2_moe",  "qwen3_moe",         "deepseek_v3",    "gpt_oss",
    "gpt_oss_mxfp4", "gguf llama", "gguf qwen2moe",     "gguf qwen3moe",  "gguf deepseek2",
    "gguf gpt-oss",  "in awq",     "in gptq scattered", "in w4a16 zeros", "in nvfp4"};

MoeModel::MoeModel(const std::string &family) {
    if (family.starts_with("gguf "))
        make_gguf(*this, family.substr(5));
    else if (family.starts_with("in "))
        make_grouped(*this, grouped_format(family.substr(3)));
    else if (family.starts_with("gpt_oss"))
        make_gpt_oss(*this, family != "gpt_oss");
    else
        std::map<std::string, void (*)(MoeModel &)>{{"mixtral", make_mixtral},
                                                    {"qwen2_moe", make_qwen2},
                                                    {"qwen3_moe", make_qwen3},
                                                    {"deepseek_v3", make_deepseek}}
            .at(family)(*this);
}

std::string MoeModel::file(int shift) const {
    return config.empty() ? gguf.file() : gguf.model.file(shift);
}

Vector MoeModel::answer() const {
    Mixture mixture{.top_k = moe_top_k,
                    .router = as_weights(router),
                    .routing = {.renormalize = renormalize},
                    .routing_bias = as_tokens(choice_bias, moe_experts),
                    .shared_gate = as_weights(shared_gate)};
    if (!choice_bias.empty())
        mixture.routing = {FFK_SCORING_SIGMOID, renormalize, 2.5F, 4, 2};
    for (const ExpectedFfn &expert : experts)
        mixture.experts.push_back(as_layer(expert));
    if (shared.up.rows > 0)
        mixture.shared = as_layer(shared);
    const std::vector<float> x = moe_input();
    const MoeProblem problem{.mixture = mixture, .x = as_tokens({x.begin(), x.end()}, moe_hidden)};
    return reference(problem, Pipeline::fused).values;
}

std::vector<float> moe_input() {
    const Vector values = tensor("x", BF16, {moe_tokens, moe_hidden}).values;
    return {values.begin(), values.end()};
}

Vector run_layer(const Device &device, const ffk_checkpoint *from, ffk_load_options options,
                 bool residual) {
    options.struct_size = sizeof options;
    ffk_op *op = nullptr;
    ffk_buffer *buffer = nullptr;
    require(ffk_checkpoint_load_layer(from, device.stream(), 0, &options, &op));
    const std::shared_ptr<ffk_op> op_owner(op, ffk_op_destroy);
    std::vector<float> values = moe_input();
    const size_t count = values.size(), bytes = 2 * count * sizeof(float);
    values.resize(2 * count, NAN);
    require(ffk_buffer_create(device.context(), FFK_MEMORY_DEVICE, bytes, &buffer));
    const std::shared_ptr<ffk_buffer> buffer_owner(buffer, ffk_buffer_destroy);

    float *data = static_cast<float *>(ffk_buffer_data(buffer));
    const ffk_view x{FFK_SIZED(ffk_view), .data = data, .type = F32, .rows = moe_tokens,
                     .cols = moe_hidden};
    ffk_view y = x;
    y.data = data + count;
    const ffk_args args{FFK_SIZED(ffk_args), .x = &x, .y = &y, .residual = residual ? &x : nullptr};
    require(ffk_copy(device.stream(), data, values.data(), bytes));
    require(ffk_run(op, device.stream(), &args));
    require(ffk_copy(device.stream(), values.data(), data, bytes));
    device.synchronize();
    return {values.data() + count, values.data() + 2 * count};
}

testing::AssertionResult tokens_close(const Vector &got, const Vector &wanted) {
    constexpr double limit = 1e-2;
    for (int64_t token = 0; token < moe_tokens; token++) {
        double error = 0, size = 0;
        for (int64_t i = token * moe_hidden; i < (token + 1) * moe_hidden; i++) {
            error = std::hypot(error, got.at(i) - wanted.at(i));
            size = std::hypot(size, wanted[i]);
        }
        if (!(error < limit * size))
            return testing::AssertionFailure()
                   << "token " << token << " is off by " << error / size << ", not " << limit;
    }
    return testing::AssertionSuccess();
}

} // namespace ffk_test::checkpoint
