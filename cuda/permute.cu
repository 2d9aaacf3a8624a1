// Puts the columns of x in the order in which weights with a group index were packed. A block takes
// one row.
#include "cuda/experts.cuh"
#include "cuda/launch.cuh"

namespace ffk {
namespace {

constexpr int kThreads = 512, kSharedBytes = 48 << 10;

// A row that fits passes through shared memory, where scattered reads cost a tenth of those in L1.
__host__ FFK_DEVICE size_t shared_bytes_of(const ffk_matrix &x) {
    const int64_t bytes = x.cols * value_bytes(x.type);
    return bytes <= kSharedBytes ? bytes : 0;
}

template <class Value>
__global__ void __launch_bounds__(kThreads) permute(const __grid_constant__ ffk_permute_step step) {
    extern __shared__ float4 shared[];
    const auto cols = static_cast<unsigned>(step.x.cols);
    let_next_kernel_start();
    wait_for_previous_kernel();
    const unsigned index = blockIdx.z * gridDim.y + blockIdx.y;
    const int token = static_cast<int>(blockIdx.x);
    const ffk_tile tile = step.listed ? load_tile(step.work, index)
                                      : ffk_tile{0, 0, static_cast<int>(step.x.rows), 0};
    if (tile.expert < 0 || token >= tile.rows)
        return;
    const auto *from = reinterpret_cast<const Value *>(
        row_of(step.x, step.listed ? x_row_at(step.work, tile, token) : token));
    auto *to = reinterpret_cast<Value *>(
        row_of(step.y, step.listed ? y_row_at(step.work, tile, token) : token));
    if (shared_bytes_of(step.x) > 0) {
        auto *const staged = reinterpret_cast<Value *>(shared);
#pragma unroll 8
        for (unsigned col = threadIdx.x; col < cols; col += kThreads)
            staged[col] = from[col];
        __syncthreads();
        from = staged;
    }
    const int32_t *order = step.order + int64_t{tile.expert} * cols;
    constexpr int kAtOnce = 8; // Loads in flight, which a store between them would hold back.
    for (unsigned first = threadIdx.x; first < cols; first += kAtOnce * kThreads) {
        Value values[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; i++)
            values[i] = from[order[min(first + i * kThreads, cols - 1)]];
#pragma unroll
        for (int i = 0; i < kAtOnce; i++)
            if (first + i * kThreads < cols)
                to[first + i * kThreads] = values[i];
    }
}

} // namespace
} // namespace ffk

cudaError_t ffk_launch_permute(const ffk_launch *launch, const ffk_permute_step *step) {
    using namespace ffk;
    const ffk_tile_list &list = step->work.list;
    const dim3 grid =
        step->listed ? spread_grid(list.tile_rows, list.length) : spread_grid(step->x.rows, 1);
    return launch_kernel(value_bytes(step->x.type) == 2 ? permute<uint16_t> : permute<uint32_t>,
                         *launch, {grid, kThreads, shared_bytes_of(step->x)}, *step);
}
