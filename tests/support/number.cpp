#include "tests/support/number.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>
#include <string>

namespace ffk_test {
namespace {

enum class Kind {
    floating,
    byte,
    block,
    grouped,
    other
};

struct Format {
    ffk_type type;
    const char *name;
    Kind kind;
    int values, bytes, alignment;
    int fraction_bits = 0;
    int min_exponent = 0;      // Of a normal value.
    uint32_t largest_code = 0; // That of the largest finite value.
    bool has_infinity = false;

    uint32_t sign_bit() const { return 1U << (8 * bytes / values - 1); }
};

// In the order of ffk_type.
constexpr Format formats[] = {
    {NONE, "none", Kind::other, 1, 0, 0},
    {F32, "f32", Kind::floating, 1, 4, 4, 23, -126, 0x7F7FFFFF, true},
    {F16, "f16", Kind::floating, 1, 2, 2, 10, -14, 0x7BFF, true},
    {BF16, "bf16", Kind::floating, 1, 2, 2, 7, -126, 0x7F7F, true},
    {E4M3, "e4m3", Kind::byte, 1, 1, 1, 3, -6, 0x7E, false},
    {I8, "i8", Kind::byte, 1, 1, 1},
    {UE8M0, "ue8m0", Kind::other, 1, 1, 1},
    {I32, "i32", Kind::other, 1, 4, 4},
    {Q4_0, "q4_0", Kind::block, 32, 18, 2},
    {Q4_1, "q4_1", Kind::block, 32, 20, 2},
    {Q5_0, "q5_0", Kind::block, 32, 22, 2},
    {Q5_1, "q5_1", Kind::block, 32, 24, 2},
    {Q8_0, "q8_0", Kind::block, 32, 34, 2},
    {Q4_K, "q4_k", Kind::block, 256, 144, 2},
    {Q5_K, "q5_k", Kind::block, 256, 176, 2},
    {Q6_K, "q6_k", Kind::block, 256, 210, 2},
    {MXFP4, "mxfp4", Kind::block, 32, 17, 1},
    {I64, "i64", Kind::other, 1, 8, 8},
    {Q2_K, "q2_k", Kind::block, 256, 84, 2},
    {Q3_K, "q3_k", Kind::block, 256, 110, 2},
    {IQ4_NL, "iq4_nl", Kind::block, 32, 18, 2},
    {IQ4_XS, "iq4_xs", Kind::block, 256, 136, 2},
    {NVFP4, "nvfp4", Kind::block, 64, 36, 2},
    {U4, "u4", Kind::grouped, 2, 1, 1},
    {U8, "u8", Kind::grouped, 1, 1, 1},
    {E2M1, "e2m1", Kind::grouped, 2, 1, 1, 1, 0, 7, false},
};

[[noreturn]] void lacks(const char *what, ffk_type type) {
    throw std::logic_error(std::string("tests/support/number.cpp has no ") + what + " for type " +
                           std::to_string(type));
}

const Format &format_of(ffk_type type) {
    if (size_t(type) >= std::size(formats) || formats[type].type != type)
        lacks("row", type);
    return formats[type];
}

const Format &float_format_of(ffk_type type) {
    if (format_of(type).fraction_bits == 0)
        lacks("floating-point layout", type);
    return formats[type];
}

double power_of_two(int exponent) {
    return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

int exponent_of(double magnitude) {
    return static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> 52) - 1023;
}

// Codes count steps: 2^fraction_bits of them lead from each power of two to the next.
double decode_float(const Format &format, uint32_t bits) {
    const uint32_t code = bits & (format.sign_bit() - 1);
    const double sign = bits == code ? 1 : -1;
    if (code > format.largest_code)
        return format.has_infinity && code == format.largest_code + 1 ? sign * INFINITY : NAN;
    const uint32_t binade = std::max(code >> format.fraction_bits, 1U) - 1;
    const uint32_t steps = code - (binade << format.fraction_bits);
    const int exponent = static_cast<int>(binade) + format.min_exponent;
    return sign * steps * power_of_two(exponent - format.fraction_bits);
}

uint32_t encode_float(const Format &format, double value) {
    if (std::isnan(value))
        return format.sign_bit() - 1;
    const double magnitude = std::min(std::fabs(value), 0x1p200);
    const int exponent = std::max(exponent_of(magnitude), format.min_exponent);
    const double steps = std::rint(magnitude * power_of_two(format.fraction_bits - exponent));
    const int64_t binade = exponent - format.min_exponent;
    const int64_t code = std::min<int64_t>((binade << format.fraction_bits) + int64_t(steps),
                                           format.largest_code + format.has_infinity);
    return static_cast<uint32_t>(code) | (std::signbit(value) ? format.sign_bit() : 0);
}

uint32_t encode_integer(double whole, double lowest, double highest) {
    return std::isnan(whole) ? 0 : uint32_t(int32_t(std::clamp(whole, lowest, highest)));
}

} // namespace

std::vector<ffk_type> types_with(bool ffk_type_info::*property) {
    std::vector<ffk_type> types;
    for (int type = 1; const ffk_type_info *info = ffk_type_describe(ffk_type(type)); type++)
        if (!property || info->*property)
            types.push_back(ffk_type(type));
    return types;
}

std::vector<ffk_type> scaled_types(bool grouped) {
    std::vector<ffk_type> types = types_with(&ffk_type_info::needs_scales);
    std::erase_if(types, [=](ffk_type type) { return is_byte_type(type) == grouped; });
    return types;
}

bool is_grouped_type(ffk_type type) {
    return format_of(type).kind == Kind::grouped;
}

bool is_byte_type(ffk_type type) {
    return format_of(type).kind == Kind::byte;
}

bool is_float_type(ffk_type type) {
    return format_of(type).kind == Kind::floating;
}

bool is_block_type(ffk_type type) {
    return format_of(type).kind == Kind::block;
}

int64_t block_values(ffk_type type) {
    return format_of(type).values;
}

const char *name_of(ffk_type type) {
    return format_of(type).name;
}

int64_t size_of(ffk_type type) {
    return format_of(type).bytes;
}

int64_t alignment_of(ffk_type type) {
    return format_of(type).alignment;
}

double decode(ffk_type type, uint32_t bits) {
    switch (type) {
    case I8:
        return static_cast<int8_t>(bits);
    case U4:
    case U8:
        return static_cast<int>(bits) - middle_code(type);
    case I32:
        return static_cast<int32_t>(bits);
    case UE8M0:
        return bits == 255 ? NAN : power_of_two(static_cast<int>(bits) - 127);
    default:
        return decode_float(float_format_of(type), bits);
    }
}

uint32_t encode(ffk_type type, double value) {
    switch (type) {
    case I8:
        return encode_integer(std::rint(value), INT8_MIN, INT8_MAX) & 0xFF;
    case U4:
    case U8:
        return encode_integer(std::rint(value) + middle_code(type), 0, 2 * middle_code(type) - 1);
    case I32:
        return encode_integer(std::trunc(value), INT32_MIN, INT32_MAX);
    case UE8M0:
        return std::isnan(value) ? 255 : encode_integer(std::rint(std::log2(value)) + 127, 0, 254);
    default:
        return encode_float(float_format_of(type), value);
    }
}

double unit_roundoff(ffk_type type) {
    return power_of_two(-float_format_of(type).fraction_bits - 1);
}

double smallest_step(ffk_type type) {
    return decode(type, 1);
}

} // namespace ffk_test
