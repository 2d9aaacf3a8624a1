// The inline PTX that kernels share, as small wrappers. Hopper instructions sit behind
// FFK_HOPPER, so the same kernels also build as compute_80 PTX.
#pragma once

#include <cstdint>
#include <type_traits>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define FFK_HOPPER 1
#else
#define FFK_HOPPER 0
#endif

#define FFK_DEVICE __device__ __forceinline__

namespace ffk {

constexpr int kWarpSize = 32;
constexpr unsigned kAllLanes = 0xffffffffu;

FFK_DEVICE int lane_index() {
    return static_cast<int>(threadIdx.x % kWarpSize);
}

FFK_DEVICE int warp_index() {
    return static_cast<int>(threadIdx.x / kWarpSize);
}

// A quad is the four lanes that share a row of mma's operands.
FFK_DEVICE int quad_index() {
    return static_cast<int>(threadIdx.x % kWarpSize / 4);
}
FFK_DEVICE int index_in_quad() {
    return static_cast<int>(threadIdx.x % 4);
}
FFK_DEVICE int warp_count() {
    return static_cast<int>(blockDim.x / kWarpSize);
}

// Tells the compiler that a value is the same across the warp. All lanes must call it.
FFK_DEVICE int uniform(int value) {
    return __shfl_sync(kAllLanes, value, 0);
}

// ---- Dependent launch
// ----------------------------------------------------------------------------

// Until this returns, the previous kernel may still be running. Before it a kernel writes no global
// memory and reads only constant weights and settled work lists. Every block calls it, so that a
// kernel's end implies the end of all before it.
FFK_DEVICE void wait_for_previous_kernel() {
#if FFK_HOPPER
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

FFK_DEVICE void let_next_kernel_start() {
#if FFK_HOPPER
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Like __syncthreads(), for the first `kThreads` threads alone.
template <int kThreads> FFK_DEVICE void sync_first_threads() {
    asm volatile("bar.sync 1, %0;" ::"n"(kThreads) : "memory");
}

FFK_DEVICE void sync_first_threads(unsigned threads) {
    asm volatile("bar.sync 1, %0;" ::"r"(threads) : "memory");
}

// Counts towards that barrier without waiting at it.
FFK_DEVICE void arrive_at_barrier(unsigned threads) {
    asm volatile("bar.arrive 1, %0;" ::"r"(threads) : "memory");
}

// ---- Loads. None is ld.global.nc, which the compiler may move above the wait.
// --------------------

// Hides how a pointer was made. The compiler would otherwise make it again in every round of a
// loop, and after the wait rather than before.
FFK_DEVICE const char *pinned(const char *pointer) {
    asm volatile("" : "+l"(pointer));
    __builtin_assume(__isGlobal(pointer));
    return pointer;
}

template <class Offset, class = std::enable_if_t<sizeof(Offset) == 4>>
FFK_DEVICE Offset pinned(Offset offset) {
    asm volatile("" : "+r"(offset));
    return offset;
}

// Hides it from ptxas too, which makes a value again rather than spend a register on it. All lanes
// call this.
template <class Offset> FFK_DEVICE Offset held(Offset offset) {
    return __shfl_sync(kAllLanes, offset, lane_index());
}

// 16 bytes of weights, or zeros. They skip L1, which is kept for x, and bring their whole line into
// L2, whose other half is asked for next.
FFK_DEVICE uint4 load_weights_if(bool inside, const void *address) {
    uint4 v = {};
    if (inside)
        asm volatile("ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                     : "l"(address));
    return v;
}

// The same for 1, 2 or 4 words.
template <int kWords> FFK_DEVICE void load_weight_words(uint32_t *words, const void *address) {
    if constexpr (kWords == 4)
        asm volatile("ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "l"(address));
    else if constexpr (kWords == 2)
        asm volatile("ld.global.L1::no_allocate.v2.u32 {%0, %1}, [%2];"
                     : "=r"(words[0]), "=r"(words[1])
                     : "l"(address));
    else
        asm volatile("ld.global.L1::no_allocate.u32 %0, [%1];" : "=r"(words[0]) : "l"(address));
}

// 16 bytes that other blocks will want too, or zeros.
FFK_DEVICE uint4 load_cached_if(bool inside, const void *address) {
    uint4 v = {};
    if (inside)
        asm volatile("ld.global.L1::evict_last.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                     : "l"(address));
    return v;
}

// 16 bytes from L2, whatever L1 holds.
FFK_DEVICE uint4 load_past_l1(const void *address) {
    uint4 v;
    asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(address));
    return v;
}

// Safe before wait_for_previous_kernel() for any data: later writes reach the same line of L2.
FFK_DEVICE void prefetch_to_l2(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

FFK_DEVICE void prefetch_to_l1(const void *address) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

FFK_DEVICE uint32_t shared_address(const void *pointer) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// The same address in shared memory, which ptxas then keeps in a uniform register. Otherwise it
// works the address out again in every turn of a loop, from a special register that is slow to
// read.
template <class Value> FFK_DEVICE Value *held_shared(Value *shared) {
    return static_cast<Value *>(__cvta_shared_to_generic(
        static_cast<uint32_t>(uniform(static_cast<int>(shared_address(shared))))));
}

// Starts to copy 16 bytes to shared memory, past L1.
FFK_DEVICE void copy_async(void *shared, const void *global) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(shared_address(shared)),
                 "l"(global)
                 : "memory");
}

// The same through L1, for what other blocks will want too.
FFK_DEVICE void copy_async_cached(void *shared, const void *global) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)),
                 "l"(global)
                 : "memory");
}

