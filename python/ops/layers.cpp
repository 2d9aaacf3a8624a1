// The operators linear, ffn, moe and route.
#include "define.h"
#include "op_cache.h"

namespace ffk_torch {
namespace {

struct Sources {
    const std::optional<Tensor> &gate;
    const Tensor &up;
    const Tensor *down;
    const Extras &extras;
    const Formats &formats;
};

void require_experts(const Matrix &matrix, const char *name, int32_t experts) {
    if (matrix.weights.struct_size > 0 && matrix.experts != experts)
        refuse(name, " has ", matrix.experts, " experts; it must have ", experts,
               experts > 0 ? ", as up has" : ", since only moe takes a stack of matrices");
}

// `top_k` is 0 for a layer without experts.
void read_layer(const Device &device, const Sources &sources, int32_t top_k, Layer &layer) {
    MatrixReader reader(device, sources.extras, sources.formats);
    if (sources.gate)
        reader.read(*sources.gate, "gate", layer.gate);
    reader.read(sources.up, "up", layer.up);
    if (sources.down)
        reader.read(*sources.down, "down", layer.down);
    reader.finish();
    if (top_k > 0 && layer.up.experts == 0)
        refuse("up is a single matrix; moe needs [experts, outputs, inputs]");
    const int32_t experts = top_k > 0 ? layer.up.experts : 0;
    require_experts(layer.up, "up", experts);
    require_experts(layer.gate, "gate", experts);
    require_experts(layer.down, "down", experts);
    layer.context = device.context;
    layer.top_k = top_k;
}

struct Options {
    int64_t activation;
    double alpha, limit;
    bool constant;
    std::optional<ScalarType> dtype;
};

// `args` has the routing, if there is any. y takes its leading dimensions from `tokens`.
Tensor run(const Device &device, const Tensor &x, const Tensor &tokens, const Sources &sources,
           const Options &options, ffk_args args) {
    Layer layer;
    read_layer(device, sources, args.expert_ids ? static_cast<int32_t>(args.expert_ids->cols) : 0,
               layer);
    layer.activation = static_cast<ffk_activation>(options.activation);
    layer.alpha = static_cast<float>(options.alpha);
    layer.limit = static_cast<float>(options.limit);

    const Rows input(device, x, "x");
    const int64_t outputs = (sources.down ? layer.down : layer.up).weights.rows;
    const Tensor y =
        allocate(device, sizes_with(tokens, outputs), options.dtype.value_or(x.scalar_type()));
    const Rows output(device, y, "y");
    args.x = &input.view;
    args.y = &output.view;
    run_layer(device, layer, options.constant, args);
    return y;
}

Tensor linear(const Tensor &x, const Tensor &up, const std::optional<Tensor> &gate,
              int64_t activation, double alpha, double limit, const Extras &extras,
              const Formats &formats, bool constant, std::optional<ScalarType> dtype) {
    return run(Device::of(x), x, x, {gate, up, nullptr, extras, formats},
               {activation, alpha, limit, constant, dtype}, {FFK_SIZED(ffk_args)});
}

Tensor ffn(const Tensor &x, const std::optional<Tensor> &gate, const Tensor &up, const Tensor &down,
           int64_t activation, double alpha, double limit, const Extras &extras,
           const Formats &formats, bool constant) {
    return run(Device::of(x), x, x, {gate, up, &down, extras, formats},
               {activation, alpha, limit, constant}, {FFK_SIZED(ffk_args)});
}

void require_top_k(int64_t top_k) {
    if (top_k < 1 || top_k > FFK_MAX_EXPERTS)
        refuse("a token has ", top_k, " experts; it must have from 1 to ", FFK_MAX_EXPERTS);
}

Tensor moe(const Tensor &x, const Tensor &ids, const Tensor &weights,
           const std::optional<Tensor> &gate, const Tensor &up, const Tensor &down,
           int64_t activation, double alpha, double limit, const Extras &extras,
           const Formats &formats, bool constant) {
    const Device device = Device::of(x);
    const Rows chosen(device, ids, "ids"), shares(device, weights, "weights");
    require_top_k(chosen.view.cols);
    return run(device, x, ids, {gate, up, &down, extras, formats},
               {activation, alpha, limit, constant},
               {FFK_SIZED(ffk_args), .expert_ids = &chosen.view, .expert_weights = &shares.view});
}

std::tuple<Tensor, Tensor> route(const Tensor &logits, int64_t top_k, int64_t scoring,
                                 bool renormalize, double scale, int64_t groups, int64_t top_groups,
                                 const std::optional<Tensor> &bias,
                                 std::optional<ScalarType> dtype) {
    const Device device = Device::of(logits);
    const Rows input(device, logits, "logits");
    require_top_k(top_k);
    std::optional<Rows> sway;
    if (bias)
        sway.emplace(device, *bias, "bias");
    const ffk_routing routing = {FFK_SIZED(ffk_routing),
                                 .scoring = static_cast<ffk_scoring>(scoring),
                                 .renormalize = renormalize,
                                 .scale = static_cast<float>(scale),
                                 .groups = static_cast<int32_t>(groups),
                                 .top_groups = static_cast<int32_t>(top_groups),
                                 .bias = sway ? &sway->view : nullptr};
    const std::vector<int64_t> sizes = sizes_with(logits, top_k);
    const Tensor ids = allocate(device, sizes, ScalarType::Long),
                 weights = allocate(device, sizes, dtype.value_or(ScalarType::Float));
    const Rows chosen(device, ids, "ids"), shares(device, weights, "weights");
    check(ffk_moe_route(device.stream, &routing, &input.view, &chosen.view, &shares.view));
    return {ids, weights};
}

} // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(ffk, ) {
    const std::string options = "int activation=0, float alpha=0., float limit=0., "
                                "Tensor[]? extras=None, int[]? formats=None, bool constant=False";
    const std::string matrices = "Tensor? gate, Tensor up, Tensor down, ";
    define_twins<linear>("linear", "(Tensor x, Tensor up, Tensor? gate=None, " + options +
                                       ", ScalarType? dtype=None) -> Tensor");
    define_twins<ffn>("ffn", "(Tensor x, " + matrices + options + ") -> Tensor");
    define_twins<moe>("moe", "(Tensor x, Tensor ids, Tensor weights, " + matrices + options +
                                 ") -> Tensor");
    define_twins<route>("route",
                        "(Tensor logits, int top_k, int scoring=0, bool renormalize=False, "
                        "float scale=1., int groups=0, int top_groups=0, Tensor? bias=None, "
                        "ScalarType? dtype=None) -> (Tensor ids, Tensor weights)");
}

} // namespace ffk_torch
