/* Which kernels can serve a call, best guess first. */
#include <string.h>

#include "core/matrix.h"
#include "host/plan/cublaslt.h"
#include "host/plan/products.h"
#include "host/plan/streaming.h"
#include "host/plan/tiled.h"

enum {
    /* Up to here nothing beats streaming, and cuBLASLt is not worth its scratch. */
    DECODE_TOKENS = 16,
    /* The same for the mean of the experts that are hit, though the busiest have many more. */
    EXPERT_TOKENS = 6,
    /* Past this, streaming is there only in case nothing else is. */
    HOPELESS_TOKENS = 128,
    MAX_CONFIGS = FFK_MAX_CHOICES / FFK_MAX_PRODUCTS
};

typedef struct config_list {
    ffk_config items[MAX_CONFIGS];
    int count, capacity;
} config_list;

static bool is_full(const config_list *list) {
    return list->count == list->capacity;
}

static void add(config_list *list, ffk_config config) {
    for (int i = 0; i < list->count; i++)
        if (memcmp(&list->items[i], &config, sizeof config) == 0)
            return;
    if (!is_full(list))
        list->items[list->count++] = config;
}

static ffk_config generic_config(const ffk_projection *product) {
    const ffk_input *input = &product->input;
    const bool plain = input->norm.type == FFK_TYPE_NONE && input->quant_type == FFK_TYPE_NONE;
    return (ffk_config){.kernel = FFK_KERNEL_GENERIC,
                        .prepared = plain ? FFK_TYPE_NONE : FFK_TYPE_F32};
}

static bool cublaslt_allowed(const ffk_facts *facts, const ffk_layer *layer,
                             const ffk_projection *product) {
    return facts->cublaslt && product->experts == 0 && !layer->batch_invariant &&
           product->input.x.rows > 4 &&
           (product->input.x.rows > DECODE_TOKENS || !ffk_streaming_takes_weights(product)) &&
           ffk_cublaslt_takes(product);
}

/* Adds the kernel's best config, or as many as are worth timing. */
static void add_kernel(config_list *list, const ffk_facts *facts, const ffk_layer *layer,
                       const ffk_projection *product, ffk_kernel kernel) {
    ffk_config configs[FFK_MAX_STREAMING_CONFIGS + FFK_MAX_TILED_CONFIGS];
    /* Repeats would otherwise make a short list differ from the start of a long one. */
    const bool all = list->count + 1 < list->capacity;
    int count = 1;
    if (is_full(list))
        return;
    if (kernel == FFK_KERNEL_STREAMING) {
        const bool worth_timing = all && ffk_tokens_each(product) <= HOPELESS_TOKENS;
        count = ffk_streaming_configs(facts, product, layer->batch_invariant, configs,
                                      worth_timing ? FFK_MAX_STREAMING_CONFIGS : 1);
    } else if (kernel == FFK_KERNEL_TILED) {
        count = ffk_tiled_configs(facts, product, layer->batch_invariant, configs,
                                  all ? FFK_MAX_TILED_CONFIGS : 1);
    } else if (kernel == FFK_KERNEL_CUBLASLT) {
        const bool in_bytes = ffk_cublaslt_byte_config(facts, product, &configs[0]);
        if (!in_bytes)
            configs[0] = ffk_cublaslt_float_config(product);
        for (; count < FFK_CUBLASLT_ALGORITHMS; count++) {
            configs[count] = configs[0];
            configs[count].algorithm = count;
        }
        if (in_bytes)
            configs[count++] = ffk_cublaslt_float_config(product);
    } else {
        configs[0] = generic_config(product);
    }
    for (int i = 0; i < count; i++)
        add(list, configs[i]);
}

/* The most tokens for which streaming, which reads the weights again for every 16, is the best. */
static int64_t streaming_tokens(const ffk_facts *facts, const ffk_projection *product) {
    const ffk_matrix *weights = &product->weights[FFK_UP];
    const bool small = weights->rows * weights->cols <= 1 << 22;
    ffk_config in_bytes;
    if (product->experts > 0)
        return EXPERT_TOKENS;
    if (ffk_info_of(weights->type)->is_float)
        return small ? 32 : DECODE_TOKENS;
    if (ffk_cublaslt_byte_config(facts, product, &in_bytes))
        return small ? 96 : DECODE_TOKENS;
    return small ? 128 : 80; /* The rival has to decode the weights to memory first. */
}

