#include "tests/support/operation.h"

namespace ffk_test {

Paired paired(const Layer &layer, Pairing pairing) {
    const Matrix &gate = layer.gate.matrix, &up = layer.up.matrix;
    const bool stacked = pairing == Pairing::stacked;
    Paired pair{Matrix(up.type, 2 * up.rows, up.cols), stacked ? 1 : 2, stacked ? up.rows : 1};
    for (int64_t row = 0; row < up.rows; row++) {
        pair.both.copy_row(row * pair.row_step, gate, row);
        pair.both.copy_row(row * pair.row_step + pair.first_up_row, up, row);
    }
    return pair;
}

PlacedLayer::PlacedLayer(const Device &device, const Layer &layer, const Placement &placement)
    : device_(device), placement_(placement), is_ffn_(layer.down.matrix) {
    gate = place_weights(layer.gate);
    up = place_weights(layer.up);
    down = place_weights(layer.down);
    if (layer.gate.matrix && placement.pairing != Pairing::separate)
        pair_gate_and_up(layer);
    norm = {FFK_SIZED(ffk_rms_norm), .weight = place_vector(layer.norm),
            .epsilon = layer.options.norm_epsilon, .weight_offset = layer.options.norm_offset};
    options = {FFK_SIZED(ffk_op_options),
               .storage = placement.storage,
               .copy_type = layer.options.copy_type,
               .activation = layer.options.activation,
               .alpha = layer.options.alpha,
               .limit = layer.options.limit,
               .norm = layer.norm ? &norm : nullptr,
               .quantize_input = place_quantization(layer.quantize_input, quantize_input),
               .quantize_intermediate =
                   place_quantization(layer.quantize_intermediate, quantize_intermediate),
               .batch_invariant = layer.options.batch_invariant};
    const ffk_weights *const optional_gate = layer.gate.matrix ? &gate : nullptr;
    linear = {FFK_SIZED(ffk_linear_desc), .gate = optional_gate, .up = &up, .options = &options};
    ffn = {FFK_SIZED(ffk_ffn_desc), .gate = optional_gate, .up = &up, .down = &down,
           .options = &options};
}

PlacedLayer::~PlacedLayer() = default;

PlacedMatrix &PlacedLayer::place(const Matrix &matrix, Layout layout) {
    return *matrices_.emplace_back(
        std::make_unique<PlacedMatrix>(device_, matrix, layout, placement_.scale_layout));
}

const ffk_view *PlacedLayer::place_vector(const Matrix &vector) {
    return vector ? &place(vector, placement_.layout.of_companions()).view : nullptr;
}

ffk_weights PlacedLayer::place_weights(const Weights &weights) {
    if (!weights.matrix)
        return {};
    ffk_weights placed = place(weights.matrix, placement_.layout).weights();
    placed.bias = place_vector(weights.bias);
    return placed;
}

const ffk_quantization *PlacedLayer::place_quantization(const Quantization &source,
                                                        ffk_quantization &placed) {
    placed = {FFK_SIZED(ffk_quantization), .type = source.type, .static_scale = source.static_scale,
              .group_size = source.group_size, .smoothing = place_vector(source.smoothing)};
    return source.type == NONE ? nullptr : &placed;
}

// Moves the values of both into one matrix. Each keeps its own scales and bias.
void PlacedLayer::pair_gate_and_up(const Layer &layer) {
    const auto [both, row_step, first_up_row] = paired(layer, placement_.pairing);
    const auto *data = static_cast<const uint8_t *>(place(both, placement_.layout).view.data);
    const int64_t stride = up.cols + placement_.layout.padding * block_values(up.type);
    gate.data = data;
    up.data = data + bytes_of(up.type, first_up_row * stride);
    gate.row_stride = up.row_stride = row_step * stride;
}

ffk_status PlacedLayer::create(ffk_stream *stream, ffk_op **op) const {
    return is_ffn_ ? ffk_ffn_create(stream, &ffn, op) : ffk_linear_create(stream, &linear, op);
}

ffk_status PlacedLayer::query(ffk_support *support) const {
    return is_ffn_ ? ffk_ffn_query(device_.context(), &ffn, support)
                   : ffk_linear_query(device_.context(), &linear, support);
}

void PlacedLayer::fill_with_poison() {
    for (const auto &matrix : matrices_)
        matrix->fill_with_poison();
    device_.synchronize();
}

Operation::Operation(const Device &device, const Layer &layer, const Placement &placement)
    : OwnedOp(device), placed(device, layer, placement) {
    require(placed.create(device.stream(), &op_));
    if (placement.storage == FFK_STORAGE_COPY)
        placed.fill_with_poison();
}

OwnedOp::~OwnedOp() {
    ffk_stream_synchronize(device_.stream());
    ffk_op_destroy(op_);
}

ffk_plan_info OwnedOp::explain(const ffk_args &args) const {
    ffk_plan_info info{FFK_SIZED(ffk_plan_info)};
    require(ffk_op_explain(op_, &args, &info));
    return info;
}

size_t OwnedOp::workspace_bytes(int64_t max_tokens) const {
    size_t bytes = 0;
    require(ffk_op_workspace_bytes(op_, max_tokens, &bytes));
    return bytes;
}

} // namespace ffk_test
