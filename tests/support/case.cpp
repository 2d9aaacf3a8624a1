#include "tests/support/case.h"

#include "tests/support/text.h"

#include <cmath>
#include <functional>

namespace ffk_test {
namespace {

using MakeMatrix = std::function<Matrix(ffk_type type, int64_t rows, int64_t cols)>;

ffk_type type_or(ffk_type type, ffk_type fallback) {
    return type == NONE ? fallback : type;
}

Layer make_layer(const Case &recipe, const MakeMatrix &make) {
    Layer layer{.options = recipe.options};
    const int64_t width = recipe.intermediate ? recipe.intermediate : recipe.outputs;
    if (recipe.gated)
        layer.gate.matrix = make(type_or(recipe.gate_type, recipe.type), width, recipe.inputs);
    layer.up.matrix = make(recipe.type, width, recipe.inputs);
    if (recipe.intermediate)
        layer.down.matrix = make(type_or(recipe.down_type, recipe.type), recipe.outputs, width);
    return layer;
}

std::string part(const char *name, ffk_type type) {
    return type == NONE ? "" : text(", %s %s", name, name_of(type));
}

std::string part(const char *name, double value) {
    return value == 0 ? "" : text(", %s %g", name, value);
}

std::string part(const char *name, const QuantizationCase &q) {
    return part(name, q.type) + part("static", q.static_scale) +
           part("group", static_cast<double>(q.group_size)) + part("smoothing", q.smoothing_type);
}

std::string part(const char *name, const Layout &layout) {
    static const char *const memories[] = {"", " host", " pinned"};
    static const char *const orders[] = {"", " packed", " gptq", " awq"};
    if (!layout.offset && !layout.padding && !layout.transposed && !layout.memory && !layout.order)
        return "";
    return text(", %s at +%ld pad %ld%s%s%s", name, layout.offset, layout.padding,
                layout.transposed ? " transposed" : "", memories[layout.memory],
                orders[layout.order]);
}

std::string describe(const Options &options) {
    return (options.activation ? text(", %s", ffk_activation_name(options.activation)) : "") +
           part("alpha", options.alpha) + part("limit", options.limit) +
           part("epsilon", options.norm_epsilon) + part("norm offset", options.norm_offset) +
           part("copied to", options.copy_type) + (options.batch_invariant ? ", invariant" : "");
}

std::string describe(const Placement &placement, const CallLayout &call) {
    static const char *const storages[] = {"", ", borrowed", ", borrowed constant"};
    static const char *const pairings[] = {"", ", stacked", ", interleaved"};
    static const char *const aliases[] = {"", ", y = x", ", y = residual", ", y = x = residual"};
    return std::string(storages[placement.storage]) + pairings[int(placement.pairing)] +
           part("weights", placement.layout) + part("scales", placement.scale_layout) +
           part("x", call.x) + part("y", call.y) + part("residual", call.residual) +
           aliases[int(call.in_place)];
}

} // namespace

void Case::make_exact() {
    placement.layout.exact = call.x.exact = call.y.exact = call.residual.exact = true;
}

Quantization make_quantization(const QuantizationCase &recipe, int64_t cols, uint64_t seed) {
    return {recipe.type, recipe.static_scale, recipe.group_size,
            Random(seed).uniform(recipe.smoothing_type, 1, cols, 0.5, 2)};
}

Problem make_problem(const Case &recipe) {
    Random random(recipe.seed);
    Layer layer = make_layer(recipe, [&](ffk_type type, int64_t rows, int64_t cols) {
        return random.scaled(type, rows, cols, 1 / std::sqrt(cols), recipe.blocks,
                             recipe.scale_type, recipe.extras);
    });
    for (Weights *weights : {&layer.gate, &layer.up, &layer.down})
        if (weights->matrix)
            weights->bias = random.gaussian(recipe.bias_type, 1, weights->matrix.rows, 0.5);
    const double offset = recipe.options.norm_offset;
    layer.norm = random.uniform(recipe.norm_type, 1, recipe.inputs, 0.5 - offset, 1.5 - offset);
    layer.quantize_input = make_quantization(recipe.quantize_input, recipe.inputs, random.next());
    layer.quantize_intermediate =
        make_quantization(recipe.quantize_intermediate, recipe.intermediate, random.next());

    const Matrix x = random.scaled(recipe.x_type, recipe.tokens, recipe.inputs, recipe.x_deviation,
                                   recipe.x_blocks);
    const Matrix residual = random.gaussian(recipe.residual_type, recipe.tokens, recipe.outputs);
    return {std::move(layer), x, recipe.call.in_place == InPlace::both ? x : residual,
            recipe.y_type};
}

Problem make_unit_problem(const Case &recipe) {
    const Layer layer = make_layer(recipe, [&](ffk_type type, int64_t rows, int64_t cols) {
        const double share = 1 / static_cast<double>(cols);
        Matrix matrix(type, rows, cols, is_byte_type(type) ? 1 : share);
        if (is_byte_type(type))
            matrix.add_scales(recipe.scale_type, recipe.blocks, share);
        return matrix;
    });
    return {layer, Matrix(recipe.x_type, recipe.tokens, recipe.inputs, 1), {}, recipe.y_type};
}

std::string describe(Blocks blocks) {
    return text("%ldx%ld+%ld+%ld", blocks.rows, blocks.cols, blocks.row_offset, blocks.col_offset);
}

std::string describe(const Extras &extras) {
    return (extras.zeros ? text(", zero points of form %d", *extras.zeros) : "") +
           part("global scale to the power", extras.global_power) +
           (extras.group_index ? ", group index" : "") + part("shuffle", int(extras.shuffle));
}

std::string describe(const char *name, const Layout &layout) {
    return part(name, layout);
}

std::string describe(const Case &recipe) {
    std::string line = text("seed %lu, %s%s %s, %ld tokens of %ld", recipe.seed,
                            recipe.gated ? "gated " : "", name_of(recipe.type),
                            recipe.intermediate ? "ffn" : "linear", recipe.tokens, recipe.inputs);
    line += (recipe.intermediate ? text(" > %ld", recipe.intermediate) : "") +
            text(" > %ld", recipe.outputs);
    line += part("gate", recipe.gate_type) + part("down", recipe.down_type);
    const auto has_scales = [](ffk_type type) {
        return is_byte_type(type) || is_grouped_type(type);
    };
    if (has_scales(recipe.type) || has_scales(recipe.gate_type) || has_scales(recipe.down_type))
        line += part("scales", recipe.scale_type) + " " + describe(recipe.blocks);
    line += describe(recipe.extras) + part("x", recipe.x_type) +
            (is_byte_type(recipe.x_type) ? " " + describe(recipe.x_blocks) : "");
    line += part("y", recipe.y_type) +
            part("deviation", recipe.x_deviation == 1 ? 0 : recipe.x_deviation);
    line += part("bias", recipe.bias_type) + part("norm", recipe.norm_type);
    line += part("residual", recipe.residual_type) + part("input to", recipe.quantize_input);
    line += part("intermediate to", recipe.quantize_intermediate);
    return line + describe(recipe.options) + describe(recipe.placement, recipe.call);
}

} // namespace ffk_test
