#include "tests/moe/placed.h"

#include "tests/support/stored.h"

#include <algorithm>
#include <stdexcept>

namespace ffk_test {
namespace {

Layer options_of(const Layer &expert) {
    return {.norm = expert.norm,
            .quantize_input = expert.quantize_input,
            .quantize_intermediate = expert.quantize_intermediate,
            .options = expert.options};
}

// The byte at which each expert starts. `size` is one's bytes, and `gap` the bytes of a gap.
std::vector<int64_t> offsets_of(int64_t experts, int64_t size, int64_t gap, Spacing spacing) {
    std::vector<int64_t> offsets(experts);
    for (int64_t place = 0, end = 0; place < experts && spacing != Spacing::apart; place++) {
        if (spacing == Spacing::scattered) {
            // The even experts in order, and then the odd ones.
            const int64_t evens = (experts + 1) / 2;
            offsets[place < evens ? 2 * place : 2 * (place - evens) + 1] = end;
            end += size + place % 3 * (256 + gap);
        } else {
            offsets[spacing == Spacing::reversed ? experts - 1 - place : place] = end;
            end += size + gap;
        }
    }
    return offsets;
}

// Of matrices that have one row each, or of none.
Matrix one_above_the_other(const std::vector<Matrix> &rows) {
    if (rows.empty())
        return {};
    Matrix all(rows[0].type, std::ssize(rows), rows[0].cols);
    for (int64_t row = 0; row < all.rows; row++)
        all.copy_row(row, rows[row], 0);
    return all;
}

std::array<Matrix, 4> matrices_of(const Assignment &given) {
    return {as_matrix(given.ids), given.weights, as_matrix(given.map), as_matrix(given.counts)};
}

} // namespace

ffk_routing describe_routing(const Routing &routing, const ffk_view *bias) {
    return {FFK_SIZED(ffk_routing),
            .scoring = routing.scoring,
            .renormalize = routing.renormalize,
            .scale = routing.scale,
            .groups = routing.groups,
            .top_groups = routing.top_groups,
            .bias = bias};
}

// Strides that are the default are left at zero, so that the defaults get tested.
struct PlacedMixture::Stack {
    std::vector<const void *> starts;
    int64_t line_stride; // Never zero.
    int64_t row_stride, expert_stride;
};

PlacedMixture::PlacedMixture(const Device &device, const Mixture &mixture,
                             const MixturePlacement &placement)
    : common(device, options_of(mixture.experts[0]), placement.each),
      router(device, {.up = mixture.router}, placement.each),
      shared(device, mixture.shared.value_or(Layer{}), {placement.each.storage}),
      shared_gate(device, {.up = mixture.shared_gate}, placement.each), device_(device),
      placement_(placement) {
    const Layer &first = mixture.experts[0];
    const bool is_paired = first.gate.matrix && placement.each.pairing != Pairing::separate;
    common.gate = place_weights(mixture, &Layer::gate, !is_paired);
    common.up = place_weights(mixture, &Layer::up, !is_paired);
    common.down = place_weights(mixture, &Layer::down, true);
    if (is_paired)
        place_pairs(mixture);
    routing = describe_routing(mixture.routing, place_vectors(mixture.routing_bias));
    if (!mixture.shared_has_options)
        shared.ffn.options = nullptr;
    moe = {FFK_SIZED(ffk_moe_desc),
           .experts = static_cast<int32_t>(mixture.experts.size()),
           .top_k = mixture.top_k,
           .gate = first.gate.matrix ? &common.gate : nullptr,
           .up = &common.up,
           .down = &common.down,
           .options = &common.options,
           .router = mixture.router.matrix ? &router.up : nullptr,
           .routing = mixture.router.matrix ? &routing : nullptr,
           .shared = mixture.shared ? &shared.ffn : nullptr,
           .shared_gate = mixture.shared_gate.matrix ? &shared_gate.up : nullptr,
           .first_expert = mixture.first_expert};
    common.linear = {FFK_SIZED(ffk_linear_desc), .gate = moe.gate,       .up = moe.up,
                     .options = moe.options,     .experts = moe.experts, .top_k = moe.top_k};
    is_linear_ = !first.down.matrix;
}

PlacedMixture::~PlacedMixture() = default;

PlacedMixture::Stack PlacedMixture::place_stack(const std::vector<Matrix> &matrices, Layout layout,
                                                Stacking stacking) {
    const ffk_type type = matrices[0].type;
    const int64_t experts = std::ssize(matrices);
    const Matrix first = as_stored(matrices[0], layout);
    const int64_t lines = first.rows, length = first.cols;
    const int64_t stride = length + layout.padding * block_values(type);
    const int64_t gap = stacking.gap * block_values(type), pitch = bytes_of(type, stride);
    const int64_t lead = layout.offset * alignment_of(type);
    const std::vector<int64_t> offsets =
        offsets_of(experts, lines * pitch, bytes_of(type, gap), stacking.spacing);

    Stack stack{{}, stride, layout.padding ? stride : 0, gap ? lines * stride + gap : 0};
    std::vector<uint8_t> image(lead + std::ranges::max(offsets) + (lines - 1) * pitch +
                                   bytes_of(type, length),
                               Buffer::poison);
    const bool apart = stacking.spacing == Spacing::apart;
    for (int64_t e = 0; e < experts; e++) {
        if (apart || e == 0)
            buffers_.emplace_back(device_, image.size(), layout.memory, layout.exact);
        const Matrix stored = as_stored(matrices[e], layout);
        for (int64_t line = 0; line < lines; line++)
            std::copy_n(&stored.bytes[line * stored.row_bytes()], stored.row_bytes(),
                        &image[lead + offsets[e] + line * pitch]);
        stack.starts.push_back(buffers_.back().data() + lead + offsets[e]);
        if (apart || e == experts - 1)
            buffers_.back().write(image);
    }
    return stack;
}

template <typename Described>
void PlacedMixture::point_to(Described &described, const Stack &stack, Spacing spacing,
                             int64_t offset) {
    std::vector<const void *> &table = tables_.emplace_back();
    for (const void *start : stack.starts)
        table.push_back(static_cast<const uint8_t *>(start) + offset);
    const bool stacked = spacing == Spacing::stacked;
    described.data = stacked ? table[0] : nullptr;
    described.expert_stride = stacked ? stack.expert_stride : 0;
    described.expert_data = stacked ? nullptr : table.data();
}

const ffk_scales *PlacedMixture::place_scales(const std::vector<Matrix> &grids, Blocks blocks) {
    Layout layout = placement_.each.scale_layout;
    layout.memory = placement_.each.layout.memory;
    layout.exact = placement_.each.layout.exact;
    Stack stack = place_stack(grids, layout, placement_.scales);
    const ffk_view grid{.type = grids[0].type,
                        .rows = grids[0].rows,
                        .cols = grids[0].cols,
                        .row_stride = stack.row_stride};
    if (layout.transposed && !stack.expert_stride)
        stack.expert_stride = grid.cols * stack.line_stride;
    ffk_scales &scales = scales_.emplace_back(describe_grid(grid, blocks, layout.transposed));
    point_to(scales, stack, placement_.scales.spacing, 0);
    return &scales;
}

const ffk_view *PlacedMixture::place_vectors(const Matrix &vectors) {
    Layout layout = placement_.each.layout;
    layout.transposed = false;
    return vectors ? &vectors_.emplace_back(device_, vectors, layout).view : nullptr;
}

ffk_weights PlacedMixture::place_weights(const Mixture &mixture, Weights Layer::*part,
                                         bool with_values) {
    const Matrix &first = (mixture.experts[0].*part).matrix;
    if (!first)
        return {};
    std::vector<Matrix> values, grids, zeros, biases, globals, indices;
    for (const Layer &expert : mixture.experts) {
        const auto &[matrix, bias] = expert.*part;
        if (bias)
            biases.push_back(bias);
        if (matrix.scales)
            grids.push_back(*matrix.scales);
        if (matrix.zeros)
            zeros.push_back(stored_zeros(matrix));
        if (matrix.global_scale)
            globals.push_back(*matrix.global_scale);
        if (matrix.group_index)
            indices.push_back(*matrix.group_index);
        values.push_back(matrix);
    }
    const Layout &layout = placement_.each.layout;
    ffk_weights weights{FFK_SIZED(ffk_weights),
                        .memory = layout.memory,
                        .type = first.type,
                        .rows = first.rows,
                        .cols = first.cols,
                        .scales = first.scales ? place_scales(grids, first.blocks) : nullptr,
                        .bias = place_vectors(one_above_the_other(biases)),
                        .transposed = layout.transposed,
                        .layout = order_of(first.type, layout),
                        .global_scale = place_vectors(one_above_the_other(globals)),
                        .global_scale_divides = first.global_scale_divides,
                        .group_index = place_vectors(one_above_the_other(indices))};
    if (first.zeros)
        weights.zero_points =
            &zero_points_.emplace_back(describe_zeros(*place_scales(zeros, {}), first.zero_form));
    if (with_values) {
        const Stack stack = place_stack(values, layout, placement_.weights);
        weights.row_stride = stack.row_stride;
        point_to(weights, stack, placement_.weights.spacing, 0);
    }
    return weights;
}

// Transposed pairs must be stacked: no stride leads from one output to the next but one.
void PlacedMixture::place_pairs(const Mixture &mixture) {
    const Layout &layout = placement_.each.layout;
    std::vector<Matrix> values;
    Paired pair{};
    for (const Layer &expert : mixture.experts) {
        pair = paired(expert, placement_.each.pairing);
        values.push_back(pair.both);
    }
    Stack stack = place_stack(values, layout, placement_.weights);
    if (!stack.expert_stride && pair.row_step == 1 && !layout.transposed)
        stack.expert_stride = pair.both.rows * stack.line_stride;
    const int64_t first_up = pair.first_up_row * (layout.transposed ? 1 : stack.line_stride);
    point_to(common.gate, stack, placement_.weights.spacing, 0);
    point_to(common.up, stack, placement_.weights.spacing, bytes_of(pair.both.type, first_up));
    common.gate.row_stride = common.up.row_stride = pair.row_step * stack.line_stride;
}

ffk_status PlacedMixture::create(ffk_stream *stream, ffk_op **op) const {
    return is_linear_ ? ffk_linear_create(stream, &common.linear, op)
                      : ffk_moe_create(stream, &moe, op);
}

ffk_status PlacedMixture::query(ffk_support *support) const {
    return is_linear_ ? ffk_linear_query(device_.context(), &common.linear, support)
                      : ffk_moe_query(device_.context(), &moe, support);
}

void PlacedMixture::fill_with_poison() {
    for (Buffer &buffer : buffers_)
        buffer.fill_with_poison(buffer.size());
    for (PlacedMatrix &vectors : vectors_)
        vectors.fill_with_poison();
    for (PlacedLayer *layer : {&common, &router, &shared, &shared_gate})
        layer->fill_with_poison();
}

void PlacedMixture::forget_tables() {
    for (std::vector<const void *> &table : tables_)
        std::ranges::fill(table, nullptr);
}

MoeOperation::MoeOperation(const Device &device, const Mixture &mixture,
                           const MixturePlacement &placement)
    : OwnedOp(device), placed(device, mixture, placement) {
    require(placed.create(device.stream(), &op_));
    placed.forget_tables();
    if (placement.each.storage == FFK_STORAGE_COPY)
        placed.fill_with_poison();
}

MoeCall::MoeCall(const Device &device, const MoeProblem &problem, const CallLayout &layout,
                 Layout assignment_layout)
    : Call(device, problem.x, problem.residual,
           Matrix(problem.y_type, problem.y_rows(), problem.mixture.outputs()), layout),
      values_(matrices_of(problem.given)) {
    const std::array views{&args.expert_ids, &args.expert_weights, &args.expert_map,
                           &args.expert_counts};
    for (size_t i = 0; i < views.size(); i++)
        if (values_[i]) {
            placed_[i] = std::make_unique<PlacedMatrix>(device, values_[i], assignment_layout);
            *views[i] = &placed_[i]->view;
        }
}

MoeCall::~MoeCall() = default;

void MoeCall::write(const Assignment &given) {
    values_ = matrices_of(given);
    for (size_t i = 0; i < placed_.size(); i++)
        if (placed_[i])
            placed_[i]->write(values_[i]);
}

void MoeCall::check_inputs() const {
    Call::check_inputs();
    for (size_t i = 0; i < placed_.size(); i++)
        if (placed_[i] && placed_[i]->read().bytes != values_[i].bytes)
            throw std::runtime_error("the ids, their weights, the map or the counts were written");
}

} // namespace ffk_test
