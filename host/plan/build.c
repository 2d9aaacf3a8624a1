/* Spells a choice of kernels out as steps, with helping steps for what a kernel cannot do itself.
 */
#include "cpu_fallback/scratch.h"
#include "host/matrix.h"
#include "host/plan/products.h"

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

/* Room for one scale of `type` for every `block_cols` columns of each row. */
static ffk_grid take_scales(builder *b, const ffk_matrix *values, ffk_type type,
                            int64_t block_cols) {
    const int64_t cols = ffk_ceil_div(values->cols, block_cols);
    return (ffk_grid){.data = ffk_arena_take(&b->arena, ffk_bytes_of(type, values->rows * cols)),
                      .type = type,
                      .block_rows = 1,
                      .block_cols = block_cols,
                      .row_stride = cols,
                      .col_stride = 1};
}

/* Moves the work on the product's input to a step of its own, if the config asks for one. */
static void prepare_input(builder *b, ffk_projection *product, const ffk_config *config) {
    if (config->prepared == FFK_TYPE_NONE)
        return;
    ffk_prepare_step *step = &add_step(b, FFK_STEP_PREPARE)->prepare;
    ffk_matrix *y = &step->y;
    step->input = product->input;
    *y = ffk_arena_matrix(&b->arena, config->prepared, step->input.x.rows, step->input.x.cols);
    if (config->loader == FFK_LOADER_SCALED)
        y->scales = take_scales(b, y, FFK_TYPE_UE8M0, FFK_F16_GROUP);
    else if (y->type != FFK_TYPE_F32 && y->type != FFK_TYPE_BF16)
        y->scales = take_scales(b, y, FFK_TYPE_F32, FFK_BLOCK_WHOLE);
    product->input = (ffk_input){.x = *y};
}

/* A streaming kernel can write the intermediate in the scaled f16 that the next one wants, which
 * saves the prepare step between them. Each row's scales fit behind it in the room meant for f32.
 */
static void hand_over_in_f16(ffk_products *products, ffk_config *configs) {
    ffk_projection *down = &products->items[1];
    if (products->count != 2 || products->unfused || configs[0].kernel != FFK_KERNEL_STREAMING ||
        configs[1].loader != FFK_LOADER_SCALED || !ffk_input_is_plain(&down->input))
        return;
    ffk_matrix *x = &down->input.x;
    x->type = FFK_TYPE_F16;
    x->scales = (ffk_grid){.data = ffk_advance(x->data, ffk_bytes_of(FFK_TYPE_F16, x->cols)),
                           .type = FFK_TYPE_UE8M0,
                           .block_rows = 1,
                           .block_cols = FFK_F16_GROUP,
                           .row_stride = x->row_bytes,
                           .col_stride = 1};
    products->items[0].epilogue.y = *x;
    configs[1].prepared = FFK_TYPE_NONE;
}

static void build_cpu(builder *b, const ffk_projection *product, const ffk_config *config) {
    const size_t bytes =
        ffk_cpu_matmul_scratch_bytes(product, product->input.x.rows, b->facts->processors);
    give_scratch(b, add_matmul(b, product, config), (int64_t)bytes);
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
    const ffk_matrix *up = &product->weights[FFK_UP];
    const ffk_epilogue *epilogue = &product->epilogue;
    const ffk_type operand = product->input.x.type;
    /* The factors that keep f16 in range pass to the sums. */
    const ffk_grid factors = product->input.x.scales;
    product->input.x.scales = (ffk_grid){0};
    const ffk_matrix *x = &product->input.x;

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
    ffk_activate_step activate = {.sums[FFK_UP] = ffk_slice_cols(&sums, 0, n),
                                  .epilogue = *epilogue};
    if (epilogue->gated) {
        activate.sums[FFK_GATE] = activate.sums[FFK_UP];
        activate.sums[FFK_UP] = ffk_slice_cols(&sums, padded, n);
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
    ffk_choice chosen = *choice;
    hand_over_in_f16(&products, chosen.configs);
    plan->step_count = 0;
    const int64_t mark = b.arena.used;
    for (int i = 0; i < products.count; i++) {
        ffk_projection *product = &products.items[i];
        const ffk_config *config = &chosen.configs[i];
        prepare_input(&b, product, config);
        if (config->kernel == FFK_KERNEL_CPU)
            build_cpu(&b, product, config);
        else if (config->kernel == FFK_KERNEL_CUBLASLT)
            build_cublaslt(&b, product, config);
        else
            add_matmul(&b, product, config);
        if (products.unfused && i == 1)
            add_step(&b, FFK_STEP_ACTIVATE)->activate = products.join;
        b.arena.used = mark;
    }
    plan->workspace_bytes = (size_t)b.arena.peak;
}
