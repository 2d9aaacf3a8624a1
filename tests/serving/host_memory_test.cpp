// Runs whose views are in pinned or pageable memory.
#include "tests/moe/fixture.h"
#include "tests/serving/host_views.h"

namespace ffk_test {
namespace {

constexpr Case small_ffn{.inputs = 80, .intermediate = 48, .outputs = 80, .residual_type = BF16};

Layout in(const Layout &memory, Layout layout) {
    layout.memory = memory.memory;
    return layout;
}

Case all_in(const Layout &layout, Case recipe) {
    recipe.call.x = recipe.call.y = recipe.call.residual = layout;
    return recipe;
}

// Where a view lies matters to each kernel, but not to each of its variants.
template <typename Base> class OnFewPlans : public Base {
  protected:
    OnFewPlans() { this->plans = Plans::few; }
};

FFK_DEVICE_SUITE_OF(HostMemory, OnFewPlans<DeviceTest>);

TEST_P(HostMemory, QuickEveryView) {
    for (const Layout &memory : {pinned, pageable})
        for (const int64_t tokens : {1, 70}) {
            Case recipe = all_in(memory, with(small_ffn, tokens));
            recipe.make_exact();
            check(recipe);
        }
}

TEST_P(HostMemory, EachMixOfMemories) {
    for (const Layout &x : {Layout{}, pinned, pageable})
        for (const Layout &y : {Layout{}, pinned, pageable})
            for (const Layout &residual : {Layout{}, pinned, pageable})
                for (const int64_t tokens : {2, 40}) {
                    Case recipe = with(small_ffn, tokens);
                    recipe.call = {x, y, residual};
                    check(recipe);
                }
}

TEST_P(HostMemory, EachNumberOfTokens) {
    for (const Layout &memory : {pinned, pageable})
        for (const int64_t tokens : {1, 4, 16, 17, 130, 600}) {
            check(all_in(memory, with(small_ffn, tokens)));
            check(all_in(memory, {.tokens = tokens, .gated = false, .type = E4M3, .y_type = F32}));
        }
    expect_reached(all_kernels | tiled);
}

TEST_P(HostMemory, StridedAndUnaligned) {
    for (const Layout &memory : {pinned, pageable})
        for (const Layout &layout : {awkward, Layout{.padding = 8}})
            check_shapes(
                all_in(in(memory, layout), {.x_type = F32, .y_type = F16, .residual_type = BF16}));
}

TEST_P(HostMemory, InPlace) {
    for (const Layout &memory : {pinned, pageable})
        for (const InPlace in_place : {InPlace::x, InPlace::residual, InPlace::both})
            check_shapes(
                all_in(in(memory, {.padding = in_place == InPlace::both ? 8 : 0}),
                       {.norm_type = BF16, .residual_type = BF16, .call = {.in_place = in_place}}));
}

TEST_P(HostMemory, AnXWithScales) {
    for (const Layout &memory : {pinned, pageable})
        for (const Blocks &x_blocks : {per_row, per_tensor, Blocks{1, 128}})
            check_shapes({.type = E4M3,
                          .x_type = E4M3,
                          .x_blocks = x_blocks,
                          .call = {.x = in(memory, x_blocks.cols == 128 ? awkward : Layout{})}});
}

// Rows take turns in one buffer, so whatever copies y back must leave x's rows between them alone.
TEST_P(HostMemory, RowsOfXBetweenThoseOfY) {
    for (const Layout &memory : {pinned, pageable}) {
        const Problem problem = make_problem({.tokens = 40, .outputs = 128});
        const Operation op(device, problem.layer);
        Matrix both = poisoned(BF16, 80, 128), x_after(BF16, 40, 128), y_after = x_after;
        for (int64_t token = 0; token < 40; token++)
            both.copy_row(2 * token + 1, problem.x, token);
        const PlacedMatrix placed(device, both, memory);
        ffk_view y = placed.view;
        y.rows = 40;
        y.row_stride = 256;
        ffk_view x = y;
        x.data = static_cast<uint16_t *>(y.data) + 128;
        const ffk_args args{FFK_SIZED(ffk_args), .x = &x, .y = &y};
        require(ffk_run(op.get(), device.stream(), &args));
        both = placed.read();
        for (int64_t token = 0; token < 40; token++) {
            y_after.copy_row(token, both, 2 * token);
            x_after.copy_row(token, both, 2 * token + 1);
        }
        EXPECT_TRUE(same_bits(x_after, problem.x));
        EXPECT_TRUE(within_bounds(y_after, reference(problem, pipeline_of(op.explain(args)))));
    }
}

TEST_P(HostMemory, LongBatchesRunInChunks) {
    const int64_t tokens = device.is_gpu() ? 8192 + 137 : 600;
    for (const Layout &memory : {pinned, pageable}) {
        check(all_in(in(memory, {.padding = 8}), {.tokens = tokens,
                                                  .inputs = 32,
                                                  .intermediate = 16,
                                                  .outputs = 32,
                                                  .residual_type = BF16,
                                                  .call = {.in_place = InPlace::both}}));
        check(all_in(memory, {.tokens = tokens,
                              .inputs = 32,
                              .outputs = 9,
                              .x_type = I8,
                              .x_blocks = {1, 16},
                              .residual_type = F32}));
    }
}

// Megabytes each way, which a GPU may move in pieces.
TEST_P(HostMemory, WideRows) {
    for (const Layout &memory : {pinned, pageable})
        check(all_in(memory, {.tokens = 300,
                              .inputs = 2056,
                              .intermediate = 8,
                              .outputs = 2056,
                              .gated = false,
                              .x_type = F32,
                              .y_type = F32}));
}

TEST_P(HostMemory, InvariantWhereverTheViewsAre) {
    for (const int64_t tokens : {1, 70}) {
        Case recipe = with(small_ffn, tokens);
        recipe.options.batch_invariant = true;
        const Problem problem = make_problem(recipe);
        const Matrix want = Call(device, problem).run(Operation(device, problem.layer));
        ASSERT_TRUE(within_bounds(want, reference(problem, Pipeline::fused)));
        for (const Layout &memory : {pinned, pageable})
            walk(all_in(memory, recipe), problem,
                 [&](const Matrix &y, const ffk_plan_info &) { return same_bits(y, want); });
    }
}

FFK_DEVICE_SUITE_OF(HostMemoryWithExperts, OnFewPlans<MoeTest>);

TEST_P(HostMemoryWithExperts, QuickEveryView) {
    for (const Layout &memory : {pinned, pageable})
        for (const int64_t tokens : {1, 9}) {
            Case recipe = all_in(memory, with(small_ffn, tokens));
            recipe.make_exact();
            check(recipe, {.map_type = I64, .assignment = in(memory, {.exact = true})});
        }
}

TEST_P(HostMemoryWithExperts, EachForm) {
    for (const Layout &memory : {pinned, pageable})
        for (const Form form : forms) {
            const Layout layout = in(memory, is_summed(form) ? Layout{} : awkward);
            check_sizes(
                all_in(layout, {.intermediate = 1, .residual_type = is_summed(form) ? F32 : NONE}),
                {.form = form,
                 .top_k = 3,
                 .id_type = I64,
                 .map_type = I32,
                 .shared_intermediate = form == Form::routed ? 32 : 0,
                 .assignment = in(memory, awkward)});
        }
}

TEST_P(HostMemoryWithExperts, EachOfIdsWeightsAndMapAlone) {
    const MoeProblem problem = make_problem(with(small_ffn, 9), {.map_type = I32});
    const MoeOperation op(device, problem.mixture);
    const Expected expected = reference(problem, Pipeline::fused);
    for (const Layout &memory : {pinned, pageable}) {
        const MoeCall on_host(device, problem, {}, memory);
        for (const auto view :
             {&ffk_args::expert_ids, &ffk_args::expert_weights, &ffk_args::expert_map}) {
            MoeCall call(device, problem);
            call.args.*view = on_host.args.*view;
            EXPECT_TRUE(within_bounds(call.run(op), expected));
        }
    }
}

TEST_P(HostMemoryWithExperts, LongBatchesRunInChunks) {
    const Case expert{.inputs = 16, .intermediate = 16, .outputs = 16};
    for (const Layout &memory : {pinned, pageable})
        for (const Form form : {Form::summed, Form::unsummed_per_id, Form::grouped}) {
            const Mix mix{.form = form, .map_type = I32, .assignment = memory};
            Case recipe = all_in(memory, with(expert, longest_chunk(expert, mix) + 600));
            recipe.call.in_place = form == Form::summed ? InPlace::x : InPlace::no;
            check(recipe, mix);
        }
}

} // namespace
} // namespace ffk_test