/* So little work that the generic kernel can at least be timed. */
static bool is_small(const ffk_projection *product) {
    const ffk_matrix *weights = &product->weights[FFK_UP];
    return weights->rows * weights->cols <= (INT64_C(1) << 28) / product->epilogue.y.rows;
}

static void list_configs(const ffk_facts *facts, const ffk_layer *layer,
                         const ffk_projection *product, config_list *list) {
    if (!facts->gpu) {
        add(list, (ffk_config){.kernel = FFK_KERNEL_CPU});
        return;
    }
    const int64_t tokens = ffk_tokens_each(product);
    const bool has_experts = product->experts > 0;
    const bool invariant = layer->batch_invariant, streams = ffk_streaming_takes_weights(product);
    const bool tiled = (invariant || has_experts || tokens > DECODE_TOKENS) &&
                       ffk_tiled_takes_weights(facts, product);
    ffk_kernel order[4];
    int count = 0;
    const bool streams_first =
        streams && !(invariant && tiled) &&
        ((tokens <= DECODE_TOKENS && !has_experts) || tokens <= streaming_tokens(facts, product));
    if (streams_first)
        order[count++] = FFK_KERNEL_STREAMING;
    if (tiled)
        order[count++] = FFK_KERNEL_TILED;
    if (cublaslt_allowed(facts, layer, product))
        order[count++] = FFK_KERNEL_CUBLASLT;
    if (streams && !streams_first && (!tiled || tokens <= HOPELESS_TOKENS))
        order[count++] = FFK_KERNEL_STREAMING;
    if (!(streams || tiled) || is_small(product))
        order[count++] = FFK_KERNEL_GENERIC;
    /* Each kernel sums in its own order, so batch invariance allows only the first. */
    for (int i = 0; i < (invariant ? 1 : count); i++)
        add_kernel(list, facts, layer, product, order[i]);
}

/* Products barely affect each other's time, so after the best guess each choice changes one. */
int ffk_plan_list(const ffk_facts *facts, const ffk_layer *layer, const ffk_call *call,
                  ffk_choice *choices, int capacity) {
    ffk_arena nowhere = {0};
    ffk_products products;
    config_list lists[FFK_MAX_PRODUCTS];
    ffk_products_of(facts, layer, call, &nowhere, &products);
    choices[0] = (ffk_choice){0};
    for (int i = 0; i < products.count; i++) {
        lists[i].count = 0;
        lists[i].capacity = (int)ffk_min(capacity, MAX_CONFIGS);
        list_configs(facts, layer, &products.items[i], &lists[i]);
        choices[0].configs[i] = lists[i].items[0];
    }
    int count = 1;
    for (int i = 0; i < products.count; i++) {
        for (int j = 1; j < lists[i].count && count < capacity; j++, count++) {
            choices[count] = choices[0];
            choices[count].configs[i] = lists[i].items[j];
        }
    }
    return count;
}

static void typical_products(const ffk_facts *facts, const ffk_layer *layer, int64_t tokens,
                             ffk_products *products) {
    ffk_arena nowhere = {0};
    const ffk_call call = ffk_typical_call(layer, tokens);
    ffk_products_of(facts, layer, &call, &nowhere, products);
}

/* It keeps each scratch matrix at 2^27 values or fewer. */
int64_t ffk_plan_chunk_limit(const ffk_facts *facts, const ffk_layer *layer) {
    int64_t widest = 1;
    for (int i = 0; i < layer->projection_count; i++) {
        const ffk_projection *projection = &layer->projections[i];
        const ffk_matrix *weights = &projection->weights[FFK_UP];
        widest =
            ffk_max(widest, ffk_max(weights->cols, weights->rows * ffk_matrix_count(projection)));
    }
    const int64_t slots = ffk_max(layer->top_k, 1);
    const int64_t fits = ffk_max(ffk_min((INT64_C(1) << 27) / widest, FFK_MAX_PAIRS) / slots, 1);
    /* On a CPU an expert should get about as many tokens at once as a dense layer does. */
    const int64_t spread = ffk_min(ffk_max(layer->projections[0].experts / slots, 1), 8);
    return ffk_min(fits < 256 ? fits : fits / 256 * 256, facts->gpu ? 8192 : 256 * spread);
}

