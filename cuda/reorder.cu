// Codes in GPTQ's or AWQ's layout, as rows. It runs once, when weights are copied.
#include "cuda/formats/exact.cuh"
#include "cuda/launch.cuh"

namespace ffk {
namespace {

constexpr int kRows = 32, kBytes = 8; // A block's tile, which reads and writes whole words.

__global__ void __launch_bounds__(kRows *kBytes)
    reorder(const __grid_constant__ ffk_reorder_step step) {
    const int64_t byte = int64_t{blockIdx.x} * kBytes + threadIdx.x % kBytes;
    let_next_kernel_start();
    wait_for_previous_kernel();
    if (byte * ffk_block_values(step.from.type) >= step.from.cols)
        return;
    for (int64_t row = int64_t{blockIdx.y} * kRows + threadIdx.x / kBytes; row < step.from.rows;
         row += int64_t{gridDim.y} * kRows)
        row_of(step.to, row)[byte] = static_cast<char>(formats::byte_of_row(step.from, row, byte));
}

} // namespace
} // namespace ffk

cudaError_t ffk_launch_reorder(const ffk_launch *launch, const ffk_reorder_step *step) {
    using namespace ffk;
    const ffk_matrix &from = step->from;
    const dim3 grid(static_cast<unsigned>(ffk_ceil_div(ffk_bytes_of(from.type, from.cols), kBytes)),
                    grid_extent(ffk_ceil_div(from.rows, kRows)));
    return launch_kernel(reorder, *launch, {grid, kRows * kBytes}, *step);
}
