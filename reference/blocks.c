#include "reference/blocks.h"

#include "reference/reference.h"

#include <math.h>
#include <string.h>

enum {
    NOWHERE = -1
};

/* Where the fields of a block start, in bytes. */
typedef struct block_layout {
    int d, m, nibbles, high_bits;
    int run;         /* Bytes whose low nibbles all come before their high ones. */
    int zero;        /* The code that stands for 0. */
    float centre;    /* The m / d that gives random codes a mean of 0. */
    float deviation; /* Of random codes under a d of 1. */
} block_layout;

/* clang-format off */
static const block_layout layouts[] = {
    /*                  d    m        nibbles  high_bits run zero centre  deviation */
    [FFK_TYPE_Q4_0]  = {0,   NOWHERE, 2,       NOWHERE,  16, 8,   0,      4.6f},
    [FFK_TYPE_Q4_1]  = {0,   2,       4,       NOWHERE,  16, 0,   -7.5f,  4.6f},
    [FFK_TYPE_Q5_0]  = {0,   NOWHERE, 6,       2,        16, 16,  0,      9.2f},
    [FFK_TYPE_Q5_1]  = {0,   2,       8,       4,        16, 0,   -15.5f, 9.2f},
    [FFK_TYPE_Q8_0]  = {0,   NOWHERE, NOWHERE, NOWHERE,  0,  0,   0,      74},
    [FFK_TYPE_Q4_K]  = {0,   2,       16,      NOWHERE,  32, 0,   7.5f,   260},
    [FFK_TYPE_Q5_K]  = {0,   2,       48,      16,       32, 0,   15.5f,  530},
    [FFK_TYPE_Q6_K]  = {208, NOWHERE, 0,       128,      64, 32,  0,      1370},
    [FFK_TYPE_MXFP4] = {NOWHERE, NOWHERE, 1,       NOWHERE,  16, 0,   0,      2.9f},
    [FFK_TYPE_Q2_K]  = {80,  82,      NOWHERE, NOWHERE,  0,  0,   1.5f,   13.9f},
    [FFK_TYPE_Q3_K]  = {108, NOWHERE, NOWHERE, NOWHERE,  0,  0,   0,      43},
    [FFK_TYPE_IQ4_NL] = {0,  NOWHERE, 2,       NOWHERE,  16, 0,   0,      67},
    [FFK_TYPE_IQ4_XS] = {0,  NOWHERE, 8,       NOWHERE,  16, 0,   0,      1240},
    [FFK_TYPE_NVFP4] = {NOWHERE, NOWHERE, 4,   NOWHERE,  8,  0,   0,      2.9f},
};
/* clang-format on */

bool reference_has_block_decoder(ffk_type type) {
    return (size_t)type < sizeof layouts / sizeof *layouts && layouts[type].deviation > 0;
}

static int two_bits(const uint8_t *bytes, int i) {
    return bytes[i / 128 * 32 + i % 32] >> (i / 32 % 4 * 2) & 3;
}

static int high_bits_of(ffk_type type, const uint8_t *bits, int i) {
    if (type == FFK_TYPE_Q6_K)
        return two_bits(bits, i);
    return (type == FFK_TYPE_Q5_K ? bits[i % 32] >> i / 32 : bits[i / 8] >> i % 8) & 1;
}

static double value_of_code(ffk_type type, int code) {
    static const double e2m1[] = {0, .5, 1, 1.5, 2, 3, 4, 6, 0, -.5, -1, -1.5, -2, -3, -4, -6};
    static const double table[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                   1,    13,   25,  38,  53,  69,  89,  113};
    if (type == FFK_TYPE_MXFP4 || type == FFK_TYPE_NVFP4)
        return e2m1[code];
    return type == FFK_TYPE_IQ4_NL || type == FFK_TYPE_IQ4_XS ? table[code]
                                                              : code - layouts[type].zero;
}

