/* How vectors of e4m3 are decoded: through f16, which processors convert in one instruction.
 *
 * A code that is sign-extended to 16 bits and shifted left by 7 is the f16 of its value / 256,
 * subnormals included, except that the top bit of the exponent holds a copy of the sign. That bit
 * should be set for NaN alone. Adding the code's lowest bit carries into it for NaN alone, so the
 * exclusive or of that bit before and after the addition is right. */
#ifndef FFK_CPU_FALLBACK_SIMD_E4M3_H
#define FFK_CPU_FALLBACK_SIMD_E4M3_H

#define E4M3_LOWEST_BIT 0x80
#define E4M3_NAN_BIT 0x4000
#define E4M3_UNIT 256.0F

#endif
