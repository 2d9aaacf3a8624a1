// Descriptors and calls with experts that break a rule are refused, and name the cause.
#include "tests/moe/fixture.h"

namespace ffk_test {
namespace {

// The descriptors that a layer or a call points to are the test's own, so it may change them.
template <typename T> T &edit(const T *descriptor) {
    return *const_cast<T *>(descriptor);
}

class BadMoeTest : public MoeTest {
  protected:
    Case recipe{.inputs = 32,
                .intermediate = 16,
                .outputs = 32,
                .down_type = E4M3,
                .bias_type = F32,
                .placement = {.storage = FFK_STORAGE_BORROW}};
    Mix mix{.experts = 6,
            .top_k = 3,
            .router_type = BF16,
            .routing_bias_type = F32,
            .shared_intermediate = 24,
            .shared_gate_type = BF16};

    // Creation and the query must agree, except that a query needs no data.
    void expect_no_op(const char *words, void (*spoil)(PlacedMixture &), bool query_too = true) {
        PlacedMixture placed(device, make_problem(recipe, mix).mixture, placement_of(recipe, mix));
        spoil(placed);
        ffk_op *op = nullptr;
        EXPECT_TRUE(refused(placed.create(device.stream(), &op), FFK_ERROR_INVALID, words))
            << words;
        EXPECT_EQ(op, nullptr);
        ffk_op_destroy(op);
        ffk_support support;
        EXPECT_TRUE(refused(placed.query(&support), query_too ? FFK_ERROR_INVALID : FFK_OK,
                            query_too ? words : ""))
            << words;
    }

    // Nothing is written, and the operation still runs.
    void expect_no_run(const char *words, void (*spoil)(ffk_args &, const PlacedMixture &)) {
        const MoeProblem problem = make_problem(recipe, mix);
        const MoeOperation op(device, problem.mixture, placement_of(recipe, mix));
        MoeCall call(device, problem), unspoilt(device, problem);
        spoil(call.args, op.placed);
        EXPECT_TRUE(
            refused(ffk_run(op.get(), device.stream(), &call.args), FFK_ERROR_INVALID, words))
            << words;
        EXPECT_EQ(call.y().read().bytes, unspoilt.y().read().bytes) << words;
        call.check_inputs();
        EXPECT_TRUE(is_right(unspoilt.run(op), problem, op.explain(unspoilt.args))) << words;
    }

