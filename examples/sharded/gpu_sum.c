#include "gpu_sum.h"

#include "../failure.h"

#include <mpi.h>
#include <nccl.h>

const bool gpu_sum_available = true;

static ffk_status check(ncclResult_t result, const char *call) {
    REQUIRE(result == ncclSuccess, FFK_ERROR_DEVICE, "%s: %s (NCCL_DEBUG=WARN says more)", call,
            ncclGetErrorString(result));
    return FFK_OK;
}

ffk_status gpu_sum_create(int ordinal, gpu_sum **sum) {
    int rank = 0, ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    ncclUniqueId id = {0};
    if (rank == 0)
        TRY(check(ncclGetUniqueId(&id), "ncclGetUniqueId"));
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);

    /* NCCL takes the current device, which ffk never changes. */
    const cudaError_t chosen = cudaSetDevice(ordinal);
    REQUIRE(chosen == cudaSuccess, FFK_ERROR_DEVICE, "cudaSetDevice: %s",
            cudaGetErrorString(chosen));
    ncclComm_t communicator = NULL;
    TRY(check(ncclCommInitRank(&communicator, ranks, id, rank), "ncclCommInitRank"));
    *sum = (gpu_sum *)communicator;
    return FFK_OK;
}

ffk_status gpu_sum_queue(gpu_sum *sum, ffk_stream *stream, const float *part, float *total,
                         int64_t count) {
    return check(ncclAllReduce(part, total, (size_t)count, ncclFloat, ncclSum, (ncclComm_t)sum,
                               ffk_stream_get_native(stream)),
                 "ncclAllReduce");
}

void gpu_sum_destroy(gpu_sum *sum) {
    if (sum)
        ncclCommDestroy((ncclComm_t)sum);
}
