#include "tests/support/block_format.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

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

// ggml has no negative zero in e2m1.
double fp4(int code) {
    constexpr double sizes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
    return code > 8 ? -sizes[code % 8] : sizes[code % 8];
}

// Nor has it a NaN in ue8m0.
double mxfp4(const uint8_t *block, int i) {
    return std::ldexp(fp4(nibble(block + 1, 16, i)), block[0] - 127);
}

// Of e4m3's two NaNs it reads one as 0, and the other as the number after 448.
double nvfp4(const uint8_t *block, int i) {
    const uint8_t byte = block[i / 16];
    const double scale = byte == 0x7F ? 0 : byte == 0xFF ? 480 : decode(E4M3, byte % 128);
    return scale * fp4(nibble(block + 4, 8, i));
}

int two_bits(const uint8_t *bytes, int i) {
    return bits_at(bytes + i / 128 * 32 + i % 32, i % 128 / 32 * 2, 2);
}

double q2_k_offset(const uint8_t *block, int i) {
    return -(read_f16(block + 82) * bits_at(block + i / 16, 4, 4));
}

double q2_k(const uint8_t *block, int i) {
    return read_f16(block + 80) * bits_at(block + i / 16, 0, 4) * two_bits(block + 16, i) +
           q2_k_offset(block, i);
}

double q3_k(const uint8_t *block, int i) {
    const int t = i / 16;
    const int scale = nibble(block + 96, 8, t) + 16 * bits_at(block + 104 + t % 4, t / 4 * 2, 2);
    const int code = two_bits(block + 32, i) + 4 * bits_at(block + i % 32, i / 32, 1);
    return read_f16(block + 108) * (scale - 32) * (code - 4);
}

double nonlinear(int code) {
    constexpr double levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                 1,    13,   25,  38,  53,  69,  89,  113};
    return levels[code];
}

double iq4_nl(const uint8_t *block, int i) {
    return read_f16(block) * nonlinear(nibble(block + 2, 16, i));
}

double iq4_xs(const uint8_t *block, int i) {
    const int scale = bits_at(block + 4, i / 32 * 4, 4) + 16 * bits_at(block + 2, i / 32 * 2, 2);
    return read_f16(block) * (scale - 32) * nonlinear(nibble(block + 8, 16, i));
}

double q4_0(const uint8_t *block, int i) {
    return read_f16(block) * (nibble(block + 2, 16, i) - 8);
}

double q4_1(const uint8_t *block, int i) {
    return read_f16(block) * nibble(block + 4, 16, i) + read_f16(block + 2);
}

double q5_0(const uint8_t *block, int i) {
    return read_f16(block) * (five_bits(block + 2, i) - 16);
}

double q5_1(const uint8_t *block, int i) {
    return read_f16(block) * five_bits(block + 4, i) + read_f16(block + 2);
}

double q8_0(const uint8_t *block, int i) {
    return read_f16(block) * int8_t(block[2 + i]);
}

double q4_k(const uint8_t *block, int i) {
    return scale_and_lower(block, i / 32, nibble(block + 16, 32, i));
}

double q5_k(const uint8_t *block, int i) {
    const int top = bits_at(block + 16 + i % 32, i / 32, 1);
    return scale_and_lower(block, i / 32, nibble(block + 48, 32, i) + 16 * top);
}

struct BlockFormat {
    ffk_type type;
    double (*decode)(const uint8_t *block, int i);
    double deviation;
    // What the f16 after the scale must be, in scales, to centre random codes. 0: there is none.
    double centring_offset = 0;
    int scale_position = 0;
    ffk_type scale_type = F16;
};

constexpr BlockFormat block_formats[] = {
    {Q4_0, q4_0, 4.6},
    {Q4_1, q4_1, 4.6, -7.5},
    {Q5_0, q5_0, 9.2},
    {Q5_1, q5_1, 9.2, -15.5},
    {Q8_0, q8_0, 74},
    {Q4_K, q4_k, 260, 7.5},
    {Q5_K, q5_k, 530, 15.5},
    {Q6_K, q6_k, 1370, 0, 208},
    {MXFP4, mxfp4, 2.9, 0, 0, UE8M0},
    {Q2_K, q2_k, 13.9, 1.5, 80},
    {Q3_K, q3_k, 43, 0, 108},
    {IQ4_NL, iq4_nl, 67},
    {IQ4_XS, iq4_xs, 1240},
    {NVFP4, nvfp4, 2.9, 0, 0, E4M3},
};

const BlockFormat &block_format_of(ffk_type type) {
    for (const BlockFormat &format : block_formats)
        if (format.type == type)
            return format;
    throw std::logic_error(std::string("tests/support/block_format.cpp has no ") + name_of(type));
}

} // namespace

double decode_in_block(ffk_type type, const uint8_t *block, int i) {
    return block_format_of(type).decode(block, i);
}

double offset_in_block(ffk_type type, const uint8_t *block, int i) {
    if (type == Q2_K)
        return q2_k_offset(block, i);
    if (type == Q4_K || type == Q5_K)
        return scale_and_lower(block, i / 32, 0);
    return type == Q4_1 || type == Q5_1 ? read_f16(block + 2) : 0;
}

void set_block_scale(ffk_type type, uint8_t *block, double scale, double centring) {
    const BlockFormat &format = block_format_of(type);
    uint8_t *field = block + format.scale_position;
    if (format.scale_type == UE8M0)
        *field = encode(UE8M0, std::fabs(scale));
    else if (format.scale_type == E4M3)
        std::fill_n(field, 4, encode(E4M3, scale == 0 ? 0 : std::max(std::fabs(scale), 0x1p-9)));
    else
        write_f16(field, scale);
    if (format.centring_offset != 0)
        write_f16(field + 2, scale * centring * format.centring_offset);
}

double block_deviation(ffk_type type) {
    return block_format_of(type).deviation;
}

} // namespace ffk_test