int64_t ffk_plan_chunk_tokens(const ffk_facts *facts, const ffk_layer *layer, int64_t tokens) {
    const int64_t limit = ffk_plan_chunk_limit(facts, layer);
    if (tokens <= limit)
        return ffk_max(tokens, 1);
    /* Even chunks, because a short last one would run at a fraction of the rate. */
    return ffk_min(ffk_round_up(ffk_ceil_div(tokens, ffk_ceil_div(tokens, limit)), 128), limit);
}

bool ffk_plan_may_use_cublaslt(const ffk_facts *facts, const ffk_layer *layer, int64_t tokens) {
    ffk_products products;
    typical_products(facts, layer, ffk_min(tokens, ffk_plan_chunk_limit(facts, layer)), &products);
    for (int i = 0; i < products.count; i++)
        if (cublaslt_allowed(facts, layer, &products.items[i]))
            return true;
    return false;
}

/* Each product's scratch is given back before the next takes its own, so it is enough to size the
 * hungriest kernels on the call that needs every helping step. */
size_t ffk_plan_workspace_bound(const ffk_facts *facts, const ffk_layer *layer, int64_t tokens) {
    if (tokens == 0)
        return 0;
    tokens = ffk_min(tokens, ffk_plan_chunk_limit(facts, layer));
    ffk_call call = ffk_typical_call(layer, tokens);
    ffk_products products;
    typical_products(facts, layer, tokens, &products);

    /* No form of x is larger than f32, but for its scales. */
    const ffk_config prepared = {
        .kernel = FFK_KERNEL_GENERIC, .loader = FFK_LOADER_SCALED, .prepared = FFK_TYPE_F32};
    ffk_choice hungry[3] = {0};
    for (int i = 0; i < products.count && facts->gpu; i++) {
        ffk_projection *product = &products.items[i];
        hungry[0].configs[i] = hungry[1].configs[i] = hungry[2].configs[i] = prepared;
        if (!cublaslt_allowed(facts, layer, product))
            continue;
        product->input.x.type = FFK_TYPE_NONE; /* So that it is prepared. */
        hungry[1].configs[i] = ffk_cublaslt_float_config(product);
        /* Larger than 8-bit x with its scales, and with sums of 32 bits too. */
        if (ffk_info_of(product->weights[FFK_UP].type)->needs_scales)
            hungry[2].configs[i] =
                (ffk_config){.kernel = FFK_KERNEL_CUBLASLT, .prepared = FFK_TYPE_F16};
    }
    /* FP8 in blocks pads the batch. */
    if (ffk_choice_uses_cublaslt(&hungry[2]))
        call = ffk_typical_call(layer, ffk_round_up(tokens, 4));
    call.residual = call.y;
    size_t bound = 0;
    for (int i = 0; i < 3; i++) {
        ffk_plan plan;
        ffk_plan_build(facts, layer, &call, &hungry[i], NULL, &plan);
        bound = plan.workspace_bytes > bound ? plan.workspace_bytes : bound;
    }
    /* Those kernels may need no sort. Others may have the sorted pairs, and a list each. */
    const int64_t list_bytes = ffk_round_up(ffk_call_pairs(&call) * (int64_t)sizeof(ffk_tile), 256);
    return bound + (layer->top_k > 0 ? (size_t)((FFK_MAX_PRODUCTS + 1) * list_bytes) : 0);
}

ffk_support ffk_plan_support(const ffk_facts *facts, const ffk_layer *layer) {
    ffk_choice choice;
    const ffk_call call = ffk_typical_call(layer, 1);
    ffk_plan_list(facts, layer, &call, &choice, 1);
    for (int i = 0; i < FFK_MAX_PRODUCTS; i++)
        if (choice.configs[i].kernel == FFK_KERNEL_GENERIC)
            return FFK_SUPPORT_GENERIC;
    return FFK_SUPPORT_FAST;
}
