// The inline PTX that only the tiled kernel uses: barriers in shared memory, the tensor copy
// engine, and wgmma. It compiles for sm_90a alone.
#pragma once

#include <cuda.h>

#include "cuda/ptx.cuh"

namespace ffk::tiled {

// ---- Barriers
// ------------------------------------------------------------------------------------

FFK_DEVICE void barrier_init(uint64_t *barrier, int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals)
                 : "memory");
}

// Lets the copy engine see barriers that were just initialised.
FFK_DEVICE void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

FFK_DEVICE void barrier_arrive(uint64_t *barrier) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}

FFK_DEVICE void barrier_arrive_expecting(uint64_t *barrier, uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
                 "r"(bytes)
                 : "memory");
}

FFK_DEVICE void barrier_wait(uint64_t *barrier, uint32_t parity) {
    asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; "
                 "@!done bra again; }" ::"r"(shared_address(barrier)),
                 "r"(parity)
                 : "memory");
}

// ---- The copy engine
// -----------------------------------------------------------------------------

// True in one lane, in a way that lets the compiler keep a copy's operands in uniform registers.
FFK_DEVICE bool elect_one() {
    uint32_t elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
                 : "=r"(elected));
    return elected != 0;
}

FFK_DEVICE void prefetch_map(const CUtensorMap *map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(map));
}

// Copies the box at (row, col), with zeros for what lies outside the matrix. A map that is kStacked
// has several matrices.
template <bool kStacked>
FFK_DEVICE void copy_box(void *shared, const CUtensorMap *map, [[maybe_unused]] int matrix,
                         unsigned row, unsigned col, uint64_t *barrier) {
    if constexpr (kStacked)
        asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
                     "[%0], [%1, {%2, %3, %4}], [%5];" ::"r"(shared_address(shared)),
                     "l"(map), "r"(col), "r"(row), "r"(matrix), "r"(shared_address(barrier))
                     : "memory");
    else
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
                     "[%0], [%1, {%2, %3}], [%4];" ::"r"(shared_address(shared)),
                     "l"(map), "r"(col), "r"(row), "r"(shared_address(barrier))
                     : "memory");
}

// ---- Gathering, which the copy engine cannot do ------------------------------------------------

// As copy_async(), of 16 zeros. `global` is any valid address.
FFK_DEVICE void copy_zeros_async(void *shared, const void *global) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, 0;" ::"r"(shared_address(shared)),
                 "l"(global)
                 : "memory");
}

// This thread arrives once its copies have landed.
FFK_DEVICE void barrier_arrive_after_copies(uint64_t *barrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(barrier))
                 : "memory");
}

// Lets wgmma see what such copies wrote.
FFK_DEVICE void publish_copies() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// ---- wgmma
// ---------------------------------------------------------------------------------------

// Rows of 128 bytes in the copy engine's swizzle, with 1024 bytes from one 8 rows to the next.
// Adding n to it moves on by 16 n bytes.
FFK_DEVICE uint64_t describe_operand(const void *shared) {
    return uint64_t{1} << 62 | uint64_t{1024 / 16} << 32 | 1 << 16 |
           (shared_address(shared) & 0x3ffff) >> 4;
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

// clang-format off
#define FFK_TEN(tens) "%" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, %" #tens "5, " \
                      "%" #tens "6, %" #tens "7, %" #tens "8, %" #tens "9, "
#define FFK_NAMES_16  FFK_TEN() "%10, %11, %12, %13, %14, %15"
#define FFK_NAMES_32  FFK_TEN() FFK_TEN(1) FFK_TEN(2) "%30, %31"
#define FFK_SIXTY     FFK_TEN() FFK_TEN(1) FFK_TEN(2) FFK_TEN(3) FFK_TEN(4) FFK_TEN(5)
#define FFK_NAMES_64  FFK_SIXTY "%60, %61, %62, %63"
#define FFK_NAMES_128 FFK_SIXTY FFK_TEN(6) FFK_TEN(7) FFK_TEN(8) FFK_TEN(9) FFK_TEN(10) FFK_TEN(11) \
                      "%120, %121, %122, %123, %124, %125, %126, %127"
#define FFK_SUMS_4(i)   "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define FFK_SUMS_16(i)  FFK_SUMS_4(i), FFK_SUMS_4((i) + 4), FFK_SUMS_4((i) + 8), FFK_SUMS_4((i) + 12)
#define FFK_SUMS_32(i)  FFK_SUMS_16(i), FFK_SUMS_16((i) + 16)
#define FFK_SUMS_64(i)  FFK_SUMS_32(i), FFK_SUMS_32((i) + 32)
#define FFK_SUMS_128(i) FFK_SUMS_64(i), FFK_SUMS_64((i) + 64)
#define FFK_WGMMA(rows, count, type, operands)                                                     \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #rows "k16.f32." type "." type                \
                 " {" FFK_NAMES_##count "}, " operands ", 1, 1, 1, 0, 0;"                          \
                 : FFK_SUMS_##count(0) : "l"(x), "l"(weights))
// sums[64 x rows] += x[64 x 16] * weights[rows x 16]^T, by a warpgroup of four warps.
#define FFK_DEFINE_WGMMA(rows, count, operands)                                                    \
    template <bool kBf16> FFK_DEVICE void wgmma(float (&sums)[count], uint64_t x, uint64_t weights) { \
        if constexpr (kBf16) FFK_WGMMA(rows, count, "bf16", operands);                             \
        else                 FFK_WGMMA(rows, count, "f16", operands);                              \
    }
FFK_DEFINE_WGMMA(32, 16, "%16, %17")
FFK_DEFINE_WGMMA(64, 32, "%32, %33")
FFK_DEFINE_WGMMA(128, 64, "%64, %65")
FFK_DEFINE_WGMMA(256, 128, "%128, %129")
// clang-format on

} // namespace ffk::tiled
