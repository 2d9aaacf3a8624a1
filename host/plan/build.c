/* Spells a choice of kernels out as steps, with helping steps for what a kernel cannot do itself.
 */
#include "cpu_fallback/scratch.h"
#include "host/matrix.h"
#include "host/plan/products.h"
#include "host/plan/streaming.h"

/* What NVIDIA advises for Hopper. */
#define CUBLASLT_WORKSPACE_BYTES (INT64_C(32) << 20)

typedef struct builder {
    const ffk_facts *facts;
    ffk_plan *plan;
    ffk_arena arena;
} builder;

static ffk_step *add_step(builder *b, ffk_step_kind kind) {
    ffk_step *step = &b->plan->steps[b->plan->step_count++];
    step->kind = kind;
    return step;
}

static ffk_matmul_step *add_matmul(builder *b, const ffk_projection *product,
                                   const ffk_config *config) {
    ffk_matmul_step *step = &add_step(b, FFK_STEP_MATMUL)->matmul;
    *step = (ffk_matmul_step){.projection = *product, .config = *config};
    return step;
}

static void give_scratch(builder *b, ffk_matmul_step *step, int64_t bytes) {
    step->scratch = ffk_arena_take(&b->arena, bytes);
    step->scratch_bytes = (size_t)bytes;
}

/* Moves the work on the product's input to a step of its own, which leaves values of `type`. f16
 * values are kept in range by a factor for each token, which is returned for the sums. */
static ffk_grid prepare_input(builder *b, ffk_projection *product, ffk_type type) {
    const ffk_matrix *x = &product->input.x;
    ffk_prepare_step *step = &add_step(b, FFK_STEP_PREPARE)->prepare;
    step->input = product->input;
    step->y = ffk_arena_matrix(&b->arena, type, x->rows, x->cols);
    product->input = (ffk_input){.x = step->y};
    if (type == FFK_TYPE_F16)
        step->y.scales =
            (ffk_grid){.data = ffk_arena_take(&b->arena, ffk_bytes_of(FFK_TYPE_F32, x->rows)),
                       .type = FFK_TYPE_F32,
                       .block_rows = 1,
                       .block_cols = FFK_BLOCK_WHOLE,
                       .row_stride = 1};
    return step->y.scales;
}

static void build_cpu(builder *b, const ffk_projection *product, const ffk_config *config) {
    const size_t bytes =
        ffk_cpu_matmul_scratch_bytes(product, product->input.x.rows, b->facts->processors);
    give_scratch(b, add_matmul(b, product, config), (int64_t)bytes);
}

static void build_generic(builder *b, ffk_projection *product, const ffk_config *config) {
    if (product->input.norm.type != FFK_TYPE_NONE || product->input.quant_type != FFK_TYPE_NONE)
        prepare_input(b, product, FFK_TYPE_F32);
    add_matmul(b, product, config);
}

static void build_streaming(builder *b, ffk_projection *product, const ffk_config *config) {
    ffk_streaming_layout layout;
    ffk_streaming_lay_out(product, config, &layout);
    if (!ffk_streaming_takes_input(product, config))
        prepare_input(b, product, ffk_staging_type(product->weights[FFK_UP].type));
    add_matmul(b, product, config)->layout = layout;
}

/* ---- cuBLASLt, which multiplies two plain matrices of one type and does nothing else ----------
 */

static bool epilogue_is_store(const ffk_epilogue *epilogue) {
    return !epilogue->gated && epilogue->activation == FFK_ACTIVATION_IDENTITY &&
           epilogue->bias[FFK_UP].type == FFK_TYPE_NONE && epilogue->residual.type == FFK_TYPE_NONE;
}

static bool up_follows_gate(const ffk_projection *product) {
    const ffk_matrix *up = &product->weights[FFK_UP], *gate = &product->weights[FFK_GATE];
    return ffk_type_describe(up->type)->is_float && up->row_bytes == gate->row_bytes &&
           up->data == ffk_advance(gate->data, gate->rows * gate->row_bytes);
}

static ffk_matrix slice_cols(ffk_matrix matrix, int64_t first, int64_t cols) {
    matrix.data = ffk_advance(matrix.data, ffk_bytes_of(matrix.type, first));
    matrix.cols = cols;
    return matrix;
}

