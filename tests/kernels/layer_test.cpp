// Linears and ffns with each type and option, on every plan.
#include "tests/support/fixture.h"

namespace ffk_test {
namespace {

FFK_DEVICE_SUITE(Layers);

TEST_P(Layers, QuickEachWeightType) {
    plans = Plans::few;
    for (const ffk_type type : weight_types) {
        check({.tokens = 3, .inputs = 576, .outputs = 21, .gated = false, .type = type});
        check({.tokens = 19, .inputs = 320, .intermediate = 64, .outputs = 37, .type = type});
        expect_reached(all_kernels);
    }
}

TEST_P(Layers, QuickInputsThatNeedNoConversion) {
    plans = Plans::few;
    for (const ffk_type type : weight_types) {
        const ffk_type x_type = is_byte_type(type) ? F16 : type;
        for (const int64_t tokens : {3, 11})
            for (const ffk_type norm_type : {NONE, x_type})
                check({.tokens = tokens,
                       .inputs = 336,
                       .outputs = 21,
                       .type = type,
                       .x_type = x_type,
                       .norm_type = norm_type});
    }
}

TEST_P(Layers, QuickEveryOptionAtOnce) {
    plans = Plans::few;
    Case recipe{.tokens = 5,
                .inputs = 320,
                .intermediate = 64,
                .outputs = 37,
                .type = E4M3,
                .gate_type = F16,
                .down_type = I8,
                .x_type = F32,
                .y_type = F16,
                .bias_type = BF16,
                .norm_type = F16,
                .residual_type = F32,
                .quantize_input = {E4M3, 0, 128, BF16},
                .quantize_intermediate = {I8}};
    check(recipe);
    recipe.inputs = 45;
    recipe.intermediate = 19;
    recipe.placement = {.storage = FFK_STORAGE_BORROW, .layout = awkward};
    recipe.call = {awkward, awkward, awkward};
    check(recipe);
    expect_reached(all_kernels);
}

TEST_P(Layers, EachWeightTypeWithEachTypeOfXAndY) {
    for (const ffk_type type : weight_types) {
        for (const ffk_type x_type : float_types)
            for (const ffk_type y_type : float_types)
                for (const bool gated : {false, true})
                    check({.tokens = gated ? 19 : 17,
                           .inputs = 192,
                           .outputs = 43,
                           .gated = gated,
                           .type = type,
                           .x_type = x_type,
                           .y_type = y_type});
        for (const ffk_type io_type : float_types)
            check_shapes({.type = type, .x_type = io_type, .y_type = io_type});
        expect_reached(all_kernels);
    }
}

TEST_P(Layers, EachActivation) {
    for (const ffk_activation activation : activations) {
        const Options options{.activation = activation};
        check_shapes({.x_deviation = 4, .options = options});
        if (!is_clamped(activation))
            check_shapes({.gated = false, .x_deviation = 4, .options = options});
    }
    expect_reached(all_kernels);
}

// One weight of 1 hands each argument to the activation exactly, and f32 shows all of its error.
TEST_P(Layers, EachActivationOverItsWholeRange) {
    for (const ffk_activation activation : activations)
        for (const double step : {0.05, 1.0, 1e4}) {
            const Case recipe{.tokens = 401,
                              .inputs = 1,
                              .outputs = 1,
                              .type = F32,
                              .x_type = F32,
                              .y_type = F32,
                              .options = {.activation = activation}};
            Problem problem = make_unit_problem(recipe);
            for (int token = 0; token < recipe.tokens; token++)
                problem.x.set(token, 0, (token - 200) * step);
            check(recipe, problem);
        }
}

TEST_P(Layers, ClampedSwigluWithItsOwnAlphaAndLimit) {
    check_shapes({.type = F16, .options = {FFK_ACTIVATION_SWIGLU_CLAMPED, 0.6F, 0.75F}});
    check_shapes({.type = F16, .options = {FFK_ACTIVATION_SILU_CLAMPED, 0.6F, 0.75F}});
}

TEST_P(Layers, Biases) {
    for (const ffk_type bias_type : float_types)
        for (const bool gated : {false, true})
            check_shapes({.gated = gated, .type = gated ? BF16 : E4M3, .bias_type = bias_type});
    expect_reached(all_kernels);
}

TEST_P(Layers, ABiasOnOneMatrixOnly) {
    const Case recipe{.tokens = 19, .intermediate = 64, .bias_type = F32};
    const Problem biased = make_problem(recipe);
    for (Weights Layer::*const kept : {&Layer::gate, &Layer::up, &Layer::down}) {
        Problem problem = biased;
        problem.layer.gate.bias = problem.layer.up.bias = problem.layer.down.bias = {};
        problem.layer.*kept = biased.layer.*kept;
        check(recipe, problem);
    }
}

TEST_P(Layers, RmsNorm) {
    for (const ffk_type type : weight_types)
        check_shapes({.type = type, .x_deviation = 30, .bias_type = F32, .norm_type = BF16});
    for (const ffk_type io_type : {F32, F16})
        check_shapes({.gated = false,
                      .x_type = io_type,
                      .norm_type = io_type,
                      .options = {.norm_offset = 1}});
    expect_reached(all_kernels);
}

TEST_P(Layers, RmsNormInTheTypeOfX) {
    for (const ffk_type type : weight_types)
        for (const ffk_type x_type : float_types)
            for (const auto &[tokens, offset] :
                 {std::pair{3, 0.0F}, {5, 1.0F}, {11, 1.0F}, {13, 0.5F}})
                check({.tokens = tokens,
                       .inputs = 592,
                       .type = type,
                       .x_type = x_type,
                       .y_type = F32,
                       .norm_type = x_type,
                       .options = {.norm_offset = offset}});
    expect_reached(streaming | generic);
}

// Before the norm's factor brings it back, x times the weight leaves the range of f16.
TEST_P(Layers, RmsNormAtBothEndsOfF16) {
    for (const ffk_type type : {F16, E4M3})
        for (const double deviation : {1e-6, 15000.0})
            check({.tokens = 17,
                   .inputs = 1024,
                   .type = type,
                   .x_type = F16,
                   .y_type = F32,
                   .x_deviation = deviation,
                   .norm_type = F16,
                   .options = {.norm_epsilon = 1e-12F}});
}

TEST_P(Layers, RmsNormEpsilon) {
    check_shapes({.x_deviation = 1e-3, .norm_type = F32});
    check_shapes({.type = F16, .norm_type = F32, .options = {.norm_epsilon = 0.5F}});
}

TEST_P(Layers, Residual) {
    for (const ffk_type type : float_types) {
        check_shapes({.gated = false, .y_type = type, .residual_type = BF16});
        check_shapes({.type = F16, .residual_type = type});
    }
    expect_reached(all_kernels);
}

TEST_P(Layers, InPlace) {
    for (const ffk_type type : {BF16, F32})
        for (const InPlace in_place : {InPlace::x, InPlace::residual, InPlace::both})
            check_shapes({.type = type,
                          .x_type = type,
                          .y_type = type,
                          .norm_type = in_place == InPlace::both ? type : NONE,
                          .residual_type = type,
                          .call = {.in_place = in_place}});
    expect_reached(all_kernels);
}

TEST_P(Layers, MixedWeightTypes) {
    for (const ffk_type type : weight_types)
        for (const ffk_type other : weight_types) {
            Case recipe{.tokens = 19, .intermediate = 192, .type = type, .down_type = other};
            check(recipe);
            recipe.gate_type = other;
            recipe.down_type = NONE;
            recipe.bias_type = recipe.norm_type = BF16;
            check(recipe);
        }
    check_shapes({.gate_type = E4M3, .residual_type = BF16});
    expect_reached(all_kernels);
}

TEST_P(Layers, StridedAndUnalignedActivations) {
    const Layout layouts[] = {awkward, {.padding = 8}, {.offset = 2}, {.offset = 4, .padding = 4}};
    for (const Layout &layout : layouts)
        for (const ffk_type type : {BF16, F32})
            check_shapes({.gated = type == F32,
                          .x_type = type,
                          .y_type = type,
                          .residual_type = type == F32 ? F16 : NONE,
                          .call = {layout, layout, layout}});
    expect_reached(all_kernels);
}

TEST_P(Layers, PinnedMemory) {
    const Layout pinned{.memory = FFK_MEMORY_PINNED};
    check({.tokens = 19,
           .intermediate = 64,
           .residual_type = BF16,
           .placement = {.storage = FFK_STORAGE_BORROW, .layout = pinned},
           .call = {pinned, pinned, pinned}});
}

TEST_P(Layers, InputsFarOutsideTheRangeOfF16) {
    for (const ffk_type type : {F16, E4M3, I8})
        for (const double deviation : {1e-9, 1e9})
            check({.tokens = 19,
                   .intermediate = 64,
                   .type = type,
                   .x_type = F32,
                   .y_type = F32,
                   .x_deviation = deviation});
}

} // namespace
} // namespace ffk_test
