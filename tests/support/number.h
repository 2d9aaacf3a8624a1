// The number formats, worked out from their definitions. None of this calls the library.
#pragma once

#include <ffk/ffk.h>

#include <array>

namespace ffk_test {

inline constexpr ffk_type NONE = FFK_TYPE_NONE, F32 = FFK_TYPE_F32, F16 = FFK_TYPE_F16,
                          BF16 = FFK_TYPE_BF16, E4M3 = FFK_TYPE_E4M3, I8 = FFK_TYPE_I8,
                          UE8M0 = FFK_TYPE_UE8M0, I32 = FFK_TYPE_I32;

inline constexpr std::array float_types{F32, F16, BF16};
inline constexpr std::array byte_types{E4M3, I8};
inline constexpr std::array weight_types{F32, F16, BF16, E4M3, I8};
inline constexpr std::array scale_types{F32, F16, BF16, UE8M0};

constexpr bool is_byte_type(ffk_type type) {
    return type == E4M3 || type == I8;
}

// The magnitude that quantisation gives to the largest value of a group.
constexpr double top_code(ffk_type type) {
    return type == E4M3 ? 448 : 127;
}

const char *name_of(ffk_type type);
int64_t size_of(ffk_type type);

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
