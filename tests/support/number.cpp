#include "tests/support/number.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace ffk_test {
namespace {

struct Format {
    const char *name;
    int bytes;
    int fraction_bits = 0;
    int min_exponent = 0;      // Of a normal value.
    uint32_t largest_code = 0; // That of the largest finite value.
    bool has_infinity = false;

    uint32_t sign_bit() const { return 1U << (8 * bytes - 1); }
};

// In the order of ffk_type.
constexpr Format formats[] = {
    {"none", 0},
    {"f32", 4, 23, -126, 0x7F7FFFFF, true},
    {"f16", 2, 10, -14, 0x7BFF, true},
    {"bf16", 2, 7, -126, 0x7F7F, true},
    {"e4m3", 1, 3, -6, 0x7E, false},
    {"i8", 1},
    {"ue8m0", 1},
    {"i32", 4},
    {"q4_0", 18},
    {"q4_1", 20},
    {"q5_0", 22},
    {"q5_1", 24},
    {"q8_0", 34},
    {"q4_k", 144},
    {"q5_k", 176},
    {"q6_k", 210},
    {"mxfp4", 17},
    {"i64", 8},
};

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

const char *name_of(ffk_type type) {
    return formats[type].name;
}

int64_t size_of(ffk_type type) {
    return formats[type].bytes;
}

// That of the widest field.
int64_t alignment_of(ffk_type type) {
    if (type == MXFP4)
        return 1;
    return size_of(is_block_type(type) ? F16 : type);
}

double decode(ffk_type type, uint32_t bits) {
    switch (type) {
    case I8:
        return static_cast<int8_t>(bits);
    case I32:
        return static_cast<int32_t>(bits);
    case UE8M0:
        return bits == 255 ? NAN : power_of_two(static_cast<int>(bits) - 127);
    default:
        return decode_float(formats[type], bits);
    }
}

uint32_t encode(ffk_type type, double value) {
    switch (type) {
    case I8:
        return encode_integer(std::rint(value), INT8_MIN, INT8_MAX) & 0xFF;
    case I32:
        return encode_integer(std::trunc(value), INT32_MIN, INT32_MAX);
    case UE8M0:
        return std::isnan(value) ? 255 : encode_integer(std::rint(std::log2(value)) + 127, 0, 254);
    default:
        return encode_float(formats[type], value);
    }
}

double unit_roundoff(ffk_type type) {
    return power_of_two(-formats[type].fraction_bits - 1);
}

double smallest_step(ffk_type type) {
    return decode(type, 1);
}

} // namespace ffk_test
