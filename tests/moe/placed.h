// A mixture as the library sees it, and the arguments of one run.
#pragma once

#include "tests/support/call.h"
#include "tests/support/mixture.h"

#include <deque>

namespace ffk_test {

// Where each expert's matrix lies. All but the first are given as expert_data.
enum class Spacing {
    stacked,
    even,
    reversed,  // Evenly, with the last expert first.
    scattered, // In one buffer, out of order and at uneven distances.
    apart      // In a buffer each.
};

struct Stacking {
    Spacing spacing = Spacing::stacked;
    // Values, or blocks of them, between one expert and the next. Where they are scattered, only
    // some experts follow such a gap, so an odd one leaves them with different alignments.
    int64_t gap = 0;
};

struct MixturePlacement {
    Placement each;           // Of one expert, and of the router and the shared expert.
    Stacking weights, scales; // Zero points are stacked as scales are.
};

ffk_routing describe_routing(const Routing &routing, const ffk_view *bias);

// A mixture's matrices in memory, and valid descriptors of them, which tests may change.
class PlacedMixture {
  public:
    PlacedMixture(const Device &device, const Mixture &mixture,
                  const MixturePlacement &placement = {});
    ~PlacedMixture();

    PlacedLayer common; // The options, and the descriptors of gate, up and down.
    PlacedLayer router, shared, shared_gate;
    ffk_routing routing;
    ffk_moe_desc moe;

    // These call the functions for a linear or for a moe, whichever the experts make.
    ffk_status create(ffk_stream *stream, ffk_op **op) const;
    ffk_status query(ffk_support *support) const;

    void fill_with_poison();

    // Clears the arrays of expert_data, which an operation must not keep.
    void forget_tables();

  private:
    struct Stack;

    Stack place_stack(const std::vector<Matrix> &matrices, Layout layout, Stacking stacking);
    template <typename Described>
    void point_to(Described &described, const Stack &stack, Spacing spacing, int64_t offset);
    ffk_weights place_weights(const Mixture &mixture, Weights Layer::*part, bool with_values);
    const ffk_scales *place_scales(const std::vector<Matrix> &grids, Blocks blocks);
    void place_pairs(const Mixture &mixture);
    const ffk_view *place_vectors(const Matrix &vectors);

    Device device_;
    MixturePlacement placement_;
    bool is_linear_;
    std::deque<Buffer> buffers_;
    std::deque<PlacedMatrix> vectors_;
    std::deque<ffk_scales> scales_;
    std::deque<ffk_zero_points> zero_points_;
    std::deque<std::vector<const void *>> tables_;
};

// Copied weights are poisoned at their source, as in Operation.
class MoeOperation : public OwnedOp {
  public:
    MoeOperation(const Device &device, const Mixture &mixture,
                 const MixturePlacement &placement = {});

    PlacedMixture placed;
};

class MoeCall : public Call {
  public:
    MoeCall(const Device &device, const MoeProblem &problem, const CallLayout &layout = {},
            Layout assignment_layout = {});
    ~MoeCall() override;

    // Replaces ids, weights, map and counts by others of the same types and shapes.
    void write(const Assignment &given);

    void check_inputs() const override;

  private:
    std::array<Matrix, 4> values_;
    std::array<std::unique_ptr<PlacedMatrix>, 4> placed_;
};

} // namespace ffk_test
