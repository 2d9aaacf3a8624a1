// Layers whose activations are 8-bit: rounded by the caller, or by the layer.
#include "tests/support/fixture.h"

namespace ffk_test {
namespace {

FFK_DEVICE_SUITE(QuantizedInput);

TEST_P(QuantizedInput, QuickGivenAndFused) {
    plans = Plans::few;
    check({.tokens = 5,
           .inputs = 320,
           .outputs = 21,
           .type = E4M3,
           .x_type = E4M3,
           .x_blocks = {1, 128}});
    check({.tokens = 17,
           .inputs = 320,
           .outputs = 21,
           .type = I8,
           .blocks = per_row,
           .quantize_input = {.type = I8, .smoothing_type = F32}});
}

TEST_P(QuantizedInput, QuickInt8TimesInt8) {
    plans = Plans::few;
    for (const int64_t tokens : {3, 11})
        check({.tokens = tokens,
               .inputs = 336,
               .outputs = 21,
               .type = I8,
               .blocks = per_row,
               .quantize_input = {I8}});
}

TEST_P(QuantizedInput, GivenByTheCaller) {
    for (const ffk_type type : byte_types)
        for (const Blocks &x_blocks : {per_row, per_tensor, Blocks{1, 128}, Blocks{1, 20}})
            check_shapes({.type = type,
                          .blocks = type == I8 ? per_row : Blocks{},
                          .x_type = type,
                          .x_blocks = x_blocks});
    expect_reached(all_kernels);
}

TEST_P(QuantizedInput, GivenByTheCallerToEachWeightType) {
    for (const ffk_type type : weight_types)
        for (const ffk_type x_type : byte_types)
            for (const Layout &layout : {Layout{}, awkward})
                check({.tokens = 19,
                       .inputs = 320,
                       .type = type,
                       .x_type = x_type,
                       .y_type = F32,
                       .x_blocks = {1, 64},
                       .norm_type = layout.offset ? BF16 : NONE,
                       .call = {.x = layout}});
    expect_reached(all_kernels);
}

TEST_P(QuantizedInput, IsNeitherSmoothedNorRoundedAgain) {
    check_shapes({.type = I8, .x_type = I8, .quantize_input = {E4M3, 2.0F, 0, F32}});
}

// The static scale is small enough that some values are clamped.
const QuantizationCase roundings[] = {
    {I8},          {E4M3},         {I8, 0, 32},      {E4M3, 0, 128},     {I8, 0, 20},
    {I8, 0.0125F}, {E4M3, 0.004F}, {I8, 0, 0, BF16}, {E4M3, 0, 64, F16}, {I8, 0.03F, 0, F32}};

TEST_P(QuantizedInput, RoundedByTheLayer) {
    for (const QuantizationCase &rounding : roundings)
        for (const ffk_type norm_type : {NONE, BF16})
            check_shapes({.type = rounding.type,
                          .blocks = rounding.type == I8 ? per_row : Blocks{},
                          .x_deviation = norm_type ? 5.0 : 1.0,
                          .norm_type = norm_type,
                          .quantize_input = rounding});
    expect_reached(all_kernels);
}

// Only in f32 is the intermediate precise enough for most of its codes to be certain.
TEST_P(QuantizedInput, IntermediateRoundedByTheLayer) {
    for (const QuantizationCase &rounding : roundings) {
        check_shapes({.type = F32, .y_type = F32, .quantize_intermediate = rounding});
        check({.tokens = 19,
               .intermediate = 320,
               .type = rounding.type,
               .quantize_input = rounding,
               .quantize_intermediate = rounding});
    }
    expect_reached(all_kernels);
}

TEST_P(QuantizedInput, OneScaleForAVeryLongRow) {
    for (const int64_t tokens : {1, 17}) {
        const Case recipe{.tokens = tokens,
                          .inputs = 16384,
                          .outputs = 19,
                          .type = I8,
                          .blocks = per_row,
                          .quantize_input = {I8}};
        Problem problem = make_problem(recipe);
        for (int64_t token = 0; token < tokens; token++)
            problem.x.set(token, 16383 - 1000 * token, 40);
        check(recipe, problem);
    }
    expect_reached(all_kernels);
}

} // namespace
} // namespace ffk_test
