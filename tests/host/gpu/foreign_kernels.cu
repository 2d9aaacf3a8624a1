#include "tests/host/gpu/foreign_kernels.h"

#include <cstdint>

namespace ffk_test {
namespace {

// One block leaves the rest of the card free for the kernel that follows.
constexpr unsigned threads = 1024;

__device__ void let_dependents_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

__device__ uint64_t nanoseconds() {
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
    return now;
}

__device__ void pause(uint64_t duration, const volatile int *cut_short = nullptr) {
    const uint64_t start = nanoseconds();
    while (nanoseconds() - start < duration && !(cut_short && *cut_short))
        __nanosleep(200);
}

__global__ void copy_late_kernel(uint8_t *to, const uint8_t *from, size_t bytes) {
    let_dependents_start();
    pause(1'000'000);
    for (size_t i = threadIdx.x; i < bytes; i += threads)
        to[i] = from[i];
}

__global__ void use_scratch_kernel(volatile uint8_t *scratch, size_t bytes, unsigned *damage) {
    constexpr uint8_t mark = 0xA5;
    let_dependents_start();
    for (size_t i = threadIdx.x; i < bytes; i += threads)
        scratch[i] = mark;
    pause(50'000);
    for (size_t i = threadIdx.x; i < bytes; i += threads) {
        if (scratch[i] != mark)
            atomicAdd(damage, 1U);
        scratch[i] = 0xFF;
    }
}

__global__ void wait_for_flag_kernel(const volatile int *flag) {
    let_dependents_start();
    pause(5'000'000'000, flag);
}

} // namespace

void copy_late(cudaStream_t stream, void *to, const void *from, size_t bytes) {
    copy_late_kernel<<<1, threads, 0, stream>>>(static_cast<uint8_t *>(to),
                                                static_cast<const uint8_t *>(from), bytes);
    require_cuda(cudaGetLastError());
}

void use_scratch(cudaStream_t stream, void *scratch, size_t bytes, unsigned *damage) {
    use_scratch_kernel<<<1, threads, 0, stream>>>(static_cast<uint8_t *>(scratch), bytes, damage);
    require_cuda(cudaGetLastError());
}

void wait_for_flag(cudaStream_t stream, const volatile int *flag) {
    wait_for_flag_kernel<<<1, 1, 0, stream>>>(flag);
    require_cuda(cudaGetLastError());
}

} // namespace ffk_test
