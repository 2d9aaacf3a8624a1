// Kernels that do the least possible, to show what the card allows.
#include "bench/harness/gpu/kernel.cuh"

namespace bench {
namespace {

constexpr int threads = 256;
constexpr int loads = 8; // For each thread.

__device__ unsigned sink[threads];

__device__ size_t vector_index(int load) {
    return (static_cast<size_t>(blockIdx.x) * loads + load) * threads + threadIdx.x;
}

__device__ void load_share(const uint4 *data, size_t count, uint4 (&values)[loads]) {
#pragma unroll
    for (int i = 0; i < loads; i++)
        values[i] = vector_index(i) < count ? stream_load(data + vector_index(i)) : uint4{};
}

// Dependent launch hides this kernel's launch, but none of its reads. A kernel that loads weights
// before its wait can therefore come in slightly under the floor.
__global__ void __launch_bounds__(threads) read_kernel(const uint4 *data, size_t count) {
    let_next_start();
    wait_for_previous();
    uint4 values[loads];
    load_share(data, count, values);
    unsigned bits = 0;
#pragma unroll
    for (int i = 0; i < loads; i++)
        bits ^= values[i].x ^ values[i].y ^ values[i].z ^ values[i].w;
    if (bits == 0x12345678u) // Almost never, but the loads cannot be dropped.
        sink[0] = bits;
}

// Launched the ordinary way, as any other copy is.
__global__ void __launch_bounds__(threads)
    copy_kernel(uint4 *destination, const uint4 *source, size_t count) {
    uint4 values[loads];
    load_share(source, count, values);
#pragma unroll
    for (int i = 0; i < loads; i++)
        if (vector_index(i) < count)
            destination[vector_index(i)] = values[i];
}

__global__ void spacer_kernel() {
    sink[threadIdx.x]++;
}

__global__ void empty_kernel() {
    wait_for_previous();
}

size_t vectors(size_t bytes) {
    return (bytes + sizeof(uint4) - 1) / sizeof(uint4);
}

int64_t blocks(size_t bytes) {
    return (vectors(bytes) + loads * threads - 1) / (loads * threads);
}

} // namespace
} // namespace bench

using namespace bench;

ffk_status bench_gpu_open(bench_rig *rig) {
    cudaFuncAttributes attributes;
    BENCH_CUDA(cudaSetDevice, rig->info.ordinal);
    BENCH_CUDA(cudaFuncGetAttributes, &attributes, read_kernel);
    // Code that the driver compiled from older PTX has no wait in it, whatever the card is.
    rig->dependent_launch = attributes.ptxVersion >= 90;
    return FFK_OK;
}

ffk_status bench_gpu_read(const bench_rig *rig, const void *data, size_t bytes, bool dependent) {
    return launch(rig, read_kernel, blocks(bytes), threads, dependent,
                  static_cast<const uint4 *>(data), vectors(bytes));
}

ffk_status bench_gpu_copy(const bench_rig *rig, void *destination, const void *source,
                          size_t bytes) {
    return launch(rig, copy_kernel, blocks(bytes), threads, false,
                  static_cast<uint4 *>(destination), static_cast<const uint4 *>(source),
                  vectors(bytes));
}

ffk_status bench_gpu_spacer(const bench_rig *rig) {
    return launch(rig, spacer_kernel, 1, threads, false);
}

ffk_status bench_gpu_launch_empty(const bench_rig *rig) {
    return launch(rig, empty_kernel, 1, threads, true);
}
