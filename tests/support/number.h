// The number formats, worked out from their definitions. The library is asked only which there
// are, so that tests walk a new one at once, and fail until it is defined here too.
#pragma once

#include <ffk/ffk.h>

#include <array>
#include <vector>

namespace ffk_test {

inline constexpr ffk_type NONE = FFK_TYPE_NONE, F32 = FFK_TYPE_F32, F16 = FFK_TYPE_F16,
                          BF16 = FFK_TYPE_BF16, E4M3 = FFK_TYPE_E4M3, I8 = FFK_TYPE_I8,
                          UE8M0 = FFK_TYPE_UE8M0, I32 = FFK_TYPE_I32, I64 = FFK_TYPE_I64;
inline constexpr ffk_type Q4_0 = FFK_TYPE_Q4_0, Q4_1 = FFK_TYPE_Q4_1, Q5_0 = FFK_TYPE_Q5_0,
                          Q5_1 = FFK_TYPE_Q5_1, Q8_0 = FFK_TYPE_Q8_0, Q4_K = FFK_TYPE_Q4_K,
                          Q5_K = FFK_TYPE_Q5_K, Q6_K = FFK_TYPE_Q6_K, MXFP4 = FFK_TYPE_MXFP4,
                          Q2_K = FFK_TYPE_Q2_K, Q3_K = FFK_TYPE_Q3_K, IQ4_NL = FFK_TYPE_IQ4_NL,
                          IQ4_XS = FFK_TYPE_IQ4_XS, NVFP4 = FFK_TYPE_NVFP4;
inline constexpr ffk_type U4 = FFK_TYPE_U4, U8 = FFK_TYPE_U8, E2M1 = FFK_TYPE_E2M1;

// The library's types that have a property, such as &ffk_type_info::is_block, or all of them.
std::vector<ffk_type> types_with(bool ffk_type_info::*property = nullptr);

// Those that need scales: the bytes that activations may be too, or else the grouped formats.
std::vector<ffk_type> scaled_types(bool grouped);

inline const std::vector<ffk_type> float_types = types_with(&ffk_type_info::is_float),
                                   byte_types = scaled_types(false),
                                   grouped_types = scaled_types(true),
                                   block_types = types_with(&ffk_type_info::is_block);
// Those that activations may be too. They take a row of any width.
inline const std::vector<ffk_type> weight_types = [] {
    std::vector<ffk_type> types = float_types;
    types.insert(types.end(), byte_types.begin(), byte_types.end());
    return types;
}();
inline constexpr std::array scale_types{F32, F16, BF16, UE8M0};

bool is_byte_type(ffk_type type);
bool is_float_type(ffk_type type);
bool is_block_type(ffk_type type);
bool is_grouped_type(ffk_type type);
int64_t block_values(ffk_type type);

// The magnitude that quantisation gives to the largest value of a group.
constexpr double top_code(ffk_type type) {
    return type == E4M3 ? 448 : type == U4 ? 7 : type == E2M1 ? 6 : 127;
}

// The code that stands for 0 unless the weights have zero points.
constexpr int middle_code(ffk_type type) {
    return type == U4 ? 8 : type == U8 ? 128 : 0;
}

const char *name_of(ffk_type type);
int64_t size_of(ffk_type type); // Of a block, which in the other types is one value.
int64_t alignment_of(ffk_type type);

inline int64_t bytes_of(ffk_type type, int64_t values) {
    return values / block_values(type) * size_of(type);
}

// U4 and U8 have the zero point of middle_code().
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
