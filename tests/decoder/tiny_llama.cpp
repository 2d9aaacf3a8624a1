#include "tests/decoder/tiny_llama.h"

#include "tests/checkpoint/expected_ffn.h"
#include "tests/support/random.h"
#include "tests/support/stages.h"
#include "tests/support/text.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numeric>

namespace ffk_test::decoder {
namespace {

std::string prefix_of(int64_t layer) {
    return text("model.layers.%ld.", layer);
}

Rows sum_of(Rows a, const Rows &b) {
    for (size_t i = 0; i < a.size(); i++)
        std::transform(a[i].begin(), a[i].end(), b[i].begin(), a[i].begin(), std::plus());
    return a;
}

double dot(const double *a, const double *b, int64_t count) {
    return std::inner_product(a, a + count, b, 0.0);
}

} // namespace

void TinyLlama::add(const std::string &name, const checkpoint::Shape &shape, double mean,
                    double deviation) {
    const ffk_type type = type_of(shape);
    Matrix matrix = Random(weights.tensors.size())
                        .scaled(type, shape.size() == 1 ? 1 : shape[0], shape.back(), deviation);
    checkpoint::Tensor added{name, name_of(type), shape};
    for (char &letter : added.dtype)
        letter = char(std::toupper(letter));
    for (int64_t row = 0; row < matrix.rows; row++) {
        for (int64_t col = 0; col < matrix.cols; col++) {
            if (mean != 0)
                matrix.set(row, col, mean + matrix.at(row, col));
            added.values.push_back(matrix.at(row, col));
        }
    }
    added.bytes.assign(matrix.bytes.begin(), matrix.bytes.end());
    weights.set(added);
}

ffk_type TinyLlama::type_of(const checkpoint::Shape &shape) const {
    return shape.size() == 2 || recipe.type == BF16 ? recipe.type : F32;
}

void TinyLlama::add_projection(const std::string &name, int64_t outputs, int64_t inputs,
                               bool bias) {
    add(name + ".weight", {outputs, inputs}, 0, 1 / std::sqrt(inputs));
    if (bias)
        add(name + ".bias", {outputs}, 0, 0.5);
}

TinyLlama::TinyLlama(const Recipe &chosen) : recipe(chosen) {
    const int64_t queries = recipe.heads * recipe.head_size;
    const int64_t keys = recipe.kv_heads * recipe.head_size;
    const bool biased = recipe.family == "qwen2";
    add("model.embed_tokens.weight", {vocabulary, hidden}, 0, 1);
    for (int64_t layer = 0; layer < layers; layer++) {
        const std::string prefix = prefix_of(layer);
        add(prefix + "input_layernorm.weight", {hidden}, 1, 0.25);
        add_projection(prefix + "self_attn.q_proj", queries, hidden, biased);
        add_projection(prefix + "self_attn.k_proj", keys, hidden, biased);
        add_projection(prefix + "self_attn.v_proj", keys, hidden, biased);
        add_projection(prefix + "self_attn.o_proj", hidden, queries, false);
        add(prefix + "post_attention_layernorm.weight", {hidden}, 1, 0.25);
        add_projection(prefix + "mlp.gate_proj", intermediate, hidden, false);
        add_projection(prefix + "mlp.up_proj", intermediate, hidden, false);
        add_projection(prefix + "mlp.down_proj", hidden, intermediate, false);
    }
    add("model.norm.weight", {hidden}, 1, 0.25);
    if (!recipe.tied)
        add_projection("lm_head", vocabulary, hidden, false);
}

std::string TinyLlama::config(const std::string &more) const {
    return text(R"({"model_type": "%s", "num_hidden_layers": %ld, "hidden_size": %ld, )",
                recipe.family.c_str(), layers, hidden) +
           text(R"("num_attention_heads": %ld, "num_key_value_heads": %ld, "head_dim": %ld, )",
                recipe.heads, recipe.kv_heads, recipe.head_size) +
           text(R"("rms_norm_eps": %g, "tie_word_embeddings": %s, )", epsilon,
                recipe.tied ? "true" : "false") +
           (contains(more, "rope_theta") ? "" : text(R"("rope_theta": %g, )", theta)) + more +
           (more.empty() ? "" : ", ") + R"("hidden_act": "silu"})";
}

Weights TinyLlama::weights_of(const std::string &name) const {
    checkpoint::Linear linear = checkpoint::linear(weights[name + ".weight"]);
    for (const checkpoint::Tensor &tensor : weights.tensors)
        if (tensor.name == name + ".bias")
            linear.bias = tensor.values;
    return checkpoint::as_weights(linear);
}

Rows TinyLlama::through(Layer layer, const std::string &norm, const Rows &x) const {
    if (!norm.empty())
        layer.norm = checkpoint::as_tokens(weights[norm + ".weight"].values, hidden);
    layer.options.norm_epsilon = epsilon;
    Batch batch;
    for (const Row &row : x)
        batch.emplace_back(std::ssize(row)).values = row;
    Rows y;
    for (const Token &token : through_layer(batch, false, layer, Pipeline::fused))
        y.push_back(token.values);
    return y;
}

// A head's first half holds real parts, and its second half imaginary ones.
Rows TinyLlama::rotated(Rows x) const {
    const int64_t size = recipe.head_size;
    for (int64_t position = 0; position < std::ssize(x); position++) {
        Row &row = x[position];
        for (int64_t i = 0; i < std::ssize(row); i++) {
            if (i % size >= size / 2)
                continue;
            const double angle = position / std::pow(theta, 2.0 * double(i % size) / size);
            const auto turned = std::complex(row[i], row[i + size / 2]) * std::polar(1.0, angle);
            row[i] = turned.real();
            row[i + size / 2] = turned.imag();
        }
    }
    return x;
}

Rows TinyLlama::attend(const Rows &q, const Rows &k, const Rows &v) const {
    const int64_t size = recipe.head_size;
    Rows y(q.size(), Row(q[0].size()));
    for (size_t token = 0; token < q.size(); token++) {
        for (int64_t head = 0; head < recipe.heads; head++) {
            const int64_t shared = head * recipe.kv_heads / recipe.heads * size;
            Row shares;
            for (size_t seen = 0; seen <= token; seen++)
                shares.push_back(std::exp(dot(&q[token][head * size], &k[seen][shared], size) /
                                          std::sqrt(size)));
            const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
            for (size_t seen = 0; seen <= token; seen++)
                for (int64_t i = 0; i < size; i++)
                    y[token][head * size + i] += shares[seen] / total * v[seen][shared + i];
        }
    }
    return y;
}

Rows TinyLlama::logits(const Tokens &tokens) const {
    const Row &table = weights["model.embed_tokens.weight"].values;
    Rows x;
    for (const int token : tokens)
        x.emplace_back(table.begin() + token * hidden, table.begin() + (token + 1) * hidden);
    for (int64_t layer = 0; layer < layers; layer++) {
        const std::string prefix = prefix_of(layer);
        const auto project = [&](const char *name) {
            return through({.up = weights_of(prefix + name)}, prefix + "input_layernorm", x);
        };
        const Rows attended =
            attend(rotated(project("self_attn.q_proj")), rotated(project("self_attn.k_proj")),
                   project("self_attn.v_proj"));
        x = sum_of(x, through({.up = weights_of(prefix + "self_attn.o_proj")}, "", attended));
        const Layer ffn{weights_of(prefix + "mlp.gate_proj"), weights_of(prefix + "mlp.up_proj"),
                        weights_of(prefix + "mlp.down_proj")};
        x = sum_of(x, through(ffn, prefix + "post_attention_layernorm", x));
    }
    const Layer head{.up = weights_of(recipe.tied ? "model.embed_tokens" : "lm_head")};
    return through(head, "model.norm", x);
}

} // namespace ffk_test::decoder
