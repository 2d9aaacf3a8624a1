// The number formats, worked out from their definitions. None of this calls the library.
#pragma once

#include <ffk/ffk.h>

#include <array>

namespace ffk_test {

inline constexpr ffk_type NONE = FFK_TYPE_NONE, F32 = FFK_TYPE_F32, F16 = FFK_TYPE_F16,
                          BF16 = FFK_TYPE_BF16, E4M3 = FFK_TYPE_E4M3, I8 = FFK_TYPE_I8,
                          UE8M0 = FFK_TYPE_UE8M0, I32 = FFK_TYPE_I32, I64 = FFK_TYPE_I64;
inline constexpr ffk_type Q4_0 = FFK_TYPE_Q4_0, Q4_1 = FFK_TYPE_Q4_1, Q5_0 = FFK_TYPE_Q5_0,
                          Q5_1 = FFK_TYPE_Q5_1, Q8_0 = FFK_TYPE_Q8_0, Q4_K = FFK_TYPE_Q4_K,
                          Q5_K = FFK_TYPE_Q5_K, Q6_K = FFK_TYPE_Q6_K, MXFP4 = FFK_TYPE_MXFP4;

inline constexpr std::array float_types{F32, F16, BF16};
inline constexpr std::array byte_types{E4M3, I8};
inline constexpr std::array weight_types{F32, F16, BF16, E4M3, I8}; // Of any width.
inline constexpr std::array block_types{Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K, Q6_K, MXFP4};
inline constexpr std::array scale_types{F32, F16, BF16, UE8M0};

constexpr bool is_byte_type(ffk_type type) {
    return type == E4M3 || type == I8;
}

constexpr bool is_float_type(ffk_type type) {
    return type == F32 || type == F16 || type == BF16;
}

constexpr bool is_block_type(ffk_type type) {
    return type >= Q4_0 && type <= MXFP4;
}

constexpr int64_t block_values(ffk_type type) {
    if (type == Q4_K || type == Q5_K || type == Q6_K)
        return 256;
    return is_block_type(type) ? 32 : 1;
}

// The magnitude that quantisation gives to the largest value of a group.
constexpr double top_code(ffk_type type) {
    return type == E4M3 ? 448 : 127;
}

const char *name_of(ffk_type type);
int64_t size_of(ffk_type type); // Of a block, which in the other types is one value.
int64_t alignment_of(ffk_type type);

inline int64_t bytes_of(ffk_type type, int64_t values) {
    return values / block_values(type) * size_of(type);
}

double decode(ffk_type type, uint32_t bits);

// Rounds to nearest even; int32 truncates. Types without an infinity saturate, and integers take
// NaN as 0.
uint32_t encode(ffk_type type, double value);

inline double round_to(ffk_type type, double value) {
    return decode(type, encode(type, value));
}

// Of a float type: the largest relative error of one rounding, and the smallest positive value.
double unit_roundoff(ffk_type type);
double smallest_step(ffk_type type);

} // namespace ffk_test
