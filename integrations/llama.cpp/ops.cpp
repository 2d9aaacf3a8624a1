#include "ops.h"

#include <bit>
#include <cstdio>

namespace ffk_llama {
namespace {

// A projection as ffk takes it. It points into itself.
class Matrix {
  public:
    explicit Matrix(Projection projection) {
        const ggml_tensor *tensor = projection.weights;
        if (projection.bias)
            bias_ = view_of(projection.bias);
        if (tensor)
            weights_ = {FFK_SIZED(ffk_weights),
                        .data = tensor->data,
                        .type = block_type_of(tensor->type),
                        .rows = tensor->ne[1],
                        .cols = tensor->ne[0],
                        .bias = projection.bias ? &bias_ : nullptr,
                        .layout = FFK_LAYOUT_PACKED};
    }
    Matrix(const Matrix &) = delete;

    const ffk_weights *get() const { return weights_.data ? &weights_ : nullptr; }

  private:
    ffk_weights weights_{};
    ffk_view bias_{};
};

ffk_op *create(ffk_stream *stream, const Step &step) {
    const Matrix gate(step.gate), up(step.up), down(step.down);
    const ffk_view norm_weight = step.norm ? view_of(step.norm) : ffk_view{};
    const ffk_rms_norm norm = {FFK_SIZED(ffk_rms_norm), .weight = &norm_weight,
                               .epsilon = step.epsilon};
    const ffk_op_options options = {
        FFK_SIZED(ffk_op_options),     .storage = FFK_STORAGE_BORROW_CONSTANT,
        .activation = step.activation, .alpha = step.alpha,
        .limit = step.limit,           .norm = step.norm ? &norm : nullptr};
    const auto experts = static_cast<int32_t>(step.ids ? step.up.weights->ne[2] : 0);
    const auto top_k = static_cast<int32_t>(step.ids ? step.ids->ne[0] : 0);
    ffk_op *op = nullptr;
    if (!down.get()) {
        const ffk_linear_desc desc = {
            sizeof desc, gate.get(), up.get(), &options, experts, top_k,
        };
        check(ffk_linear_create(stream, &desc, &op));
    } else if (!step.ids) {
        const ffk_ffn_desc desc = {sizeof desc, gate.get(), up.get(), down.get(), &options};
        check(ffk_ffn_create(stream, &desc, &op));
    } else {
        const ffk_moe_desc desc = {
            sizeof desc, experts, top_k, gate.get(), up.get(), down.get(), &options,
        };
        check(ffk_moe_create(stream, &desc, &op));
    }
    return op;
}

} // namespace

const ffk_op *Ops::get(ffk_stream *stream, const Step &step) {
    // Within an epoch, the address of packed weights settles their type and their width.
    Key key{};
    auto *field = key.begin();
    const auto address = [](const ggml_tensor *t) { return t ? range_of(t).begin : 0; };
    for (const Projection &projection : {step.gate, step.up, step.down}) {
        *field++ = address(projection.weights);
        *field++ = address(projection.bias);
        *field++ = projection.weights ? projection.weights->ne[1] : 0;
    }
    *field++ = address(step.norm);
    *field++ = step.ids ? step.ids->ne[0] : 0;
    *field++ = step.activation;
    for (const float number : {step.epsilon, step.alpha, step.limit})
        *field++ = std::bit_cast<uint32_t>(number);

    auto &op = ops_[key];
    if (!op)
        op.reset(create(stream, step));
    return op.get();
}

std::string Ops::summary() const {
    int ffns = 0, routed = 0, others = 0;
    double bytes = 0;
    for (const auto &[key, op] : ops_) {
        ffk_op_info info = {FFK_SIZED(ffk_op_info)};
        check(ffk_op_get_info(op.get(), &info));
        ++(info.intermediate == 0 ? others : info.experts == 0 ? ffns : routed);
        bytes += static_cast<double>(info.weight_bytes);
    }
    char text[128];
    std::snprintf(text, sizeof text,
                  "%d FFNs, %d routed blocks and %d other products, with %.1f MiB of weights", ffns,
                  routed, others, bytes / (1 << 20));
    return text;
}

} // namespace ffk_llama
