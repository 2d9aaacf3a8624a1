// A layer as the library sees it.
#pragma once

#include "tests/support/layer.h"
#include "tests/support/placed_matrix.h"

namespace ffk_test {

// How gate and up share memory.
enum class Pairing {
    separate,
    stacked,
    interleaved
};

// The values of gate and up in one matrix, without their scales.
struct Paired {
    Matrix both;
    int64_t row_step, first_up_row;
};

Paired paired(const Layer &layer, Pairing pairing);

struct Placement {
    ffk_storage storage = FFK_STORAGE_COPY;
    Pairing pairing = Pairing::separate;
    Layout layout, scale_layout;
};

// A layer's matrices in memory, and valid descriptors of them, which tests may change.
class PlacedLayer {
  public:
    PlacedLayer(const Device &device, const Layer &layer, const Placement &placement = {});
    ~PlacedLayer();

    ffk_weights gate{}, up{}, down{};
    ffk_rms_norm norm{};
    ffk_quantization quantize_input{}, quantize_intermediate{};
    ffk_op_options options{};
    ffk_linear_desc linear{};
    ffk_ffn_desc ffn{};

    // These call the functions for a linear or for an ffn, whichever the layer is.
    ffk_status create(ffk_stream *stream, ffk_op **op) const;
    ffk_status query(ffk_support *support) const;

    void fill_with_poison();

  private:
    PlacedMatrix &place(const Matrix &matrix, Layout layout);
    const ffk_view *place_vector(const Matrix &vector);
    ffk_weights place_weights(const Weights &weights);
    const ffk_quantization *place_quantization(const Quantization &source,
                                               ffk_quantization &placed);
    void pair_gate_and_up(const Layer &layer);

    Device device_;
    Placement placement_;
    bool is_ffn_;
    std::vector<std::unique_ptr<PlacedMatrix>> matrices_;
};

// Owns an operation, and destroys it once the device's stream is idle.
class OwnedOp {
  public:
    explicit OwnedOp(Device device, ffk_op *op = nullptr) : op_(op), device_(std::move(device)) {}
    OwnedOp(const OwnedOp &) = delete;
    OwnedOp &operator=(const OwnedOp &) = delete;
    ~OwnedOp();

    ffk_op *get() const { return op_; }
    ffk_plan_info explain(const ffk_args &args) const;
    size_t workspace_bytes(int64_t max_tokens) const;

  protected:
    ffk_op *op_;

  private:
    Device device_;
};

// Once weights are copied their sources are poisoned, so an op that still reads them gives NaN.
class Operation : public OwnedOp {
  public:
    Operation(const Device &device, const Layer &layer, const Placement &placement = {});

    PlacedLayer placed;
};

} // namespace ffk_test
