// Experts in each form, type and option, on every plan.
#include "tests/moe/fixture.h"

#include <algorithm>

namespace ffk_test {
namespace {

FFK_MOE_SUITE(Moe);

Case as_linear(Case recipe, bool gated) {
    recipe.intermediate = 0;
    recipe.gated = gated;
    return recipe;
}

// One more than a tile of 64 rows and of 128, and more than two of those.
const std::vector<int64_t> skewed_loads{65, 0, 300, 1, 0, 129};

TEST_P(Moe, QuickEachForm) {
    plans = Plans::few;
    for (const Form form : forms)
        for (Case recipe : {with(aligned_expert, 1), with(aligned_expert, 9), ragged_expert}) {
            recipe.make_exact();
            check(recipe, {.form = form, .assignment = {.exact = true}});
        }
    expect_reached(streaming | generic);
}

TEST_P(Moe, QuickEachWeightFormat) {
    plans = Plans::few;
    const auto check_format = [&](ffk_type type) {
        Case recipe = with({.inputs = 144, .outputs = 21, .type = type}, 11);
        recipe.make_exact();
        check(recipe, {.form = Form::unsummed, .experts = 3, .loads = {19, 0, 2}});
        expect_reached(streaming | generic);
    };
    std::ranges::for_each(weight_types, check_format);
    std::ranges::for_each(block_types, check_format);
}

TEST_P(Moe, QuickTiles) {
    plans = Plans::few;
    for (const auto &[form, type] : {std::pair{Form::summed, BF16}, {Form::grouped, F16}}) {
        Case recipe{.tokens = form == Form::summed ? 70 : 140,
                    .inputs = 72,
                    .intermediate = 40,
                    .outputs = 24,
                    .type = type,
                    .x_type = type,
                    .bias_type = F32};
        recipe.make_exact();
        check(recipe, {.form = form, .experts = 3, .loads = {1, 0, 129}});
        expect_reached(tiled);
    }
}

TEST_P(Moe, QuickEveryOptionAtOnce) {
    plans = Plans::few;
    for (const int64_t tokens : {1, 5})
        check({.tokens = tokens,
               .inputs = 144,
               .intermediate = 48,
               .outputs = 21,
               .type = E4M3,
               .gate_type = F16,
               .down_type = I8,
               .x_type = F32,
               .y_type = F16,
               .bias_type = BF16,
               .norm_type = F16,
               .residual_type = F32,
               .quantize_input = {E4M3, 0, 128, BF16},
               .quantize_intermediate = {I8},
               .placement = {.storage = FFK_STORAGE_BORROW}},
              {.form = Form::routed,
               .top_k = 3,
               .map_type = I64,
               .all_experts = 8,
               .router_type = F32,
               .routing = {FFK_SCORING_SIGMOID, true, 2.5F, 4, 2},
               .routing_bias_type = F32,
               .shared_intermediate = 32,
               .shared_gate_type = BF16,
               .weights = {Spacing::scattered},
               .scales = {Spacing::apart}});
}

TEST_P(Moe, EachForm) {
    for (const Form form : forms) {
        check_sizes({.intermediate = 1}, {.form = form, .top_k = 3});
        check_sizes({.intermediate = 1, .gated = false, .type = F16}, {.form = form});
    }
    expect_reached(streaming | generic | tiled);
}

TEST_P(Moe, EachFormOfALinear) {
    for (const Form form : forms)
        for (const bool gated : {false, true})
            if (form != Form::routed)
                check_sizes({.gated = gated, .bias_type = gated ? NONE : F32},
                            {.form = form, .top_k = 3});
    expect_reached(streaming | generic | tiled);
}

TEST_P(Moe, EachNumberOfTokens) {
    for (const int64_t tokens : {1, 2, 9, 17, 64, 130, 600})
        for (const Case &recipe : {with(aligned_expert, tokens), with(aligned_expert, tokens, E4M3),
                                   with(ragged_expert, tokens)})
            check(recipe, {.experts = 7, .top_k = 3});
    expect_reached(streaming | generic | tiled);
}

TEST_P(Moe, SkewedLoads) {
    for (const ffk_type type : {BF16, F16, F32, I8, Q4_0})
        check(with(aligned_expert, 250, type), {.experts = 6, .loads = skewed_loads});
    for (const Form form : {Form::unsummed, Form::grouped, Form::unsummed_per_id}) {
        const int64_t tokens = form == Form::grouped ? 500 : 250;
        const Mix mix{.form = form, .experts = 6, .loads = skewed_loads};
        check(with(aligned_expert, tokens), mix);
        check(as_linear(with(aligned_expert, tokens), form == Form::unsummed), mix);
        check(with(ragged_expert, tokens), mix);
    }
    expect_reached(streaming | generic | tiled);
}

TEST_P(Moe, EveryIdNamesOneExpert) {
    for (const int64_t tokens : {1, 9, 130})
        for (const std::vector<int64_t> &loads :
             {std::vector<int64_t>{3 * tokens}, {0, 0, 0, 0, 3 * tokens}})
            check(with(aligned_expert, tokens), {.top_k = 3, .loads = loads});
}

// Long rows invite plans that share out k.
TEST_P(Moe, LongRows) {
    for (const ffk_type type : {BF16, E4M3, Q8_0})
        for (const int64_t tokens : {1, 5, 40}) {
            const Mix mix{.experts = 3};
            check(with({.inputs = 4240, .intermediate = 16, .outputs = 24}, tokens, type), mix);
            check(with({.inputs = 16, .intermediate = 2064, .outputs = 24}, tokens, type), mix);
        }
}

// More tiles than the card has multiprocessors, so that a block goes from one expert to another.
TEST_P(Moe, ManyTiles) {
    check({.tokens = 300, .inputs = 72, .outputs = 264, .gated = false},
          {.experts = 90, .top_k = 8});
    check({.tokens = 300, .inputs = 24, .intermediate = 136, .outputs = 24, .type = F16},
          {.experts = 150, .top_k = 8});
    expect_reached(streaming | tiled);
}

TEST_P(Moe, TheMostExperts) {
    const Case tiny{.inputs = 16, .intermediate = 8, .outputs = 8};
    plans = Plans::few;
    for (const Form form : {Form::summed, Form::routed, Form::grouped})
        for (const int64_t tokens : {1, form == Form::routed ? 20 : 700}) {
            const Mix mix{.form = form, .experts = FFK_MAX_EXPERTS, .top_k = 8};
            MoeProblem problem = make_problem(with(tiny, tokens), mix);
            if (problem.given.ids)
                problem.given.ids.values.back() = FFK_MAX_EXPERTS - 1;
            check(with(tiny, tokens), mix, problem);
        }
}

TEST_P(Moe, TheMostSlotsAndTheFewestExperts) {
    const Case tiny{.inputs = 16, .intermediate = 8, .outputs = 8, .y_type = F32};
    plans = Plans::few;
    for (const int64_t tokens : {1, 3}) {
        for (const int32_t top_k : {33, FFK_MAX_EXPERTS})
            check(with(tiny, tokens), {.experts = 40, .top_k = top_k});
        for (const Form form : forms)
            check(with(tiny, tokens), {.form = form, .experts = 1, .top_k = 1});
    }
}

TEST_P(Moe, EachWeightType) {
    for (const ffk_type type : weight_types) {
        check_sizes({.intermediate = 1, .type = type}, {});
        expect_reached(streaming | generic);
    }
}

TEST_P(Moe, EachBlockFormat) {
    for (const ffk_type type : block_types) {
        for (const int64_t tokens : {1, 21})
            check(with(aligned_expert, tokens, type), {.experts = 3});
        expect_reached(streaming | generic);
    }
}

// Each expert has its own zero points, global scale and group index, wherever it lies.
TEST_P(Moe, QuickExtrasOfEachExpert) {
    plans = Plans::few;
    int turn = 0;
    for (const Spacing spacing :
         {Spacing::stacked, Spacing::even, Spacing::scattered, Spacing::apart})
        for (const ffk_storage storage : {FFK_STORAGE_COPY, FFK_STORAGE_BORROW}) {
            Case recipe = with(aligned_expert, turn % 3 ? 1 : 9, turn % 4 == 2 ? U8 : U4);
            recipe.blocks = {1, 32};
            recipe.extras = {turn % 2 ? FFK_ZEROS_GPTQ_V1 : FFK_ZEROS_BYTES, turn % 3 - 1,
                             turn % 4 < 2};
            recipe.placement = {.storage = storage,
                                .layout = {.padding = turn % 2},
                                .scale_layout = {.transposed = turn % 3 == 0}};
            recipe.make_exact();
            check(recipe, {.experts = 3, .scales = {spacing}});
            turn++;
        }
}

TEST_P(Moe, EachGroupedFormatWithAGlobalScale) {
    for (const ffk_type type : {U4, U8, E2M1, NVFP4, E4M3})
        for (const int64_t tokens : {1, 21}) {
            Case recipe = with(aligned_expert, tokens, type);
            recipe.blocks = {1, type == E2M1 ? 16 : 32};
            recipe.scale_type = type == E2M1 ? E4M3 : BF16;
            recipe.extras.global_power = tokens == 1 ? 1 : -1;
            check(recipe,
                  {.experts = 3, .weights = {tokens == 1 ? Spacing::reversed : Spacing::stacked}});
        }
}

TEST_P(Moe, ExpertsInTheLayoutsOfGptqAndAwq) {
    for (const bool awq : {false, true})
        for (const Stacking stacking : {Stacking{}, {Spacing::stacked, 4}, {Spacing::apart}}) {
            Case recipe = with(aligned_expert, 5, U4);
            recipe.blocks = {1, 32};
            recipe.scale_type = F16;
            recipe.extras.zeros = awq ? FFK_ZEROS_AWQ : FFK_ZEROS_GPTQ_V1;
            recipe.placement.layout.order = awq ? FFK_LAYOUT_AWQ : FFK_LAYOUT_GPTQ;
            recipe.placement.scale_layout.transposed = true;
            check(recipe, {.experts = 3, .weights = stacking, .scales = stacking});
        }
}

TEST_P(Moe, EachLayoutOfScales) {
    for (const Blocks &blocks : {per_row, per_tensor, Blocks{1, 128}, Blocks{16, 20, 5, 7}})
        check_sizes({.intermediate = 1,
                     .type = blocks.rows == 1 ? I8 : E4M3,
                     .blocks = blocks,
                     .scale_type = blocks.cols == 128  ? UE8M0
                                   : blocks.rows == 16 ? F16
                                                       : F32},
                    {});
}

TEST_P(Moe, MixedWeightTypes) {
    for (const Form form : {Form::summed, Form::unsummed, Form::grouped}) {
        check_sizes({.intermediate = 1, .gate_type = E4M3, .down_type = F16, .bias_type = F32},
                    {.form = form});
        check_sizes({.type = F32, .gate_type = BF16, .norm_type = BF16}, {.form = form});
    }
    check({.tokens = 9, .inputs = 256, .intermediate = 256, .type = Q4_K, .down_type = Q6_K},
          {.experts = 3});
    check({.tokens = 9, .intermediate = 64, .type = MXFP4, .gate_type = Q8_0}, {});
}

TEST_P(Moe, EachTypeOfXAndYAndOfTheWeightsOfIds) {
    for (const ffk_type type : {BF16, F16, F32})
        for (const ffk_type io_type : float_types)
            check_sizes(
                {.intermediate = 1, .type = type, .x_type = io_type, .y_type = io_type},
                {.form = type == F16 ? Form::unsummed : Form::summed, .weight_type = io_type});
}

TEST_P(Moe, EachActivation) {
    for (const ffk_activation activation : activations)
        for (const int64_t tokens : {1, 40}) {
            Case recipe = with(aligned_expert, tokens);
            recipe.x_deviation = 4;
            recipe.options.activation = activation;
            check(recipe, {});
        }
}

TEST_P(Moe, Biases) {
    for (const ffk_type bias_type : float_types)
        check_sizes({.intermediate = 1,
                     .type = bias_type == F16 ? E4M3 : BF16,
                     .bias_type = bias_type,
                     .placement = {.storage = FFK_STORAGE_BORROW, .layout = {.padding = 16}}},
                    {.form = bias_type == F32 ? Form::grouped : Form::summed});
}

TEST_P(Moe, RmsNorm) {
    for (const Form form : forms)
        check_sizes({.intermediate = 1, .x_deviation = 30, .norm_type = BF16}, {.form = form});
    for (const ffk_type type : {F16, F32, I8, Q4_0})
        check_sizes({.intermediate = 1,
                     .type = type,
                     .x_type = F16,
                     .x_deviation = 0.1,
                     .norm_type = F16,
                     .options = {.norm_epsilon = 0.01F, .norm_offset = 1}},
                    {});
}

TEST_P(Moe, Residual) {
    for (const Form form : {Form::summed, Form::routed, Form::summed_per_id})
        check_sizes({.intermediate = 1, .residual_type = form == Form::summed ? BF16 : F32},
                    {.form = form});
    check_sizes({.gated = false, .residual_type = F16}, {});
}

TEST_P(Moe, InPlace) {
    for (const InPlace in_place : {InPlace::x, InPlace::residual, InPlace::both}) {
        const Case recipe{.intermediate = 1,
                          .norm_type = in_place == InPlace::both ? BF16 : NONE,
                          .residual_type = BF16,
                          .call = {.in_place = in_place}};
        check_sizes(recipe, {});
        check_sizes(recipe,
                    {.form = Form::routed, .shared_intermediate = 48, .shared_gate_type = BF16});
    }
}

TEST_P(Moe, StridedAndUnalignedActivations) {
    for (const Layout &layout : {awkward, Layout{.padding = 8}})
        for (const Form form : {Form::summed, Form::unsummed_per_id, Form::grouped})
            check_sizes({.intermediate = 1,
                         .residual_type = is_summed(form) ? BF16 : NONE,
                         .call = {layout, layout, layout}},
                        {.form = form});
}

// Only in f32 is the intermediate precise enough for most of its codes to be certain.
TEST_P(Moe, RoundedActivations) {
    const QuantizationCase roundings[] = {
        {I8}, {E4M3, 0, 128}, {I8, 0, 20, BF16}, {E4M3, 0.004F}, {I8, 0.03F, 0, F32}};
    for (const QuantizationCase &rounding : roundings) {
        check_sizes({.type = rounding.type,
                     .blocks = rounding.type == I8 ? per_row : Blocks{},
                     .quantize_input = rounding},
                    {.form = Form::unsummed});
        check_sizes(
            {.intermediate = 1, .type = F32, .y_type = F32, .quantize_intermediate = rounding}, {});
    }
    for (const Form form : {Form::summed, Form::routed, Form::grouped})
        check_sizes({.intermediate = 1,
                     .type = I8,
                     .blocks = per_row,
                     .quantize_input = {I8},
                     .quantize_intermediate = {I8}},
                    {.form = form});
    check_sizes({.type = Q4_0, .norm_type = BF16, .quantize_input = int8_groups}, {});
}

TEST_P(Moe, AnXThatIsRoundedAlready) {
    for (const Form form : forms)
        check_sizes({.intermediate = 1, .type = I8, .blocks = per_row, .x_type = I8},
                    {.form = form, .shared_intermediate = form == Form::routed ? 32 : 0});
    for (const Blocks &x_blocks : {Blocks{1, 128}, per_tensor})
        for (const ffk_type type : {E4M3, BF16})
            check_sizes({.intermediate = 1,
                         .type = type,
                         .x_type = E4M3,
                         .x_blocks = x_blocks,
                         .quantize_input = {I8, 2.0F}},
                        {});
}

TEST_P(Moe, ARouterWithEachOption) {
    const Mix mixes[] = {
        {},
        {.router_type = F32, .routing = {.renormalize = true}},
        {.router_type = F16, .routing = {FFK_SCORING_SIGMOID, false, 0.5F}},
        {.router_type = E4M3, .routing_bias_type = BF16},
        {.routing = {.groups = 3, .top_groups = 1}},
        {.router_type = F32,
         .routing = {FFK_SCORING_SIGMOID, true, 2.5F, 4, 2},
         .routing_bias_type = F32},
    };
    for (Mix mix : mixes) {
        mix.form = Form::routed;
        mix.experts = 12;
        mix.top_k = 3;
        check_sizes({.intermediate = 1, .bias_type = mix.routing.renormalize ? F32 : NONE}, mix);
    }
    check(with(aligned_expert, 9, Q8_0), {.form = Form::routed, .top_k = 5, .router_type = Q8_0});
    check(with(aligned_expert, 600), {.form = Form::routed, .experts = 16});
}

TEST_P(Moe, IdsThatAreGivenOverrideTheRouter) {
    for (const Form form : {Form::summed, Form::unsummed, Form::grouped})
        check(with(aligned_expert, 9), {.form = form, .router_type = BF16});
}

// In f32 the bounds are tight enough to show a router or a gate that saw a rounded x.
TEST_P(Moe, TheRouterAndTheSharedGateTakeTheNormAndNoOtherOption) {
    for (const int64_t tokens : {1, 9})
        check({.tokens = tokens,
               .intermediate = 32,
               .type = F32,
               .x_type = F32,
               .y_type = F32,
               .x_deviation = 5,
               .norm_type = F32,
               .quantize_input = {.type = I8, .static_scale = 0.5F},
               .options = {.activation = FFK_ACTIVATION_RELU}},
              {.form = Form::routed,
               .router_type = F32,
               .shared_intermediate = 16,
               .shared_gate_type = F32});
}

TEST_P(Moe, ASharedExpert) {
    for (const Form form : {Form::summed, Form::routed})
        for (const ffk_type gate_type : {NONE, BF16})
            check_sizes({.intermediate = 1,
                         .bias_type = gate_type,
                         .norm_type = form == Form::routed ? BF16 : NONE,
                         .residual_type = gate_type},
                        {.form = form, .shared_intermediate = 112, .shared_gate_type = gate_type});
    check_sizes({.intermediate = 1, .type = Q4_0, .options = {FFK_ACTIVATION_GELU_TANH}},
                {.shared_intermediate = 37, .shared_type = F16, .shared_gate_type = F32});
}

TEST_P(Moe, ASharedExpertWithOptionsOfItsOwn) {
    Case recipe = aligned_expert;
    recipe.options.activation = FFK_ACTIVATION_RELU;
    recipe.quantize_input = {.type = I8, .static_scale = 0.25F};
    Case own = aligned_expert;
    own.gated = false;
    own.options.activation = FFK_ACTIVATION_GELU_ERF;
    const Mix mix{.shared_gate_type = BF16};
    for (const int64_t tokens : {1, 9, 70}) {
        MoeProblem problem = make_problem(with(recipe, tokens), mix);
        problem.mixture.shared = make_problem(own).layer;
        problem.mixture.shared_has_options = true;
        check(with(recipe, tokens), mix, problem);
    }
}

TEST_P(Moe, OnlySumsGetTheSharedExpert) {
    for (const Form form : {Form::unsummed, Form::grouped, Form::unsummed_per_id})
        for (const int64_t tokens : {1, 9})
            check(with(aligned_expert, tokens),
                  {.form = form, .shared_intermediate = 48, .shared_gate_type = BF16});
}

// A layer of Qwen3-30B's shape, with fewer experts, against the bounds of docs/formats.md.
TEST_P(Moe, LargeModelLayer) {
    plans = Plans::few;
    for (const auto &[type, tokens] : {std::pair{BF16, 1}, {BF16, 512}, {E4M3, 16}, {Q4_K, 4}}) {
        const Case recipe{
            .tokens = tokens, .inputs = 2048, .intermediate = 768, .outputs = 2048, .type = type};
        const Mix mix{.form = Form::routed, .experts = 16, .top_k = 4};
        const MoeProblem problem = make_problem(recipe, mix);
        const Expected expected = reference(problem, Pipeline::fused);
        walk(recipe, mix, problem, [&](const Matrix &y, const ffk_plan_info &) {
            const AssertionResult each = within_bounds(y, expected);
            return each ? rows_within(y, expected, recipe.type == BF16 ? 4e-3 : 1e-2) : each;
        });
    }
}

} // namespace
} // namespace ffk_test
