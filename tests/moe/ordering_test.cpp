// The launches of experts among the caller's own kernels.
#include "tests/host/gpu/ordering.h"
#include "tests/moe/fixture.h"

namespace ffk_test {
namespace {

FFK_SUITE_ON(MoeOrdering, MoeTest, FFK_DEVICE_CUDA);

// All that a call reads and that earlier work may still be writing.
std::vector<Region> inputs_of(const ffk_args &args, const ffk_moe_desc &moe) {
    std::vector<Region> regions;
    const auto add = [&](const char *name, const auto *dense, int64_t count = 1) {
        if (dense) {
            regions.push_back(region_of(name, *dense));
            regions.back().bytes *= count;
        }
    };
    add("x", args.x);
    add("the residual", args.residual);
    add("the ids", args.expert_ids);
    add("their weights", args.expert_weights);
    add("the map", args.expert_map);
    add("the counts", args.expert_counts);
    if (moe.options->storage == FFK_STORAGE_BORROW) {
        add("up", moe.up, moe.experts);
        add("its bias", moe.up->bias);
        add("down", moe.down, moe.experts);
        add("its scales", moe.down->scales, moe.experts);
        add("the router", moe.router);
        add("its bias", moe.routing ? moe.routing->bias : nullptr);
        add("the shared gate", moe.shared_gate);
    }
    return regions;
}

TEST_P(MoeOrdering, ACallWaitsForTheKernelThatWritesItsInputs) {
    const Mix mixes[] = {
        {.map_type = I32},
        {.form = Form::unsummed, .id_type = I64},
        {.form = Form::grouped},
        {.form = Form::routed,
         .routing_bias_type = F32,
         .shared_intermediate = 32,
         .shared_gate_type = BF16},
    };
    for (const Mix &mix : mixes)
        for (const auto &[tokens, storage] : {std::pair{1, FFK_STORAGE_COPY},
                                              {1, FFK_STORAGE_BORROW},
                                              {5, FFK_STORAGE_BORROW},
                                              {70, FFK_STORAGE_COPY}}) {
            Case recipe = with(aligned_expert, tokens, tokens == 5 ? E4M3 : BF16);
            recipe.bias_type = F32;
            recipe.residual_type = is_summed(mix.form) ? BF16 : NONE;
            recipe.placement.storage = storage;
            const MoeProblem problem = make_problem(recipe, mix);
            const MoeOperation op(device, problem.mixture, placement_of(recipe, mix));
            MoeCall call(device, problem);
            const auto queue = [&] { return ffk_run(op.get(), device.stream(), &call.args); };
            // Each region costs a millisecond, so of the plans one for each set of kernels is run.
            std::set<unsigned> seen;
            for (const int32_t count = op.explain(call.args).plan_count; call.args.plan < count;
                 call.args.plan++) {
                const ffk_plan_info plan = op.explain(call.args);
                if (!seen.insert(kernels_of(plan)).second)
                    continue;
                ASSERT_TRUE(waits_for(device, inputs_of(call.args, op.placed.moe), call.y(), queue))
                    << describe(recipe, mix) << "\n"
                    << plan.kernels;
            }
        }
}

// Queues a call for every `tokens` rows, all in one workspace, and returns the whole of y. Each
// call's residual is the result of the one before.
Matrix run_back_to_back(const Device &device, const MoeProblem &problem, int64_t tokens) {
    const MoeOperation op(device, problem.mixture);
    MoeCall whole(device, problem);
    ffk_args args = whole.args;
    std::deque<ffk_view> windows;
    for (const ffk_view **view : {&args.y, &args.x, &args.expert_ids, &args.expert_weights})
        if (*view) {
            *view = &windows.emplace_back(**view);
            windows.back().rows = tokens;
        }
    const Buffer workspace(device, op.workspace_bytes(tokens));
    args.workspace = workspace.data();
    args.workspace_bytes = workspace.size();
    const size_t used = op.explain(args).workspace_bytes;
    const PlacedMatrix damage(device, Matrix(I32, 1, 1));
    ffk_view previous;
    for (int64_t call = 0; call < problem.x.rows / tokens; call++) {
        if (call % 7 == 3)
            use_scratch(native_stream(device), workspace.data(), used,
                        static_cast<unsigned *>(damage.view.data));
        require(ffk_run(op.get(), device.stream(), &args));
        previous = *args.y;
        args.residual = &previous;
        for (ffk_view &view : windows)
            view.data = static_cast<char *>(view.data) + tokens * view.cols * size_of(view.type);
    }
    EXPECT_EQ(damage.read().at(0, 0), 0) << "bytes were written while another kernel used them";
    return whole.y().read();
}

TEST_P(MoeOrdering, CallsWithOtherIdsShareAWorkspaceWithForeignKernels) {
    const Device serial = open({.no_dependent_launch = true});
    const Mix plain{.experts = 8, .top_k = 3};
    const Mix routed{
        .form = Form::routed, .experts = 8, .shared_intermediate = 48, .shared_gate_type = BF16};
    const std::tuple<Case, Mix, int64_t> cases[] = {
        {with(aligned_expert, 1), plain, 1000},      {with(aligned_expert, 1), routed, 500},
        {with(aligned_expert, 4, E4M3), plain, 500}, {with(aligned_expert, 4), routed, 200},
        {with(aligned_expert, 130), plain, 50},      {with(ragged_expert, 2), plain, 200},
    };
    for (const auto &[recipe, mix, calls] : cases) {
        const MoeProblem problem = make_problem(with(recipe, recipe.tokens * calls), mix);
        const Matrix want = run_back_to_back(serial, problem, recipe.tokens);
        ASSERT_TRUE(all_near(want, 1, 1e6)) << describe(recipe, mix);
        EXPECT_TRUE(same_bits(run_back_to_back(device, problem, recipe.tokens), want))
            << describe(recipe, mix);
    }
}

TEST_P(MoeOrdering, RoutingWaitsForTheKernelThatWritesItsLogits) {
    const Problem seeded = make_problem({.tokens = 3, .inputs = 64, .norm_type = F32});
    const PlacedMatrix logits(device, seeded.x), bias(device, seeded.layer.norm);
    PlacedMatrix ids(device, Matrix(I32, 3, 4)), weights(device, Matrix(F32, 3, 4));
    const ffk_routing routing = describe_routing({}, &bias.view);
    EXPECT_TRUE(waits_for(
        device, {region_of("the logits", logits.view), region_of("the bias", bias.view)}, weights,
        [&] {
            return ffk_moe_route(device.stream(), &routing, &logits.view, &ids.view, &weights.view);
        }));
}

} // namespace
} // namespace ffk_test
