/* Spells a choice of kernels out as steps, with helping steps for what a kernel cannot do itself.
 */
#include "core/matrix.h"
#include "cpu_fallback/scratch.h"
#include "host/plan/builder.h"
#include "host/plan/cublaslt.h"
#include "host/plan/experts.h"
#include "host/plan/kernels.h"

/* Room for one scale of `type` for every `block_cols` columns of each row. */
static ffk_grid take_scales(ffk_arena *arena, const ffk_matrix *values, ffk_type type,
                            int64_t block_cols) {
    const int64_t cols = ffk_ceil_div(values->cols, block_cols);
    return (ffk_grid){.data = ffk_arena_take(arena, ffk_bytes_of(type, values->rows * cols)),
                      .type = type,
                      .block_rows = 1,
                      .block_cols = block_cols,
                      .row_stride = cols,
                      .col_stride = 1};
}

/* x as the config's prepare step leaves it. */
static ffk_matrix take_prepared(ffk_arena *arena, const ffk_input *input,
                                const ffk_config *config) {
    const ffk_type type = config->prepared;
    const bool fp8_blocks = type == FFK_TYPE_E4M3 && input->quant_group != FFK_BLOCK_WHOLE;
    /* The tokens' scales lie side by side, and cuBLASLt wants a multiple of four of them. */
    const bool pads = fp8_blocks && config->kernel == FFK_KERNEL_CUBLASLT;
    ffk_matrix x =
        ffk_arena_matrix(arena, type, ffk_round_up(input->x.rows, pads ? 4 : 1), input->x.cols);
    if (fp8_blocks) {
        x.scales = take_scales(arena, &x, FFK_TYPE_F32, FFK_FP8_BLOCK);
        x.scales.row_stride = 1;
        x.scales.col_stride = x.rows;
    } else if (config->loader == FFK_LOADER_SCALED) {
        x.scales = take_scales(arena, &x, FFK_TYPE_UE8M0, FFK_F16_GROUP);
    } else if (type != FFK_TYPE_F32 && type != FFK_TYPE_BF16) {
        x.scales = take_scales(arena, &x, FFK_TYPE_F32, FFK_BLOCK_WHOLE);
    }
    x.rows = input->x.rows;
    return x;
}

/* Moves the work on the product's input to a step of its own. */
static void prepare_input(ffk_builder *builder, ffk_projection *product, const ffk_config *config) {
    ffk_prepare_step *step = &ffk_add_step(builder, FFK_STEP_PREPARE)->prepare;
    step->input = product->input;
    step->y = take_prepared(&builder->arena, &product->input, config);
    product->input = (ffk_input){.x = step->y};
}

/* Gives each row of x, or with `work` each pair, the order of its weights' columns. */
static void permute_input(ffk_builder *builder, ffk_projection *product, ffk_work_list *work) {
    ffk_permute_step *step = &ffk_add_step(builder, FFK_STEP_PERMUTE)->permute;
    const ffk_matrix *x = &product->input.x;
    *step = (ffk_permute_step){
        *x, ffk_arena_matrix(&builder->arena, x->type, product->epilogue.y.rows, x->cols),
        product->orders[FFK_UP].data, .listed = work != NULL};
    if (work) {
        step->work = *work;
        work->x_by_token = false;
    }
    product->input.x = step->y;
}

/* A streaming kernel can write the intermediate in the scaled f16 that the next one wants, which
 * saves the prepare step between them. Each row's scales fit behind it in the room meant for f32.
 */