static void read_codes(ffk_type type, const uint8_t *block, int count, double *codes) {
    const block_layout layout = layouts[type];
    if (type == FFK_TYPE_Q8_0) {
        reference_read_values(block + 2, FFK_TYPE_I8, 0, 1, count, codes);
        return;
    }
    if (type == FFK_TYPE_Q2_K || type == FFK_TYPE_Q3_K) {
        for (int i = 0; i < count; i++)
            codes[i] = type == FFK_TYPE_Q2_K
                           ? two_bits(block + 16, i)
                           : two_bits(block + 32, i) - (block[i % 32] >> i / 32 & 1 ? 0 : 4);
        return;
    }
    for (int part = 0, i = 0; i < count; part++) {
        const uint8_t *bytes = &block[layout.nibbles + part / 2 * layout.run];
        for (int j = 0; j < layout.run; j++, i++) {
            int code = bytes[j] >> part % 2 * 4 & 15;
            if (layout.high_bits != NOWHERE)
                code += 16 * high_bits_of(type, block + layout.high_bits, i);
            codes[i] = value_of_code(type, code);
        }
    }
}

/* Eight scales, or with `mins` eight mins, of 6 bits each in 12 bytes. */
static int six_bits(const uint8_t *packed, int mins, int j) {
    if (j < 4)
        return packed[4 * mins + j] & 63;
    return (packed[j + 4] >> 4 * mins & 15) | (packed[4 * mins + j - 4] >> 6 << 4);
}

/* ggml reads e4m3 with neither a sign nor NaN, except that 0x7F is 0. */
static double unsigned_e4m3(uint8_t byte) {
    const int exponent = byte >> 3 & 15, fraction = byte & 7;
    return byte == 0x7F    ? 0
           : exponent == 0 ? ldexp(fraction, -9)
                           : ldexp(8 + fraction, exponent - 10);
}

/* The scale of values 16 * t to 16 * t + 15, as a multiple of d. */
static double multiple_of(ffk_type type, const uint8_t *block, int t) {
    const int j = t / 2;
    switch (type) {
    case FFK_TYPE_Q2_K:
        return block[t] & 15;
    case FFK_TYPE_Q3_K:
        return (block[96 + t % 8] >> t / 8 * 4 & 15) + 16 * (block[104 + t % 4] >> t / 4 * 2 & 3) -
               32;
    case FFK_TYPE_Q4_K:
    case FFK_TYPE_Q5_K:
        return six_bits(block + 4, 0, j);
    case FFK_TYPE_Q6_K:
        return (int8_t)block[192 + t];
    case FFK_TYPE_IQ4_XS:
        return (block[4 + j / 2] >> j % 2 * 4 & 15) + 16 * (block[2 + j / 4] >> j % 4 * 2 & 3) - 32;
    case FFK_TYPE_MXFP4:
        return ldexp(1, block[0] - 127);
    case FFK_TYPE_NVFP4:
        return unsigned_e4m3(block[t]);
    default:
        return 1;
    }
}

void reference_decode_block(ffk_type type, const uint8_t *block, double *values) {
    const block_layout *layout = &layouts[type];
    int count = ffk_type_describe(type)->block_values;
    double d = layout->d == NOWHERE ? 1 : reference_value(block + layout->d, FFK_TYPE_F16, 0);
    /* Adding -0 changes nothing, not even the sign of a zero. */
    double m = layout->m == NOWHERE ? -0.0 : reference_value(block + layout->m, FFK_TYPE_F16, 0);
    read_codes(type, block, count, values);
    for (int first = 0; first < count; first += 16) {
        double scale = d * multiple_of(type, block, first / 16), offset = m;
        if (type == FFK_TYPE_Q2_K)
            offset = -(m * (block[first / 16] >> 4));
        else if (type == FFK_TYPE_Q4_K || type == FFK_TYPE_Q5_K)
            offset = -(m * six_bits(block + 4, 1, first / 32));
        for (int i = first; i < first + 16; i++)
            values[i] = scale * values[i] + offset;
    }
}

/* A block need not be aligned for its f16 fields. */
static void store_f16(uint8_t *address, float value) {
    uint16_t code = 0;
    reference_store(&code, FFK_TYPE_F16, 0, value);
    memcpy(address, &code, sizeof code);
}

void reference_scale_block(ffk_type type, uint8_t *block, float deviation) {
    const block_layout *layout = &layouts[type];
    float d = deviation / layout->deviation;
    if (type == FFK_TYPE_MXFP4)
        block[0] = (uint8_t)(127 + lrintf(log2f(fabsf(d))));
    for (int t = 0; t < 4 && type == FFK_TYPE_NVFP4; t++)
        reference_store(block, FFK_TYPE_E4M3, t, fmaxf(fabsf(d), 0x1p-9f));
    if (layout->d != NOWHERE)
        store_f16(block + layout->d, d);
    if (layout->m != NOWHERE)
        store_f16(block + layout->m, d * layout->centre);
}
