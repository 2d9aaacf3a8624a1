#include "tests/support/block_format.h"

#include <cmath>

namespace ffk_test {
namespace {

// `width` bits of a little-endian string of bits, which do not cross a byte.
int bits_at(const uint8_t *bytes, int first, int width) {
    return bytes[first / 8] >> first % 8 & ((1 << width) - 1);
}

double read_f16(const uint8_t *bytes) {
    return decode(F16, bytes[0] + 256 * bytes[1]);
}

void write_f16(uint8_t *bytes, double value) {
    const uint32_t bits = encode(F16, value);
    bytes[0] = bits % 256;
    bytes[1] = bits / 256;
}

// Nibbles come in runs of bytes: first the low ones of a run, and then its high ones.
int nibble(const uint8_t *bytes, int run, int i) {
    return bits_at(bytes + i / (2 * run) * run + i % run, i / run % 2 * 4, 4);
}

int five_bits(const uint8_t *bytes, int i) {
    return nibble(bytes + 4, 16, i) + 16 * bits_at(bytes, i, 1);
}

double scale_and_lower(const uint8_t *block, int j, int code) {
    const uint8_t *s = block + 4;
    const int scale = j < 4 ? s[j] % 64 : s[j + 4] % 16 + 16 * (s[j - 4] / 64);
    const int least = j < 4 ? s[j + 4] % 64 : s[j + 4] / 16 + 16 * (s[j] / 64);
    return read_f16(block) * scale * code - read_f16(block + 2) * least;
}

double q6_k(const uint8_t *block, int i) {
    const int top = bits_at(block + 128 + i / 128 * 32 + i % 32, i % 128 / 32 * 2, 2);
    const int code = nibble(block, 64, i) + 16 * top;
    return read_f16(block + 208) * int8_t(block[192 + i / 16]) * (code - 32);
}

// ggml has neither e2m1's negative zero nor ue8m0's NaN.
double mxfp4(const uint8_t *block, int i) {
    constexpr double sizes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
    const int code = nibble(block + 1, 16, i);
    return std::ldexp(code > 8 ? -sizes[code % 8] : sizes[code % 8], block[0] - 127);
}

} // namespace

double decode_in_block(ffk_type type, const uint8_t *block, int i) {
    switch (type) {
    case Q4_0:
        return read_f16(block) * (nibble(block + 2, 16, i) - 8);
    case Q4_1:
        return read_f16(block) * nibble(block + 4, 16, i) + read_f16(block + 2);
    case Q5_0:
        return read_f16(block) * (five_bits(block + 2, i) - 16);
    case Q5_1:
        return read_f16(block) * five_bits(block + 4, i) + read_f16(block + 2);
    case Q8_0:
        return read_f16(block) * int8_t(block[2 + i]);
    case Q4_K:
        return scale_and_lower(block, i / 32, nibble(block + 16, 32, i));
    case Q5_K:
        return scale_and_lower(block, i / 32,
                               nibble(block + 48, 32, i) +
                                   16 * bits_at(block + 16 + i % 32, i / 32, 1));
    case Q6_K:
        return q6_k(block, i);
    default:
        return mxfp4(block, i);
    }
}

void set_block_scale(ffk_type type, uint8_t *block, double scale, double centring) {
    if (type == MXFP4) {
        block[0] = encode(UE8M0, std::fabs(scale));
        return;
    }
    write_f16(block + (type == Q6_K ? 208 : 0), scale);
    const double mean = scale * centring * (type == Q4_1 || type == Q4_K ? 7.5 : 15.5);
    if (type == Q4_1 || type == Q5_1)
        write_f16(block + 2, -mean);
    if (type == Q4_K || type == Q5_K)
        write_f16(block + 2, mean);
}

double block_deviation(ffk_type type) {
    constexpr double from_q4_0[] = {4.6, 4.6, 9.2, 9.2, 74, 260, 530, 1370, 2.9};
    return from_q4_0[type - Q4_0];
}

} // namespace ffk_test
