// Small copies across the bus. Unlike DMA transfers, they need no hand-over between engines,
// and the next kernel loads its weights meanwhile. Blocks in y take the moves.
#include "cuda/launch.cuh"
#include "cuda/ptx.cuh"

namespace ffk {
namespace {

constexpr int kThreads = 256;

__host__ FFK_DEVICE bool is_aligned(const ffk_move &move) {
    return (reinterpret_cast<intptr_t>(move.to) | reinterpret_cast<intptr_t>(move.from) |
            move.to_pitch | move.from_pitch | move.bytes) %
               16 ==
           0;
}

// A thread moves one unit, so that all the reads are on their way at once.
template <class Unit> FFK_DEVICE void move_unit(const ffk_move &move) {
    const unsigned index = blockIdx.x * kThreads + threadIdx.x;
    const unsigned width = static_cast<unsigned>(move.bytes / sizeof(Unit)), row = index / width;
    if (row < move.rows)
        reinterpret_cast<Unit *>(static_cast<char *>(move.to) +
                                 row * move.to_pitch)[index % width] =
            reinterpret_cast<const Unit *>(static_cast<const char *>(move.from) +
                                           row * move.from_pitch)[index % width];
}

__global__ void __launch_bounds__(kThreads) move(const __grid_constant__ ffk_move_step step) {
    const ffk_move &own = step.moves[blockIdx.y];
    let_next_kernel_start();
    wait_for_previous_kernel();
    if (is_aligned(own))
        move_unit<uint4>(own);
    else
        move_unit<char>(own);
}

} // namespace
} // namespace ffk

cudaError_t ffk_launch_move(const ffk_launch *launch, const ffk_move_step *step) {
    using namespace ffk;
    int64_t units = 1;
    for (const ffk_move *own = step->moves; own < step->moves + step->count; own++)
        units = ffk_max(units, own->rows * own->bytes / (is_aligned(*own) ? 16 : 1));
    const dim3 grid(static_cast<unsigned>(ffk_ceil_div(units, kThreads)),
                    static_cast<unsigned>(step->count));
    return launch_kernel(move, *launch, {grid, kThreads}, *step);
}
