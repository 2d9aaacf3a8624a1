// Inline PTX for wgmma. It compiles for sm_90a alone.
#pragma once

#include "cuda/ptx.cuh"

#include <ffk/ffk.h>

namespace ffk::hopper {

// Rows of 128 bytes in TMA's swizzle, with 1024 bytes from one 8 rows to the next.
// Adding n to it moves on by 16 n bytes.
FFK_DEVICE uint64_t describe_operand(const void *shared) {
    return uint64_t{1} << 62 | uint64_t{1024 / 16} << 32 | 1 << 16 |
           (shared_address(shared) & 0x3ffff) >> 4;
}

// The same sum in 32 bits, which is all that it can change.
FFK_DEVICE uint64_t moved_on(uint64_t operand, uint32_t units) {
    return operand >> 32 << 32 | (static_cast<uint32_t>(operand) + units);
}

FFK_DEVICE void wgmma_begin() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
FFK_DEVICE void wgmma_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
template <int kPending> FFK_DEVICE void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving uses of the sums across wgmma_wait().
template <int kCount> FFK_DEVICE void pin_sums(float (&sums)[kCount]) {
#pragma unroll
    for (float &sum : sums)
        asm volatile("" : "+f"(sum)::"memory");
}

template <int kCount> FFK_DEVICE void pin_sums(int32_t (&sums)[kCount]) {
#pragma unroll
    for (int32_t &sum : sums)
        asm volatile("" : "+r"(sum)::"memory");
}

// Keeps it from decoding operands after wgmma_begin(), which must come after they are written.
template <int kCount> FFK_DEVICE void pin_operands(uint32_t (&words)[kCount]) {
#pragma unroll
    for (uint32_t &word : words)
        asm volatile("" : "+r"(word)::"memory");
}

// clang-format off
#define FFK_TEN(tens) "%" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, %" #tens "5, " \
                      "%" #tens "6, %" #tens "7, %" #tens "8, %" #tens "9, "
#define FFK_THIRTY    FFK_TEN() FFK_TEN(1) FFK_TEN(2)
#define FFK_SIXTY     FFK_THIRTY FFK_TEN(3) FFK_TEN(4) FFK_TEN(5)
#define FFK_NINETY    FFK_SIXTY FFK_TEN(6) FFK_TEN(7) FFK_TEN(8)
#define FFK_NAMES_8   "%0, %1, %2, %3, %4, %5, %6, %7"
#define FFK_NAMES_16  FFK_TEN() "%10, %11, %12, %13, %14, %15"
#define FFK_NAMES_24  FFK_TEN() FFK_TEN(1) "%20, %21, %22, %23"
#define FFK_NAMES_32  FFK_THIRTY "%30, %31"
#define FFK_NAMES_48  FFK_THIRTY FFK_TEN(3) "%40, %41, %42, %43, %44, %45, %46, %47"
#define FFK_NAMES_64  FFK_SIXTY "%60, %61, %62, %63"
#define FFK_NAMES_72  FFK_SIXTY FFK_TEN(6) "%70, %71"
#define FFK_NAMES_96  FFK_NINETY "%90, %91, %92, %93, %94, %95"
#define FFK_NAMES_128 FFK_NINETY FFK_TEN(9) FFK_TEN(10) FFK_TEN(11) \
                      "%120, %121, %122, %123, %124, %125, %126, %127"
#define FFK_SUMS_4(c, i)   c(sums[i]), c(sums[(i) + 1]), c(sums[(i) + 2]), c(sums[(i) + 3])
#define FFK_SUMS_8(c, i)   FFK_SUMS_4(c, i), FFK_SUMS_4(c, (i) + 4)
#define FFK_SUMS_16(c, i)  FFK_SUMS_8(c, i), FFK_SUMS_8(c, (i) + 8)
#define FFK_SUMS_24(c, i)  FFK_SUMS_16(c, i), FFK_SUMS_8(c, (i) + 16)
#define FFK_SUMS_32(c, i)  FFK_SUMS_16(c, i), FFK_SUMS_16(c, (i) + 16)
#define FFK_SUMS_48(c, i)  FFK_SUMS_32(c, i), FFK_SUMS_16(c, (i) + 32)
#define FFK_SUMS_64(c, i)  FFK_SUMS_32(c, i), FFK_SUMS_32(c, (i) + 32)
#define FFK_SUMS_72(c, i)  FFK_SUMS_64(c, i), FFK_SUMS_8(c, (i) + 64)
#define FFK_SUMS_96(c, i)  FFK_SUMS_64(c, i), FFK_SUMS_32(c, (i) + 64)
#define FFK_SUMS_128(c, i) FFK_SUMS_64(c, i), FFK_SUMS_64(c, (i) + 64)
#define FFK_WGMMA(n, count, c, types, operands, ...)                                               \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n types " {" FFK_NAMES_##count "}, "         \
                 operands ";" : FFK_SUMS_##count(c, 0) : __VA_ARGS__)

// sums[64 x n] += a[64 x k] * b[n x k]^T, by a warpgroup, where k is 32 bytes. Both operands are in
// shared memory. Unless kAdds, the product replaces the sums. Those of int8 are int32.
#define FFK_SHARED_WGMMA(n, count, c, types, operands)                                             \
    FFK_WGMMA(n, count, c, types, operands, "l"(a), "l"(b), "n"(int{kAdds}))
#define FFK_DEFINE_WGMMA(n, count, a_b)                                                            \
    template <ffk_type kType, bool kAdds = true, class Sum>                                        \
    FFK_DEVICE void wgmma(Sum (&sums)[count], uint64_t a, uint64_t b) {                            \
        if constexpr (kType == FFK_TYPE_BF16)                                                      \
            FFK_SHARED_WGMMA(n, count, "+f", "k16.f32.bf16.bf16", a_b ", 1, 1, 0, 0");             \
        else if constexpr (kType == FFK_TYPE_F16)                                                  \
            FFK_SHARED_WGMMA(n, count, "+f", "k16.f32.f16.f16", a_b ", 1, 1, 0, 0");               \
        else if constexpr (kType == FFK_TYPE_E4M3)                                                 \
            FFK_SHARED_WGMMA(n, count, "+f", "k32.f32.e4m3.e4m3", a_b ", 1, 1");                   \
        else                                                                                       \
            FFK_SHARED_WGMMA(n, count, "+r", "k32.s32.s8.s8", a_b);                                \
    }
FFK_DEFINE_WGMMA(32, 16, "%16, %17, %18")
FFK_DEFINE_WGMMA(64, 32, "%32, %33, %34")
FFK_DEFINE_WGMMA(128, 64, "%64, %65, %66")
FFK_DEFINE_WGMMA(256, 128, "%128, %129, %130")

// The same in bf16, on the first kN / 2 of the sums, with a in four registers as mma has it.
template <int kN> FFK_DEVICE void wgmma_from_registers(float *sums, const uint32_t *a, uint64_t b);
#define FFK_DEFINE_FROM_REGISTERS(n, count, a_b)                                                   \
    template <> FFK_DEVICE void wgmma_from_registers<n>(float *sums, const uint32_t *a, uint64_t b) { \
        FFK_WGMMA(n, count, "+f", "k16.f32.bf16.bf16", a_b ", 1, 1, 1, 0",                         \
                  "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));                             \
    }
FFK_DEFINE_FROM_REGISTERS(16, 8, "{%8, %9, %10, %11}, %12")
FFK_DEFINE_FROM_REGISTERS(32, 16, "{%16, %17, %18, %19}, %20")
FFK_DEFINE_FROM_REGISTERS(48, 24, "{%24, %25, %26, %27}, %28")
FFK_DEFINE_FROM_REGISTERS(64, 32, "{%32, %33, %34, %35}, %36")
FFK_DEFINE_FROM_REGISTERS(96, 48, "{%48, %49, %50, %51}, %52")
FFK_DEFINE_FROM_REGISTERS(128, 64, "{%64, %65, %66, %67}, %68")
FFK_DEFINE_FROM_REGISTERS(144, 72, "{%72, %73, %74, %75}, %76")
FFK_DEFINE_FROM_REGISTERS(192, 96, "{%96, %97, %98, %99}, %100")
FFK_DEFINE_FROM_REGISTERS(256, 128, "{%128, %129, %130, %131}, %132")

// In e4m3, for 64 rows of b. Unless kAdds, the product replaces the sums.
template <bool kAdds> FFK_DEVICE void wgmma_e4m3_from_registers(float (&sums)[32], const uint32_t *a, uint64_t b) {
    FFK_WGMMA(64, 32, "+f", "k32.f32.e4m3.e4m3", "{%32, %33, %34, %35}, %36, %37, 1, 1",
              "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int{kAdds}));
}
// clang-format on

} // namespace ffk::hopper
