// How every build of the kernels rounds, decodes and encodes single values.
#include "tests/cpu_fallback/isa.h"
#include "tests/support/exact_reference.h"

#include <cmath>

namespace ffk_test {
namespace {

// One row that holds every code of a type of 8 or 16 bits.
Matrix every_code(ffk_type type) {
    Matrix codes(type, 1, int64_t{1} << (8 * size_of(type)));
    for (int64_t code = 0; code < codes.cols; code++)
        codes.set_bits(0, code, code);
    return codes;
}

// y is the activation of x. The exponential, a sum, a quotient and a product each round once, and
// a subnormal factor is off by up to a step before x multiplies it.
TEST_P(Isa, QuickSiluIsAccurateFromZeroToUnderflow) {
    Problem problem{.x = Matrix(F32, 2401, 1), .y_type = F32};
    problem.layer.up.matrix = Matrix(F32, 1, 1, 1);
    problem.layer.options.activation = FFK_ACTIVATION_SILU;
    Expected expected{.rows = problem.x.rows, .cols = 1};
    for (int64_t row = 0; row < problem.x.rows; row++) {
        problem.x.set(row, 0, static_cast<double>(row - 1200) / 10.01);
        const double x = problem.x.at(row, 0);
        const double y = x / (1 + std::exp(-x));
        expected.values.push_back(y);
        expected.bounds.push_back(4 * unit_roundoff(F32) * std::fabs(y) +
                                  (std::fabs(x) + 1) * smallest_step(F32));
    }
    EXPECT_TRUE(within_bounds(run(device, problem), expected));
}

TEST_P(Isa, OnlyBf16InstructionsOnLongRowsRoundAnInput) {
    for (const int64_t inputs : {255, 256}) {
        const Problem problem = make_problem({.inputs = inputs, .x_type = F32, .y_type = F32});
        Problem rounded = problem;
        rounded.x = dequantized(problem.x, BF16);
        EXPECT_EQ(bool(same_bits(run(device, problem), run(device, rounded))),
                  GetParam().isa == FFK_ISA_AVX512_BF16 && inputs == 256);
    }
}

// The worst case for bf16 instructions, since x, the intermediate and y are all rounded.
TEST_P(Isa, Bf16LayerKeepsItsStatedError) {
    const Problem problem = make_problem(
        {.tokens = 24, .inputs = 768, .intermediate = 768, .outputs = 768, .norm_type = BF16});
    EXPECT_TRUE(rows_within(run(device, problem), reference(problem, Pipeline::fused), 4e-3));
}

TEST_P(Isa, HugeScalesOfSmallCodesStayFinite) {
    for (const int64_t tokens : {1, 7}) {
        Problem problem{.x = Matrix(F32, tokens, 64, 1), .y_type = F32};
        problem.layer.up.matrix = Matrix(E4M3, 4, 64, 0x1p-9);
        problem.layer.up.matrix.add_scales(UE8M0, per_row, 0x1p127);
        EXPECT_TRUE(same_bits(run(device, problem), Matrix(F32, tokens, 4, 0x1p124)));
    }
}

TEST_P(Isa, DecodesAndEncodesEveryCode) {
    for (const ffk_type type : {F16, BF16, E4M3, I8}) {
        for (const double value : {1.0, -0.3, 0x1p-130, 0x1p125}) {
            Matrix codes = every_code(type);
            if (is_byte_type(type))
                codes.add_scales(F32, per_tensor, value);
            else if (value != 1)
                continue;
            for (const ffk_type y_type : float_types)
                EXPECT_TRUE(same_bits(dequantize(codes, y_type), dequantized(codes, y_type)))
                    << name_of(type) << " * " << value << " to " << name_of(y_type);
        }
    }
}

TEST_P(Isa, QuantizesEveryValueOfSixteenBits) {
    for (const ffk_type x_type : {F16, BF16}) {
        const Matrix values = every_code(x_type);
        const PlacedMatrix x(device, values);
        for (const Quantization &q : {Quantization{I8, 1}, Quantization{E4M3, 1},
                                      Quantization{I8, 0, 100}, Quantization{E4M3, 0, 700}}) {
            const Matrix want = quantized(values, q);
            PlacedMatrix y(device, want);
            y.fill_with_poison();
            const ffk_quantization desc{FFK_SIZED(ffk_quantization), .type = q.type,
                                        .static_scale = q.static_scale, .group_size = q.group_size};
            require(ffk_quantize(device.stream(), &desc, &x.view, &y.view));
            EXPECT_TRUE(same_bits(y.read(), want))
                << name_of(x_type) << " to " << name_of(q.type) << ", group " << q.group_size;
        }
    }
}

} // namespace
} // namespace ffk_test
