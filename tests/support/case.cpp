#include "tests/support/case.h"

#include "tests/support/random.h"
#include "tests/support/text.h"

#include <cmath>
#include <functional>

namespace ffk_test {
namespace {

using MakeMatrix = std::function<Matrix(ffk_type type, int64_t rows, int64_t cols)>;

ffk_type type_or(ffk_type type, ffk_type fallback) {
    return type == NONE ? fallback : type;
}

Layer make_layer(const Case &c, const MakeMatrix &make) {
    Layer layer{.options = c.options};
    const int64_t width = c.intermediate ? c.intermediate : c.outputs;
    if (c.gated)
        layer.gate.matrix = make(type_or(c.gate_type, c.type), width, c.inputs);
    layer.up.matrix = make(c.type, width, c.inputs);
    if (c.intermediate)
        layer.down.matrix = make(type_or(c.down_type, c.type), c.outputs, width);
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
    if (!layout.offset && !layout.padding && !layout.transposed && !layout.memory)
        return "";
    return text(", %s at +%ld pad %ld%s%s", name, layout.offset, layout.padding,
                layout.transposed ? " transposed" : "", memories[layout.memory]);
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

Problem make_problem(const Case &c) {
    Random random(c.seed);
    Layer layer = make_layer(c, [&](ffk_type type, int64_t rows, int64_t cols) {
        return random.scaled(type, rows, cols, 1 / std::sqrt(cols), c.blocks, c.scale_type);
    });
    for (Weights *weights : {&layer.gate, &layer.up, &layer.down})
        if (weights->matrix)
            weights->bias = random.gaussian(c.bias_type, 1, weights->matrix.rows, 0.5);
    const double offset = c.options.norm_offset;
    layer.norm = random.uniform(c.norm_type, 1, c.inputs, 0.5 - offset, 1.5 - offset);
    layer.quantize_input = make_quantization(c.quantize_input, c.inputs, random.next());
    layer.quantize_intermediate =
        make_quantization(c.quantize_intermediate, c.intermediate, random.next());

    const Matrix x = random.scaled(c.x_type, c.tokens, c.inputs, c.x_deviation, c.x_blocks);
    const Matrix residual = random.gaussian(c.residual_type, c.tokens, c.outputs);
    return {std::move(layer), x, c.call.in_place == InPlace::both ? x : residual, c.y_type};
}

Problem make_unit_problem(const Case &c) {
    const Layer layer = make_layer(c, [&](ffk_type type, int64_t rows, int64_t cols) {
        const double share = 1 / static_cast<double>(cols);
        Matrix matrix(type, rows, cols, is_byte_type(type) ? 1 : share);
        if (is_byte_type(type))
            matrix.add_scales(c.scale_type, c.blocks, share);
        return matrix;
    });
    return {layer, Matrix(c.x_type, c.tokens, c.inputs, 1), {}, c.y_type};
}

std::string describe(Blocks blocks) {
    return text("%ldx%ld+%ld+%ld", blocks.rows, blocks.cols, blocks.row_offset, blocks.col_offset);
}

std::string describe(const Case &c) {
    std::string line = text("seed %lu, %s%s %s, %ld tokens of %ld", c.seed, c.gated ? "gated " : "",
                            name_of(c.type), c.intermediate ? "ffn" : "linear", c.tokens, c.inputs);
    line += (c.intermediate ? text(" > %ld", c.intermediate) : "") + text(" > %ld", c.outputs);
    line += part("gate", c.gate_type) + part("down", c.down_type);
    if (is_byte_type(c.type) || is_byte_type(c.gate_type) || is_byte_type(c.down_type))
        line += part("scales", c.scale_type) + " " + describe(c.blocks);
    line += part("x", c.x_type) + (is_byte_type(c.x_type) ? " " + describe(c.x_blocks) : "");
    line += part("y", c.y_type) + part("deviation", c.x_deviation == 1 ? 0 : c.x_deviation);
    line += part("bias", c.bias_type) + part("norm", c.norm_type);
    line += part("residual", c.residual_type) + part("input to", c.quantize_input);
    line += part("intermediate to", c.quantize_intermediate);
    return line + describe(c.options) + describe(c.placement, c.call);
}

} // namespace ffk_test
