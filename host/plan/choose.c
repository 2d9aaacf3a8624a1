/* Which kernels can serve a call, best guess first. */
#include <string.h>

#include "host/matrix.h"
#include "host/plan/products.h"
#include "host/plan/streaming.h"

enum {
    /* Up to here cuBLASLt is worth its scratch only for weights that cannot be streamed. */
    DECODE_TOKENS = 16,
    /* Quantised weights go to cuBLASLt in pieces of this many bf16 values: 64 MiB. */
    DECODED_VALUES = 1 << 25,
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

static void add_streaming_configs(config_list *list, const ffk_facts *facts,
                                  const ffk_projection *product, bool invariant) {
    ffk_config configs[FFK_MAX_STREAMING_CONFIGS];
    /* All or just the best: repeats would otherwise make a short list differ from a long one. */
    const int wanted = list->count + 1 == list->capacity ? 1 : FFK_MAX_STREAMING_CONFIGS;
    const int count = ffk_streaming_configs(facts, product, invariant, configs, wanted);
    for (int i = 0; i < count; i++)
        add(list, configs[i]);
}

static ffk_config generic_config(const ffk_projection *product) {
    const ffk_input *input = &product->input;
    const bool plain = input->norm.type == FFK_TYPE_NONE && input->quant_type == FFK_TYPE_NONE;
    return (ffk_config){.kernel = FFK_KERNEL_GENERIC,
                        .prepared = plain ? FFK_TYPE_NONE : FFK_TYPE_F32};
}

static ffk_config cublaslt_config(const ffk_projection *product) {
    const ffk_matrix *weights = &product->weights[FFK_UP];
    const ffk_type operand =
        ffk_type_describe(weights->type)->is_float ? weights->type : FFK_TYPE_BF16;
    ffk_config config = {.kernel = FFK_KERNEL_CUBLASLT};
    if (!ffk_input_is_plain(&product->input) || product->input.x.type != operand)
        config.prepared = operand;
    if (weights->type != operand) {
        const int64_t most = ffk_max(DECODED_VALUES / weights->cols, 1);
        const int64_t even = ffk_ceil_div(weights->rows, ffk_ceil_div(weights->rows, most));
        config.decode_rows =
            (int32_t)ffk_min(most < 256 ? even : ffk_round_up(even, 256), weights->rows);
    }
    return config;
}

/* Not all of cuBLASLt's kernels compute offsets in 64 bits. */
static bool has_short_stride(const ffk_matrix *matrix) {
    return matrix->row_bytes <= 1 << 24;
}

static bool cublaslt_allowed(const ffk_facts *facts, const ffk_layer *layer,
                             const ffk_projection *product) {
    const int64_t tokens = product->input.x.rows;
    for (int i = 0; i < ffk_matrix_count(product); i++)
        if (!has_short_stride(&product->weights[i]))
            return false;
    return facts->cublaslt && !layer->batch_invariant && has_short_stride(&product->input.x) &&
           has_short_stride(&product->epilogue.y) &&
           tokens > (ffk_streaming_takes_weights(product) ? DECODE_TOKENS : 4);
}

static void list_configs(const ffk_facts *facts, const ffk_layer *layer,
                         const ffk_projection *product, config_list *list) {
    if (!facts->gpu) {
        add(list, (ffk_config){.kernel = FFK_KERNEL_CPU});
        return;
    }
    const bool streams = ffk_streaming_takes_weights(product);
    const bool cublaslt = cublaslt_allowed(facts, layer, product);
    if (cublaslt && (!streams || product->input.x.rows > 32))
        add(list, cublaslt_config(product));
    if (streams && !is_full(list))
        add_streaming_configs(list, facts, product, layer->batch_invariant);
    if (cublaslt)
        add(list, cublaslt_config(product));
    if (list->count == 0 || !layer->batch_invariant)
        add(list, generic_config(product));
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

/* The most tokens that run at once. It keeps each scratch matrix at 2^27 values or fewer. */
static int64_t chunk_limit(const ffk_facts *facts, const ffk_layer *layer) {
    int64_t widest = 1;
    for (int i = 0; i < layer->projection_count; i++) {
        const ffk_projection *projection = &layer->projections[i];
        const ffk_matrix *weights = &projection->weights[FFK_UP];
        widest =
            ffk_max(widest, ffk_max(weights->cols, weights->rows * ffk_matrix_count(projection)));
    }
    const int64_t fits = ffk_max((INT64_C(1) << 27) / widest, 1);
    return ffk_min(fits < 256 ? fits : fits / 256 * 256, facts->gpu ? 8192 : 256);
}

int64_t ffk_plan_chunk_tokens(const ffk_facts *facts, const ffk_layer *layer, int64_t tokens) {
    const int64_t limit = chunk_limit(facts, layer);
    if (tokens <= limit)
        return ffk_max(tokens, 1);
    /* Even chunks, because a short last one would run at a fraction of the rate. */
    return ffk_min(ffk_round_up(ffk_ceil_div(tokens, ffk_ceil_div(tokens, limit)), 128), limit);
}

bool ffk_plan_may_use_cublaslt(const ffk_facts *facts, const ffk_layer *layer, int64_t tokens) {
    ffk_products products;
    typical_products(facts, layer, ffk_min(tokens, chunk_limit(facts, layer)), &products);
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
    tokens = ffk_min(tokens, chunk_limit(facts, layer));
    ffk_call call = ffk_typical_call(layer, tokens);
    call.residual = call.y;
    ffk_products products;
    typical_products(facts, layer, tokens, &products);

    /* No form of x is larger than f32, but for its scales. */
    const ffk_config prepared = {
        .kernel = FFK_KERNEL_GENERIC, .loader = FFK_LOADER_SCALED, .prepared = FFK_TYPE_F32};
    ffk_choice own = {0}, library = {0};
    for (int i = 0; i < products.count && facts->gpu; i++) {
        own.configs[i] = library.configs[i] = prepared;
        products.items[i].input.quant_type = FFK_TYPE_I8; /* So that it is prepared. */
        if (cublaslt_allowed(facts, layer, &products.items[i]))
            library.configs[i] = cublaslt_config(&products.items[i]);
    }
    ffk_plan plan;
    ffk_plan_build(facts, layer, &call, &own, NULL, &plan);
    const size_t own_bytes = plan.workspace_bytes;
    ffk_plan_build(facts, layer, &call, &library, NULL, &plan);
    return own_bytes > plan.workspace_bytes ? own_bytes : plan.workspace_bytes;
}

ffk_support ffk_plan_support(const ffk_facts *facts, const ffk_layer *layer) {
    ffk_choice choice;
    const ffk_call call = ffk_typical_call(layer, 1);
    ffk_plan_list(facts, layer, &call, &choice, 1);
    for (int i = 0; i < FFK_MAX_PRODUCTS; i++)
        if (choice.configs[i].kernel == FFK_KERNEL_GENERIC)
            return FFK_SUPPORT_GENERIC;
    return FFK_SUPPORT_TUNED;
}
