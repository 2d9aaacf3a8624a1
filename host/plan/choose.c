/* Which kernels can serve a call, best guess first. */
#include <string.h>

#include "host/plan/cublaslt.h"
#include "host/plan/kernels.h"

enum {
    /* Past this, a streaming kernel is there only in case nothing else is. */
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

/* Adds the kernel's best config, or as many as are worth timing. */
static void add_kernel(config_list *list, const ffk_facts *facts, const ffk_layer *layer,
                       const ffk_projection *product, const ffk_kernel_row *kernel,
                       bool has_rival) {
    ffk_config configs[FFK_MAX_KERNEL_CONFIGS];
    if (is_full(list))
        return;
    /* Repeats would otherwise make a short list differ from the start of a long one. */
    bool all = list->count + 1 < list->capacity;
    if (kernel->role == FFK_ROLE_FEW_TOKENS)
        all &= ffk_tokens_each(product) <= (has_rival ? 2 * FFK_DECODE_TOKENS : HOPELESS_TOKENS);
    const int count = kernel->configs(facts, product, layer->batch_invariant, configs,
                                      all ? FFK_MAX_KERNEL_CONFIGS : 1);
    for (int i = 0; i < count; i++)
        add(list, configs[i]);
}

/* So little work that the generic kernel can at least be timed. */
static bool is_small(const ffk_projection *product) {
    const ffk_matrix *weights = &product->weights[FFK_UP];
    return weights->rows * weights->cols <= (INT64_C(1) << 28) / product->epilogue.y.rows;
}

/* Writes the kernels that are worth running, best guess first, and returns how many. */
static int order_kernels(const ffk_facts *facts, const ffk_projection *product, bool invariant,
                         const ffk_kernel_row *order[FFK_ROLE_COUNT]) {
    const ffk_kernel_row *by_role[FFK_ROLE_COUNT] = {0};
    for (int i = 0; i < FFK_KERNEL_COUNT; i++)
        if (!by_role[ffk_kernels[i]->role] && ffk_kernels[i]->takes(facts, product, invariant))
            by_role[ffk_kernels[i]->role] = ffk_kernels[i];
    const ffk_kernel_row *few = by_role[FFK_ROLE_FEW_TOKENS], *many = by_role[FFK_ROLE_MANY_TOKENS],
                         *library = by_role[FFK_ROLE_LIBRARY];
    const int64_t tokens = ffk_tokens_each(product);
    const bool few_first =
        few && !(invariant && many) && tokens <= few->best_tokens(facts, product);
    /* 8 bits have twice the rate of the kernels that decode, and without wgmma cuBLASLt has the
     * better ones for floats. */
    ffk_config in_bytes;
    const bool library_first = library && many != &ffk_tiled_row &&
                               (ffk_is_float(product->weights[FFK_UP].type) ||
                                ffk_cublaslt_byte_config(facts, product, &in_bytes));
    const ffk_kernel_row *const places[] = {
        by_role[FFK_ROLE_CPU],
        few_first ? few : NULL,
        library_first ? library : many,
        library_first ? many : library,
        !few_first && (!many || tokens <= HOPELESS_TOKENS) ? few : NULL,
        !(few || many) || is_small(product) ? by_role[FFK_ROLE_ANYTHING] : NULL};
    int count = 0;
    for (size_t i = 0; i < sizeof places / sizeof *places; i++)
        if (places[i])
            order[count++] = places[i];
    /* Each kernel sums in its own order, so batch invariance allows only the first. */
    return invariant ? 1 : count;
}

/* Each later kernel keeps a place, so that a full list still has the generic one. */
static void list_configs(const ffk_facts *facts, const ffk_layer *layer,
                         const ffk_projection *product, config_list *list) {
    const ffk_kernel_row *order[FFK_ROLE_COUNT];
    const int count = order_kernels(facts, product, layer->batch_invariant, order);
    const int capacity = list->capacity;
    const bool has_rival = ffk_is_packed(&product->weights[FFK_UP]);
    for (int i = 0; i < count; i++) {
        list->capacity = (int)ffk_min(capacity, MAX_CONFIGS - (count - 1 - i));
        add_kernel(list, facts, layer, product, order[i], has_rival);
    }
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
        if (ffk_cublaslt_row.takes(facts, &products.items[i], layer->batch_invariant))
            return true;
    return false;
}

/* The scratch of the hungriest plan that any kernel has for any product. Each product gives its own
 * back before the next takes any, so what the others run on meanwhile does not matter. */
static size_t hungriest_plan(const ffk_facts *facts, const ffk_layer *layer, const ffk_call *call) {
    ffk_arena nowhere = {0};
    ffk_products products;
    ffk_choice first;
    size_t most = 0;
    ffk_products_of(facts, layer, call, &nowhere, &products);
    ffk_plan_list(facts, layer, call, &first, 1);
    for (int i = 0; i < products.count; i++) {
        for (int k = 0; k < FFK_KERNEL_COUNT; k++) {
            ffk_config configs[2];
            const bool takes =
                ffk_kernels[k]->takes(facts, &products.items[i], layer->batch_invariant);
            for (int j = takes ? ffk_kernels[k]->hungriest(&products.items[i], configs) : 0;
                 j-- > 0;) {
                ffk_choice choice = first;
                ffk_plan plan;
                choice.configs[i] = configs[j];
                ffk_plan_build(facts, layer, call, &choice, NULL, &plan);
                most = plan.workspace_bytes > most ? plan.workspace_bytes : most;
            }
        }
    }
    return most;
}

size_t ffk_plan_workspace_bound(const ffk_facts *facts, const ffk_layer *layer, int64_t tokens) {
    if (tokens == 0)
        return 0;
    tokens = ffk_min(tokens, ffk_plan_chunk_limit(facts, layer));
    /* cuBLASLt's FP8 in blocks pads the batch. */
    const bool pads = ffk_plan_may_use_cublaslt(facts, layer, tokens);
    ffk_call call = ffk_typical_call(layer, pads ? ffk_round_up(tokens, 4) : tokens);
    call.residual = call.y;
    const size_t with_ids = hungriest_plan(facts, layer, &call);
    if (layer->top_k == 0)
        return with_ids;
    /* Grouped rows are sorted however few they are. */
    call.x.rows = tokens;
    call.ids = call.weights = call.residual = (ffk_matrix){0};
    const size_t grouped = hungriest_plan(facts, layer, &call);
    return with_ids > grouped ? with_ids : grouped;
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