// As copy_async() if `inside`, and otherwise of 16 zeros, for which nothing is read.
FFK_DEVICE void copy_async_or_zeros(void *shared, const void *global, bool inside) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)),
                 "l"(global), "r"(inside ? 16 : 0)
                 : "memory");
}

// Ends a group of this thread's copies.
FFK_DEVICE void commit_copies() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Until no more than its kPending latest groups are on their way.
template <int kPending> FFK_DEVICE void wait_for_groups_of_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

FFK_DEVICE void wait_for_own_copies() {
    asm volatile("cp.async.wait_all;" ::: "memory");
}

// ---- Clusters. Before Hopper the planner never asks for one.
// -------------------------------------

// Orders shared memory alone, which spares it the fence on global memory: half a microsecond.
// Threads that have exited count as having arrived.
FFK_DEVICE void sync_cluster() {
#if FFK_HOPPER
    asm volatile("fence.release.sync_restrict::shared::cta.cluster;\n"
                 "barrier.cluster.arrive.relaxed;\n"
                 "barrier.cluster.wait;" ::
                     : "memory");
#endif
}

// The same place in the shared memory of block `rank` of this cluster.
template <class T> FFK_DEVICE T load_from_block(const T *shared, [[maybe_unused]] unsigned rank) {
#if FFK_HOPPER
    return *static_cast<const T *>(__cluster_map_shared_rank(shared, rank));
#else
    return *shared;
#endif
}

// ---- Arithmetic
// ----------------------------------------------------------------------------------

// fmaxf and fminf drop NaN. These keep it.
FFK_DEVICE float max_or_nan(float a, float b) {
    float result;
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
}

FFK_DEVICE float min_or_nan(float a, float b) {
    float result;
    asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
    return result;
}

FFK_DEVICE float fast_exp2(float value) {
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
    return result;
}

FFK_DEVICE float fast_reciprocal(float value) {
    float result;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(value));
    return result;
}

// As __byte_perm(), but a selector with its top bit set gives 8 copies of its byte's top bit.
FFK_DEVICE uint32_t bytes_or_signs(uint32_t low, uint32_t high, uint32_t selectors) {
    uint32_t result;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selectors));
    return result;
}

// Four 8 x 8 matrices of 16-bit values, as mma wants them. Lane 8i + r names row r of matrix i.
FFK_DEVICE uint4 load_8x32(const void *shared) {
    uint4 v;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "r"(shared_address(shared))
                 : "memory");
    return v;
}

// Of one such matrix, in which lane 4g + t has values 2t and 2t + 1 of row g.
FFK_DEVICE uint32_t transpose_8x8(uint32_t pair) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
}

// sums[16 x 8] += a[16 x k] * b[k x 8], where k is 32 bytes.
#define FFK_DEFINE_MMA(name, Sum, constraint, instruction)                                         \
    FFK_DEVICE void name(Sum(&sums)[4], uint4 a, uint32_t b0, uint32_t b1) {                       \
        asm(instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"         \
            : constraint(sums[0]), constraint(sums[1]), constraint(sums[2]), constraint(sums[3])   \
            : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));                           \
    }
FFK_DEFINE_MMA(mma_bf16, float, "+f", "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32")
FFK_DEFINE_MMA(mma_f16, float, "+f", "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")
FFK_DEFINE_MMA(mma_i8, int32_t, "+r", "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32")
#undef FFK_DEFINE_MMA

} // namespace ffk
