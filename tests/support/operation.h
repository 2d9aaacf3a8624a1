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

// Once weights are copied their sources are poisoned, so an op that still reads them gives NaN.
class Operation {
  public:
    Operation(const Device &device, const Layer &layer, const Placement &placement = {});
    ~Operation();

    ffk_op *get() const { return op_; }
    ffk_plan_info explain(const ffk_args &args) const;
    size_t workspace_bytes(int64_t max_tokens) const;

    PlacedLayer placed;

  private:
    Device device_;
    ffk_op *op_ = nullptr;
};

} // namespace ffk_test