static void add_gemm(builder *b, const ffk_matrix *x, const ffk_matrix *weights,
                     const ffk_matrix *y, const ffk_config *config) {
    const ffk_projection gemm = {.input.x = *x,
                                 .weights[FFK_UP] = *weights,
                                 .epilogue = {.activation = FFK_ACTIVATION_IDENTITY, .y = *y}};
    const int64_t mark = b->arena.used;
    ffk_matmul_step *step = add_matmul(b, &gemm, config);
    step->decoded = ffk_arena_matrix(&b->arena, x->type, config->decode_rows, x->cols).data;
    give_scratch(b, step, CUBLASLT_WORKSPACE_BYTES);
    b->arena.used = mark;
}

static void build_cublaslt(builder *b, ffk_projection *product, const ffk_config *config) {
    const ffk_matrix *x = &product->input.x, *up = &product->weights[FFK_UP];
    const ffk_epilogue *epilogue = &product->epilogue;
    const ffk_type operand = ffk_type_describe(up->type)->is_float ? up->type : FFK_TYPE_BF16;
    ffk_grid factors = {0};
    if (!ffk_input_is_plain(&product->input) || x->type != operand)
        factors = prepare_input(b, product, operand);

    if (epilogue_is_store(epilogue) && factors.type == FFK_TYPE_NONE &&
        (epilogue->y.type == operand || epilogue->y.type == FFK_TYPE_F32)) {
        add_gemm(b, x, up, &epilogue->y, config);
        return;
    }

    /* bf16 sums halve the traffic, and are no coarser than a bf16 result of gate and up. */
    const bool narrow =
        epilogue->gated && operand == FFK_TYPE_BF16 && epilogue->y.type == FFK_TYPE_BF16;
    const int64_t n = up->rows, padded = ffk_round_up(n, 8);
    ffk_matrix sums = ffk_arena_matrix(&b->arena, narrow ? FFK_TYPE_BF16 : FFK_TYPE_F32, x->rows,
                                       padded * ffk_matrix_count(product));
    ffk_activate_step activate = {.sums[FFK_UP] = slice_cols(sums, 0, n), .epilogue = *epilogue};
    if (epilogue->gated) {
        activate.sums[FFK_GATE] = activate.sums[FFK_UP];
        activate.sums[FFK_UP] = slice_cols(sums, padded, n);
    }
    if (epilogue->gated && n == padded && up_follows_gate(product)) {
        ffk_matrix both = product->weights[FFK_GATE];
        both.rows = 2 * n;
        add_gemm(b, x, &both, &sums, config);
    } else {
        for (int i = 0; i < ffk_matrix_count(product); i++)
            add_gemm(b, x, &product->weights[i], &activate.sums[i], config);
    }
    activate.sums[FFK_UP].scales = activate.sums[FFK_GATE].scales = factors;
    add_step(b, FFK_STEP_ACTIVATE)->activate = activate;
}

void ffk_plan_build(const ffk_facts *facts, const ffk_layer *layer, const ffk_call *call,
                    const ffk_choice *choice, void *workspace, ffk_plan *plan) {
    builder b = {.facts = facts, .plan = plan, .arena.base = workspace};
    ffk_products products;
    ffk_products_of(facts, layer, call, &b.arena, &products);
    plan->step_count = 0;
    const int64_t mark = b.arena.used;
    for (int i = 0; i < products.count; i++) {
        ffk_projection *product = &products.items[i];
        const ffk_config *config = &choice->configs[i];
        switch (config->kernel) {
        case FFK_KERNEL_CPU:
            build_cpu(&b, product, config);
            break;
        case FFK_KERNEL_GENERIC:
            build_generic(&b, product, config);
            break;
        case FFK_KERNEL_STREAMING:
            build_streaming(&b, product, config);
            break;
        case FFK_KERNEL_CUBLASLT:
            build_cublaslt(&b, product, config);
            break;
        }
        if (products.unfused && i == 1)
            add_step(&b, FFK_STEP_ACTIVATE)->activate = products.join;
        b.arena.used = mark;
    }
    plan->workspace_bytes = (size_t)b.arena.peak;
}