    void make_linear() {
        recipe.intermediate = 0;
        mix = {.form = Form::unsummed, .experts = 6, .top_k = 3};
    }
};

FFK_DEVICE_SUITE_OF(BadMoe, BadMoeTest);

TEST_P(BadMoe, CountsInTheDescriptor) {
    expect_no_op("desc.struct_size", [](auto &m) { m.moe.struct_size = 0; });
    expect_no_op("experts 0", [](auto &m) { m.moe.experts = 0; });
    expect_no_op("experts -1", [](auto &m) { m.moe.experts = -1; });
    expect_no_op("experts 4097 4096", [](auto &m) { m.moe.experts = FFK_MAX_EXPERTS + 1; });
    expect_no_op("top_k -1", [](auto &m) { m.moe.top_k = -1; });
    expect_no_op("top_k 4097 4096", [](auto &m) { m.moe.top_k = FFK_MAX_EXPERTS + 1; });
    expect_no_op("first_expert -1", [](auto &m) { m.moe.first_expert = -1; });
    make_linear();
    expect_no_op("experts -1", [](auto &m) { m.common.linear.experts = -1; });
    expect_no_op("top_k 4097", [](auto &m) { m.common.linear.top_k = FFK_MAX_EXPERTS + 1; });
}

TEST_P(BadMoe, StackedExperts) {
    expect_no_op("up NULL", [](auto &m) { m.moe.up = nullptr; });
    expect_no_op("down NULL", [](auto &m) { m.moe.down = nullptr; });
    expect_no_op("gate.data NULL", [](auto &m) { m.common.gate.data = nullptr; }, false);
    expect_no_op("up.expert_stride -512", [](auto &m) { m.common.up.expert_stride = -512; });
    expect_no_op("up.expert_stride overflow",
                 [](auto &m) { m.common.up.expert_stride = INT64_MAX / 4; });
    expect_no_op("down.scales.expert_stride overflow",
                 [](auto &m) { edit(m.common.down.scales).expert_stride = INT64_MAX / 4; });
    expect_no_op("up.bias 1 6", [](auto &m) { edit(m.common.up.bias).rows = 1; });
    recipe.type = Q4_0;
    recipe.intermediate = 32;
    mix.shared_intermediate = 32;
    expect_no_op("up.expert_stride 1040 32", [](auto &m) { m.common.up.expert_stride = 1040; });
}

TEST_P(BadMoe, SeparateExperts) {
    mix.weights = mix.scales = {Spacing::scattered};
    expect_no_op(
        "up.expert_data[4] NULL", [](auto &m) { edit(&m.common.up.expert_data[4]) = nullptr; },
        false);
    expect_no_op(
        "scales.expert_data[5] NULL",
        [](auto &m) { edit(&m.common.down.scales->expert_data[5]) = nullptr; }, false);
    expect_no_op("gate.expert_data[1] aligned", [](auto &m) {
        const void *&data = edit(&m.common.gate.expert_data[1]);
        data = static_cast<const char *>(data) + 1;
    });
    expect_no_op("up.transposed", [](auto &m) { m.common.up.transposed = true; });
}

TEST_P(BadMoe, TheRouter) {
    expect_no_op("router 31 32", [](auto &m) { m.router.up.cols = 31; });
    expect_no_op("top_k 7 6", [](auto &m) { m.moe.top_k = 7; });
    expect_no_op("router first_expert", [](auto &m) { m.moe.first_expert = 1; });
    expect_no_op("router 4097 4096", [](auto &m) {
        m.router.up.rows = FFK_MAX_EXPERTS + 1;
        m.router.up.bias = m.routing.bias = nullptr;
    });
    expect_no_op("routing router", [](auto &m) { m.moe.router = nullptr; });
    expect_no_op("routing.bias 5 6", [](auto &m) { edit(m.routing.bias).cols = 5; });
    expect_no_op("groups 4 6", [](auto &m) { m.routing.groups = m.routing.top_groups = 4; });
}

TEST_P(BadMoe, TheSharedExpert) {
    expect_no_op("shared.struct_size", [](auto &m) { m.shared.ffn.struct_size = 0; });
    expect_no_op("shared down NULL", [](auto &m) { m.shared.ffn.down = nullptr; });
    expect_no_op("shared 16 32", [](auto &m) { m.shared.gate.cols = m.shared.up.cols = 16; });
    expect_no_op("shared 31 32", [](auto &m) {
        m.shared.down.rows = 31;
        m.shared.down.bias = nullptr;
    });
    expect_no_op("shared_gate shared", [](auto &m) { m.moe.shared = nullptr; });
    expect_no_op("shared_gate 16 32", [](auto &m) { m.shared_gate.up.cols = 16; });
}

TEST_P(BadMoe, MixedForms) {
    expect_no_run("expert_weights expert_ids", [](auto &a, auto &) { a.expert_ids = nullptr; });
    expect_no_run("expert_counts expert_ids",
                  [](auto &a, auto &) { a.expert_counts = a.expert_ids; });
    mix = {};
    expect_no_run("expert_ids router",
                  [](auto &a, auto &) { a.expert_ids = a.expert_weights = nullptr; });
    mix = {.form = Form::grouped};
    expect_no_run("expert_map", [](auto &a, auto &) { a.expert_map = a.expert_counts; });
    make_linear();
    expect_no_run("expert_ids", [](auto &a, auto &) {
        a.expert_ids = nullptr;
        edit(a.y).rows = a.x->rows;
    });
}

TEST_P(BadMoe, IdsForAnOperationWithoutExperts) {
    const MoeProblem problem = make_problem(recipe, {});
    const Operation op(device, problem.mixture.experts[0]);
    const MoeCall call(device, problem);
    EXPECT_TRUE(refused(ffk_run(op.get(), device.stream(), &call.args), FFK_ERROR_INVALID,
                        "expert_ids experts"));
}

TEST_P(BadMoe, ShapesAndTypesOfIds) {
    mix.map_type = I32;
    expect_no_run("expert_ids.type f32", [](auto &a, auto &) { edit(a.expert_ids).type = F32; });
    expect_no_run("expert_ids.data NULL",
                  [](auto &a, auto &) { edit(a.expert_ids).data = nullptr; });
    expect_no_run("expert_ids 4 top_k 3", [](auto &a, auto &) {
        edit(a.expert_ids).cols = edit(a.expert_weights).cols = 4;
    });
    expect_no_run("expert_weights.type i32",
                  [](auto &a, auto &) { edit(a.expert_weights).type = I32; });
    expect_no_run("expert_weights 2 3", [](auto &a, auto &) { edit(a.expert_weights).cols = 2; });
    expect_no_run("x 2 3", [](auto &a, auto &) { edit(a.x).rows = 2; });
    expect_no_run("y 2 3", [](auto &a, auto &) { edit(a.y).rows = 2; });
    expect_no_run("expert_map.type bf16", [](auto &a, auto &) { edit(a.expert_map).type = BF16; });
    expect_no_run("expert_map 2", [](auto &a, auto &) { edit(a.expert_map).rows = 2; });
    mix.form = Form::unsummed;
    expect_no_run("y 3 9", [](auto &a, auto &) { edit(a.y).rows = 3; });
    mix.form = Form::grouped;
    expect_no_run("expert_counts 5 6", [](auto &a, auto &) { edit(a.expert_counts).cols = 5; });
    expect_no_run("expert_counts.type f32",
                  [](auto &a, auto &) { edit(a.expert_counts).type = F32; });
}

TEST_P(BadMoe, WhatOnlySumsMayDo) {
    for (const Form form : {Form::unsummed_per_id, Form::grouped}) {
        mix.form = form;
        expect_no_run("residual", [](auto &a, auto &) { a.residual = a.x; });
        expect_no_run("y overlaps x", [](auto &a, auto &) { a.y = a.x; });
    }
    make_linear();
    mix.form = Form::summed;
    expect_no_run("y overlaps x", [](auto &a, auto &) { a.y = a.x; });
}

// The router would see x over the smoothing, and choose other experts.
TEST_P(BadMoe, ARouterWithAnXThatWasSmoothedAndRounded) {
    mix.form = Form::routed;
    recipe.x_type = I8;
    recipe.quantize_input = {.type = I8, .smoothing_type = F32};
    const MoeProblem problem = make_problem(recipe, mix);
    const MoeOperation op(device, problem.mixture);
    const MoeCall call(device, problem);
    EXPECT_TRUE(refused(ffk_run(op.get(), device.stream(), &call.args), FFK_ERROR_INVALID,
                        "x smoothing router"));
}

// The shared expert would have no row of x to take.
TEST_P(BadMoe, ASharedExpertWithARowOfXForEachId) {
    mix.form = Form::summed_per_id;
    const MoeProblem problem = make_problem(recipe, mix);
    const MoeOperation op(device, problem.mixture);
    const MoeCall call(device, problem);
    EXPECT_TRUE(
        refused(ffk_run(op.get(), device.stream(), &call.args), FFK_ERROR_INVALID, "x shared"));
}

TEST_P(BadMoe, Overlaps) {
    mix.map_type = I32;
    expect_no_run("y overlaps expert_ids",
                  [](auto &a, auto &) { edit(a.expert_ids).data = a.y->data; });
    expect_no_run("y overlaps expert_weights",
                  [](auto &a, auto &) { edit(a.expert_weights).data = a.y->data; });
    expect_no_run("y overlaps expert_map",
                  [](auto &a, auto &) { edit(a.expert_map).data = a.y->data; });
    expect_no_run("y overlaps up", [](auto &a, auto &m) { // The last expert's.
        edit(a.y).data = &edit(static_cast<const uint16_t *>(m.common.up.data) + 5 * 16 * 32);
    });
    expect_no_run("y overlaps router",
                  [](auto &a, auto &m) { edit(a.y).data = const_cast<void *>(m.router.up.data); });
    expect_no_run("y overlaps shared",
                  [](auto &a, auto &m) { edit(a.y).data = const_cast<void *>(m.shared.up.data); });
    mix.form = Form::grouped;
    expect_no_run("y overlaps expert_counts",
                  [](auto &a, auto &) { edit(a.expert_counts).data = a.y->data; });
}

TEST_P(BadMoe, AWorkspaceThatIsTooSmallOrHoldsTheIds) {
    const MoeProblem problem = make_problem(recipe, mix);
    const MoeOperation op(device, problem.mixture);
    MoeCall call(device, problem);
    const size_t needed = op.explain(call.args).workspace_bytes;
    const Buffer workspace(device, needed);
    call.args.workspace = workspace.data();
    call.args.workspace_bytes = needed - 1;
    EXPECT_TRUE(refused(ffk_run(op.get(), device.stream(), &call.args), FFK_ERROR_INVALID,
                        text("workspace %zu %zu", needed - 1, needed)));
    call.args.workspace_bytes = needed;
    edit(call.args.expert_ids).data = workspace.data();
    EXPECT_TRUE(refused(ffk_run(op.get(), device.stream(), &call.args), FFK_ERROR_INVALID,
                        "workspace overlaps expert_ids"));
    EXPECT_EQ(workspace.read(0, needed), std::vector<uint8_t>(needed, Buffer::poison));
}

} // namespace
} // namespace ffk_test
