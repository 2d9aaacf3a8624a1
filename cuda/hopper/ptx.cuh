// Inline PTX for mbarriers and TMA. It compiles for sm_90a alone.
#pragma once

#include <cuda.h>

#include "cuda/ptx.cuh"

namespace ffk::hopper {

// ---- mbarriers ----------------------------------------------------------------------------------

FFK_DEVICE void barrier_init(uint64_t *barrier, int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals)
                 : "memory");
}

// Lets TMA see barriers that were just initialised.
FFK_DEVICE void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

FFK_DEVICE void barrier_arrive(uint64_t *barrier) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}

// The same place in block `rank` of this cluster, for the function below.
FFK_DEVICE uint32_t address_in_block(const void *shared, unsigned rank) {
    uint32_t address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;"
        : "=r"(address)
        : "r"(shared_address(shared)), "r"(rank));
    return address;
}

// Around a branch, ptxas would no longer see that the loop is uniform.
FFK_DEVICE void barrier_arrive_in_block_if(uint32_t arrives, uint32_t address) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; "
                 "@p mbarrier.arrive.shared::cluster.b64 _, [%1]; }" ::"r"(arrives),
                 "r"(address)
                 : "memory");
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

// ---- TMA ----------------------------------------------------------------------------------------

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

// The same for both blocks of a cluster, each of which gets it at these places in its own memory.
FFK_DEVICE void multicast_box(void *shared, const CUtensorMap *map, unsigned row, unsigned col,
                              uint64_t *barrier) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(shared_address(shared)),
        "l"(map), "r"(col), "r"(row), "r"(shared_address(barrier)), "h"(uint16_t{3})
        : "memory");
}

// Writes a box to (row, col), without what lies outside the matrix.
FFK_DEVICE void store_box(const CUtensorMap *map, unsigned row, unsigned col, const void *shared) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 "cp.async.bulk.commit_group;" ::"l"(map),
                 "r"(col), "r"(row), "r"(shared_address(shared))
                 : "memory");
}

// Until all but the last kPending boxes of this thread have left shared memory.
template <int kPending> FFK_DEVICE void wait_for_box_reads() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

FFK_DEVICE void wait_for_box_writes() {
    asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

// 16-bit values that lie as mma's sums do. Lane 16i + r names the columns from 8i on of row r.
FFK_DEVICE void store_16x16(void *shared, uint4 v) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                     shared_address(shared)),
                 "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w)
                 : "memory");
}

// The address and the size are multiples of 16.
FFK_DEVICE void prefetch_bulk(const void *global, uint32_t bytes) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(global), "r"(bytes));
}

// A plain run of bytes. Both addresses and the size are multiples of 16.
FFK_DEVICE void copy_bulk(void *shared, const void *global, uint32_t bytes, uint64_t *barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1], %2, [%3];" ::"r"(shared_address(shared)),
                 "l"(global), "r"(bytes), "r"(shared_address(barrier))
                 : "memory");
}

// ---- cp.async, for the gathers that TMA cannot do -----------------------------------------------

FFK_DEVICE void copy_word_async(void *shared, const void *global) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(shared)),
                 "l"(global)
                 : "memory");
}

// This thread arrives once its copies have landed.
FFK_DEVICE void barrier_arrive_after_copies(uint64_t *barrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(barrier))
                 : "memory");
}

// Lets wgmma and TMA see what such copies wrote, or plain stores.
FFK_DEVICE void publish_copies() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// ---- Moving registers between the warpgroups of a block -----------------------------------------

template <int kRegisters> FFK_DEVICE void give_up_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}
template <int kRegisters> FFK_DEVICE void claim_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

} // namespace ffk::hopper
