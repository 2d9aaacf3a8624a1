#include "host/gpu/staged.h"

#include "core/error.h"
#include "core/matrix.h"

/* The step for `rows` rows of a dense product's weights, from `first` on. */
static void keep_rows(ffk_projection *product, int64_t first, int64_t rows) {
    ffk_epilogue *epilogue = &product->epilogue;
    for (int side = FFK_UP; side <= (epilogue->gated ? FFK_GATE : FFK_UP); side++) {
        ffk_vector *bias = &epilogue->bias[side];
        product->weights[side] = ffk_slice_rows(&product->weights[side], first, rows);
        if (bias->type != FFK_TYPE_NONE)
            bias->data = ffk_advance(bias->data, ffk_bytes_of(bias->type, first));
    }
    epilogue->y = ffk_slice_cols(&epilogue->y, first, rows);
    if (epilogue->residual.type != FFK_TYPE_NONE)
        epilogue->residual = ffk_slice_cols(&epilogue->residual, first, rows);
}

static ffk_status decode_and_multiply(ffk_gpu *gpu, const ffk_launch *launch,
                                      const ffk_matmul_step *chunk) {
    const ffk_matrix *x = &chunk->projection.input.x, *weights = &chunk->projection.weights[FFK_UP];
    const ffk_decode_step decode = {
        .source = *weights,
        .y = {.data = chunk->staged,
              .type = x->type,
              .rows = weights->rows,
              .cols = x->cols,
              .row_bytes = ffk_round_up(ffk_bytes_of(x->type, x->cols), 16)}};
    FFK_TRY(ffk_gpu_check(ffk_launch_decode(launch, &decode), "to launch the decode kernel"));
    return ffk_cublaslt_matmul(&gpu->cublaslt, launch->stream, x, &decode.y,
                               &chunk->projection.epilogue.y, chunk);
}

/* Planes of scales stay where they are, and so keep their bank. */
static ffk_status pack_and_multiply(const ffk_launch *launch, ffk_matmul_step *chunk) {
    ffk_projection *product = &chunk->projection;
    const int32_t count = product->experts > 0 ? product->experts : 1;
    const int64_t bytes = ffk_packed_size(&product->weights[FFK_UP]);
    for (int side = FFK_UP; side <= (product->epilogue.gated ? FFK_GATE : FFK_UP); side++) {
        ffk_matrix *weights = &product->weights[side];
        const ffk_pack_step pack = {
            .from = *weights,
            .to = ffk_as_packed(weights, ffk_advance(chunk->staged, bytes * count * side)),
            .count = count,
            .from_bank = product->banks[side],
            .first = product->experts > 0 ? chunk->work.first_expert : 0,
            .to_stride.weights = bytes};
        FFK_TRY(ffk_gpu_check(ffk_launch_pack(launch, &pack), "to launch the pack kernel"));
        *weights = pack.to;
    }
    product->constant_weights = false;
    if (chunk->config.kernel == FFK_KERNEL_PIPELINED)
        return ffk_gpu_check(ffk_launch_pipelined(launch, chunk), "to launch the pipelined kernel");
    return ffk_gpu_check(ffk_launch_packed_tiled(launch, chunk),
                         "to launch the packed tiled kernel");
}

ffk_status ffk_gpu_run_staged(ffk_gpu *gpu, const ffk_launch *launch, const ffk_matmul_step *step) {
    const ffk_projection *product = &step->projection;
    const int64_t total = product->experts > 0 ? product->experts : product->weights[FFK_UP].rows;
    for (int64_t first = 0; first < total; first += step->config.chunk) {
        const int64_t count = ffk_min(step->config.chunk, total - first);
        ffk_matmul_step chunk = *step;
        if (product->experts > 0) {
            chunk.work.first_expert = (int32_t)first;
            chunk.projection.experts = (int32_t)count;
        } else {
            keep_rows(&chunk.projection, first, count);
        }
        FFK_TRY(step->config.kernel == FFK_KERNEL_CUBLASLT
                    ? decode_and_multiply(gpu, launch, &chunk)
                    : pack_and_multiply(launch, &chunk));
    }
    return FFK_OK;
}
