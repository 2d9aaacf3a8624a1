#include "host/plan/gemv.h"

#include "core/matrix.h"
#include "host/plan/products.h"

enum {
    TOKEN_TILE = 8,
    SPLITS = 4,
    ALGORITHMS = 4,
    /* Not all of cuBLASLt's kernels compute offsets in 64 bits. */
    MOST_ROW_BYTES = 1 << 24,
    MOST_TOKENS = 1 << 16
};

/* The int32 sums, and then cuBLASLt's own. */
size_t ffk_int8_gemv_workspace_bytes(int64_t m, int64_t n) {
    const int64_t most_values = INT64_C(1) << 56;
    if (m < 0 || n < 0 || (n > 0 && m > most_values / n))
        return SIZE_MAX;
    return (size_t)ffk_bytes_of(FFK_TYPE_I32, m * n) + (4U << 20);
}

static bool cublaslt_takes(const ffk_matrix *matrix) {
    return matrix->cols % 4 == 0 && ffk_rows_aligned(matrix, 16) &&
           matrix->row_bytes <= MOST_ROW_BYTES;
}

int ffk_gemv_list(const ffk_facts *facts, const ffk_layer *layer, const ffk_call *call,
                  ffk_choice *choices, int capacity) {
    static const int32_t splits[SPLITS] = {0, 4, 8, 16};
    const ffk_matrix *weights = &layer->projections[0].weights[FFK_UP];
    if (!facts->gpu) {
        choices[0] = (ffk_choice){.configs[0].kernel = FFK_KERNEL_CPU};
        return 1;
    }
    int count = 0;
    for (int i = 0; i < SPLITS && count < capacity; i++)
        choices[count++] = (ffk_choice){
            {{.kernel = FFK_KERNEL_STREAMING, .token_tile = TOKEN_TILE, .split = splits[i]}}};
    const bool cublaslt = facts->cublaslt && weights->rows % 4 == 0 && cublaslt_takes(weights) &&
                          cublaslt_takes(&call->x) && call->x.rows <= MOST_TOKENS;
    for (int i = 0; cublaslt && i < ALGORITHMS && count < capacity; i++)
        choices[count++] = (ffk_choice){{{.kernel = FFK_KERNEL_CUBLASLT, .algorithm = i}}};
    return count;
}

/* cuBLASLt writes the int32 sums, and a second launch scales them. */
static void build_cublaslt(const ffk_matrix *weights, const ffk_call *call,
                           const ffk_config *config, void *workspace, ffk_plan *plan) {
    ffk_arena arena = {.base = workspace};
    ffk_matrix sums = ffk_arena_matrix(&arena, FFK_TYPE_I32, call->y.rows, call->y.cols);
    plan->workspace_bytes = ffk_int8_gemv_workspace_bytes(sums.rows, sums.cols);
    ffk_matmul_step matmul = {
        .projection = {.input.x = call->x,
                       .weights[FFK_UP] = *weights,
                       .epilogue = {.activation = FFK_ACTIVATION_IDENTITY, .y = sums}},
        .config = *config,
        .scratch = ffk_advance(workspace, arena.used),
        .scratch_bytes = plan->workspace_bytes - (size_t)arena.used};
    matmul.projection.input.x.scales = matmul.projection.weights[FFK_UP].scales = (ffk_grid){0};
    sums.scales = call->x.scales;
    plan->steps[0] = (ffk_step){FFK_STEP_MATMUL, .matmul = matmul};
    plan->steps[1] =
        (ffk_step){FFK_STEP_ACTIVATE,
                   .activate = {.sums[FFK_UP] = sums,
                                .channel_scales[FFK_UP] = weights->scales,
                                .epilogue = {.activation = FFK_ACTIVATION_IDENTITY, .y = call->y}}};
    plan->step_count = 2;
}

void ffk_gemv_build(const ffk_facts *facts, const ffk_layer *layer, const ffk_call *call,
                    const ffk_choice *choice, void *workspace, ffk_plan *plan) {
    (void)facts;
    const ffk_projection *projection = &layer->projections[0];
    const ffk_config *config = &choice->configs[0];
    if (config->kernel == FFK_KERNEL_CUBLASLT) {
        build_cublaslt(&projection->weights[FFK_UP], call, config, workspace, plan);
        return;
    }
    plan->steps[0].kind = FFK_STEP_INT8_GEMV;
    plan->steps[0].int8_gemv = (ffk_int8_gemv_step){call->x, projection->weights[FFK_UP], call->y,
                                                    projection->constant_weights, config->split};
    plan->step_count = 1;
    plan->workspace_bytes = 0;
}