static void hand_over_in_f16(ffk_products *products, ffk_config *configs) {
    ffk_projection *down = &products->items[1];
    if (products->count != 2 || products->unfused || configs[0].kernel != FFK_KERNEL_STREAMING ||
        configs[1].kernel != FFK_KERNEL_STREAMING || configs[1].loader != FFK_LOADER_SCALED ||
        !ffk_input_is_plain(&down->input))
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

/* The tiled kernel can likewise write the codes that the next one multiplies. They and their
 * scales, group by group, fit in the room meant for bf16. */
static void hand_over_in_bytes(ffk_products *products, ffk_config *configs) {
    ffk_projection *first = &products->items[0], *down = &products->items[1];
    if (products->count != 2 || products->unfused || !ffk_tiled_rounds(first, &configs[0]) ||
        configs[1].kernel != FFK_KERNEL_TILED || configs[1].prepared != first->epilogue.rounding)
        return;
    ffk_matrix x = down->input.x;
    x.type = first->epilogue.rounding;
    x.row_bytes = x.cols;
    x.scales = (ffk_grid){.data = ffk_advance(x.data, x.rows * x.row_bytes),
                          .type = FFK_TYPE_F32,
                          .block_rows = 1,
                          .block_cols = down->input.quant_group,
                          .row_stride = 1,
                          .col_stride = x.rows};
    down->input = (ffk_input){.x = x};
    first->epilogue.y = x;
    configs[1].prepared = FFK_TYPE_NONE;
}

static int64_t scratch_bytes(const ffk_facts *facts, const ffk_projection *product) {
    if (facts->gpu)
        return 0;
    if (product->experts > 0)
        return ffk_cpu_experts_scratch_bytes(product, facts->processors);
    return (int64_t)ffk_cpu_matmul_scratch_bytes(product, product->input.x.rows, facts->processors);
}

/* Of a chunk of weights that is packed on the way. */
static int64_t staged_bytes(const ffk_projection *product, const ffk_config *config) {
    ffk_matrix chunk = product->weights[FFK_UP];
    if (config->chunk == 0)
        return 0;
    chunk.rows = product->experts > 0 ? chunk.rows : config->chunk;
    return ffk_packed_size(&chunk) * ffk_matrix_count(product) *
           (product->experts > 0 ? config->chunk : 1);
}

/* The pipelined kernel under split-K, and the step that adds up its parts. The bound on the
 * workspace asks for more ways than a long batch may have, and gets the most room that any has. */
static void add_in_parts(ffk_builder *builder, const ffk_projection *product,
                         const ffk_config *config) {
    const int64_t bytes = ffk_pipelined_parts_bytes(product, config->split);
    ffk_arena parts = {
        .base = ffk_add_matmul(builder, product, config, ffk_min(bytes, FFK_PIPELINED_PARTS_BYTES))
                    ->scratch};
    const ffk_matrix *y = &product->epilogue.y;
    ffk_activate_step *join = &ffk_add_step(builder, FFK_STEP_ACTIVATE)->activate;
    *join = (ffk_activate_step){.more_parts = config->split - 1, .epilogue = product->epilogue};
    join->sums[FFK_UP] = join->sums[FFK_GATE] =
        ffk_arena_matrix(&parts, FFK_TYPE_F32, y->rows, y->cols);
    join->sums[FFK_GATE].data = ffk_advance(parts.base, bytes / 2);
}

void ffk_add_layer(ffk_builder *builder, const ffk_facts *facts, const ffk_layer *layer,
                   const ffk_call *call, const ffk_choice *choice) {
    ffk_arena *arena = &builder->arena;
    const int64_t start = arena->used;
    const bool has_experts = layer->projections[0].experts > 0;
    ffk_work_list lists[FFK_MAX_PRODUCTS];
    ffk_products products;
    ffk_choice chosen = *choice;
    if (has_experts)
        ffk_add_sort(builder, layer, call, chosen.configs, lists);
    ffk_products_of(facts, layer, call, arena, &products);
    hand_over_in_f16(&products, chosen.configs);
    hand_over_in_bytes(&products, chosen.configs);
    const int64_t mark = arena->used;
    for (int i = 0; i < products.count; i++) {
        ffk_projection *product = &products.items[i];
        const ffk_config *config = &chosen.configs[i];
        arena->used = i + 1 < products.count ? products.early_mark : mark;
        if (config->prepared != FFK_TYPE_NONE)
            prepare_input(builder, product, config);
        if (product->orders[FFK_UP].type != FFK_TYPE_NONE)
            permute_input(builder, product, has_experts ? &lists[i] : NULL);
        if (config->kernel == FFK_KERNEL_CUBLASLT) {
            ffk_cublaslt_build(builder, product, config);
        } else if (config->kernel == FFK_KERNEL_PIPELINED && config->split > 1) {
            add_in_parts(builder, product, config);
        } else {
            ffk_matmul_step *step =
                ffk_add_matmul(builder, product, config, scratch_bytes(facts, product));
            if (has_experts)
                step->work = lists[i];
            step->staged = ffk_arena_take(arena, staged_bytes(product, config));
        }
        if (products.unfused && i == 1)
            ffk_add_step(builder, FFK_STEP_ACTIVATE)->activate = products.join;
    }
    if (ffk_call_sums(call))
        ffk_add_combine(builder, layer, call,
                        products.unfused && products.count == 2
                            ? &products.join.epilogue.y
                            : &products.items[products.count - 1].epilogue.y);
    arena->used = start;
}

void ffk_plan_build(const ffk_facts *facts, const ffk_layer *layer, const ffk_call *call,
                    const ffk_choice *choice, void *workspace, ffk_plan *plan) {
    ffk_builder builder = {.plan = plan, .arena.base = workspace};
    plan->step_count = 0;
    ffk_add_layer(&builder, facts, layer, call, choice);
    plan->workspace_bytes = (size_t)builder.arena.peak;
}
