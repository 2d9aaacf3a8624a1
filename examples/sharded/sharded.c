#include "sharded.h"

#include "../failure.h"
#include "gpu_sum.h"
#include "seeded_model.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <mpi.h>

/* What a rank holds. Every matrix is f32 [tokens, hidden]. */
typedef struct rank_state {
    int rank, ranks;
    int64_t hidden, count;
    ffk_stream *stream;
    gpu_sum *gpu; /* NULL on a CPU. */
    ffk_op *shard, *whole;
    ffk_buffer *device_buffer, *host_buffer;
    float *x, *part, *sum;                  /* On the device. */
    float *host_x, *host_sum, *host_answer; /* Pinned. */
} rank_state;

static ffk_status load_shard(const sharded_job *job, rank_state *self) {
    const ffk_slice mine = {.rank = self->rank, .ranks = self->ranks};
    ffk_load_options options = {FFK_SIZED(ffk_load_options)};
    *(job->by_experts ? &options.experts : &options.intermediate) = mine;
    TRY(ffk_checkpoint_load_layer(job->model, self->stream, job->layer, &options, &self->shard));

    ffk_layer_info info = {FFK_SIZED(ffk_layer_info)};
    TRY(ffk_checkpoint_get_layer_info(job->model, job->layer, &options, &info));
    REQUIRE(info.inputs == info.outputs && job->tokens <= INT_MAX / info.inputs,
            FFK_ERROR_UNSUPPORTED, "x and y need one shape, of fewer than 2^31 values");
    self->hidden = info.inputs;
    self->count = job->tokens * info.inputs;
    printf("rank %d: %" PRId64 " of %d experts, %" PRId64 " of %" PRId64 " wide, %" PRId64
           " bytes\n",
           self->rank, info.held_experts.count, info.experts, info.held_intermediate.count,
           info.intermediate, info.weight_bytes);
    return FFK_OK;
}

static ffk_status allocate(ffk_context *context, rank_state *self) {
    const size_t bytes = 3 * (size_t)self->count * sizeof(float);
    TRY(ffk_buffer_create(context, FFK_MEMORY_DEVICE, bytes, &self->device_buffer));
    TRY(ffk_buffer_create(context, FFK_MEMORY_PINNED, bytes, &self->host_buffer));
    self->x = ffk_buffer_data(self->device_buffer);
    self->part = self->x + self->count;
    self->sum = self->part + self->count;
    self->host_x = ffk_buffer_data(self->host_buffer);
    self->host_sum = self->host_x + self->count;
    self->host_answer = self->host_sum + self->count;
    return FFK_OK;
}

static ffk_status copy(const rank_state *self, float *to, const float *from) {
    return ffk_copy(self->stream, to, from, (size_t)self->count * sizeof *to);
}

/* part = op(x). Only rank 0 adds the residual, so that the sum has it once. */
static ffk_status run(const rank_state *self, const ffk_op *op) {
    const ffk_view x = {FFK_SIZED(ffk_view), .data = self->x, .type = FFK_TYPE_F32,
                        .rows = self->count / self->hidden, .cols = self->hidden};
    ffk_view y = x;
    y.data = self->part;
    const ffk_args args = {FFK_SIZED(ffk_args), .x = &x, .y = &y,
                           .residual = self->rank == 0 ? &x : NULL};
    return ffk_run(op, self->stream, &args);
}

/* NCCL's sum is queued behind the run, and a CPU's run has ended when it returns. */
static ffk_status run_shards(const rank_state *self) {
    TRY(run(self, self->shard));
    if (self->gpu)
        return gpu_sum_queue(self->gpu, self->stream, self->part, self->sum, self->count);
    MPI_Allreduce(self->part, self->sum, (int)self->count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    return FFK_OK;
}

/* Against the size of the layer's own output, so that the residual hides nothing. NaN is kept. */
static double worst_error(const rank_state *self) {
    double worst = 0;
    for (int64_t row = 0; row < self->count; row += self->hidden) {
        double error = 0, size = 0;
        for (int64_t i = row; i < row + self->hidden; i++) {
            error += pow(self->host_sum[i] - self->host_answer[i], 2);
            size += pow(self->host_answer[i] - self->host_x[i], 2);
        }
        const double relative = sqrt(size > 0 ? error / size : error);
        worst = relative > worst || isnan(relative) ? relative : worst;
    }
    return worst;
}

static ffk_status run_and_check(const sharded_job *job, rank_state *self, double *error) {
    ffk_context_info device = {FFK_SIZED(ffk_context_info)};
    TRY(ffk_context_get_info(job->context, &device));
    TRY(ffk_stream_create(job->context, &self->stream));
    if (device.device == FFK_DEVICE_CUDA)
        TRY(gpu_sum_create(device.ordinal, &self->gpu));
    TRY(load_shard(job, self));
    TRY(allocate(job->context, self));

    /* Every rank has the same x and the whole router, so they all choose the same experts. */
    for (int64_t i = 0; i < self->count; i++)
        self->host_x[i] = seeded_value((uint64_t)i);
    TRY(copy(self, self->x, self->host_x));
    TRY(run_shards(self));
    TRY(copy(self, self->host_sum, self->sum));
    TRY(ffk_stream_synchronize(self->stream));
    if (self->rank != 0)
        return FFK_OK;

    TRY(ffk_checkpoint_load_layer(job->model, self->stream, job->layer, NULL, &self->whole));
    TRY(run(self, self->whole));
    TRY(copy(self, self->host_answer, self->part));
    TRY(ffk_stream_synchronize(self->stream));
    *error = worst_error(self);
    return FFK_OK;
}

ffk_status sharded_run(const sharded_job *job, double *error) {
    rank_state self = {0};
    MPI_Comm_rank(MPI_COMM_WORLD, &self.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &self.ranks);
    *error = 0;
    /* After a failure, queued work may be waiting for other ranks: the caller must end the job. */
    TRY(run_and_check(job, &self, error));
    gpu_sum_destroy(self.gpu);
    ffk_op_destroy(self.whole);
    ffk_op_destroy(self.shard);
    ffk_buffer_destroy(self.host_buffer);
    ffk_buffer_destroy(self.device_buffer);
    ffk_stream_destroy(self.stream);
    return FFK_OK;
}
