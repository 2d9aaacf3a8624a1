#include "checkpoint/model/search.h"

#include "checkpoint/schemes/foreign.h"
#include "checkpoint/weights/planes.h"
#include "checkpoint/weights/split_blocks.h"

#include <stdio.h>

static const ffk_modules namings[] = {
    FFK_USUAL_MODULES,  {"gate_up_proj", "gate_up_proj", "down_proj"},
    {"w1", "w3", "w2"}, {"wi_0", "wi_1", "wo"},
    {NULL, "wi", "wo"},
};

/* In place of a weight. The last is gpt-oss's. */
static const char *const packed_suffixes[] = {FFK_QWEIGHT, FFK_WEIGHT_PACKED, "_blocks"};

static const ffk_stored_tensor *find(const ffk_search *where, const char *module,
                                     const char *suffix) {
    return ffk_tensor_find(where->checkpoint, "%s%s%s", where->prefix.text, module, suffix);
}

static ffk_status require(const ffk_search *where, const char *module, const char *suffix,
                          const ffk_stored_tensor **entry) {
    return ffk_tensor_require(where->checkpoint, entry, "%s%s%s", where->prefix.text, module,
                              suffix);
}

static const ffk_stored_tensor *find_packed(const ffk_search *where, const char *module) {
    const ffk_stored_tensor *entry = NULL;
    for (size_t i = 0; i < sizeof packed_suffixes / sizeof *packed_suffixes && !entry; i++)
        entry = find(where, module, packed_suffixes[i]);
    return entry;
}

/* The module's weight in any form, or NULL. `module` may be NULL. */
static const ffk_stored_tensor *find_any(const ffk_search *where, const char *module) {
    const ffk_stored_tensor *weight = module ? find(where, module, where->weight_suffix) : NULL;
    return weight || !module ? weight : find_packed(where, module);
}

/* A gate is missing unless the family has none, or ffk does not know the architecture. */
static ffk_modules choose_gguf_modules(const ffk_search *where) {
    const ffk_family *family = where->checkpoint->config.family;
    ffk_modules names = where->expected;
    if (find_any(where, names.gate))
        return names;
    if (where->expert != FFK_NOT_STACKED && find_any(where, "gate_up_exps"))
        names.gate = names.up = "gate_up_exps";
    else if (!family || (family->modules && !family->modules->gate))
        names.gate = NULL;
    else if (family->gguf.fused_up)
        names.gate = names.up;
    return names;
}

/* A part of an FFN is enough, so that the tensor that is reported missing is the right one. */
static ffk_modules choose_modules(const ffk_search *where) {
    const ffk_modules expected = where->expected;
    if (where->checkpoint->config.gguf)
        return choose_gguf_modules(where);
    if (find_any(where, expected.gate) || find_any(where, expected.up))
        return expected;
    for (size_t i = 0; i < FFK_COUNT(namings); i++)
        if (find_any(where, namings[i].gate) || find_any(where, namings[i].up))
            return namings[i];
    for (size_t i = 0; i < FFK_COUNT(namings) && !find_any(where, expected.down); i++)
        if (find_any(where, namings[i].down))
            return namings[i];
    return expected;
}

bool ffk_search_has_any(const ffk_search *where) {
    const ffk_modules names = choose_modules(where);
    const ffk_stored_tensor *found[] = {find_any(where, names.gate), find_any(where, names.up),
                                        find_any(where, names.down)};
    for (size_t i = 0; i < FFK_COUNT(found); i++)
        if (found[i] && !ffk_tensor_is_empty(found[i]))
            return true;
    return false;
}

static ffk_status find_bias(const ffk_search *where, const char *module,
                            ffk_stored_weight *weight) {
    if (!where->needs_bias && !find(where, module, where->bias_suffix))
        return FFK_OK;
    FFK_PASS(require(where, module, where->bias_suffix, &weight->bias));
    const ffk_stored_tensor *bias = weight->bias, *tensor = weight->tensor;
    if (!ffk_dtype_is_float(&bias->dtype) || bias->rank != (weight->stacked ? 2 : 1) ||
        bias->shape[bias->rank - 1] != weight->stored_rows ||
        (weight->stacked && bias->shape[0] != tensor->shape[0]))
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, bias,
                                 "is %s, but \"%s\" is %s and needs a float for each of %" PRId64
                                 " outputs",
                                 ffk_tensor_describe(bias).text, tensor->name,
                                 ffk_tensor_describe(tensor).text, weight->stored_rows);
    return FFK_OK;
}

static ffk_status find_split_blocks(const ffk_search *where, const char *module,
                                    ffk_stored_weight *weight) {
    const ffk_stored_tensor *blocks = NULL, *scales = NULL;
    FFK_PASS(require(where, module, "_blocks", &blocks));
    FFK_PASS(require(where, module, "_scales", &scales));
    return ffk_split_blocks_resolve(blocks, scales, where->expert, weight);
}

static ffk_status refuse_missing(const ffk_search *where, const char *module) {
    ffk_tensor_name name;
    const ffk_stored_tensor *none = NULL;
    (void)snprintf(name.text, sizeof name.text, "%.*s%s", FFK_MAX_NAME_BYTES, where->prefix.text,
                   module);
    FFK_PASS(ffk_foreign_check(where->checkpoint, name.text, (int)strlen(name.text)));
    const char *suffix =
        find(where, module, ".qzeros") ? FFK_QWEIGHT
        : find(where, module, ".weight_shape") || find(where, module, ".weight_global_scale")
            ? FFK_WEIGHT_PACKED
            : where->weight_suffix;
    return require(where, module, suffix, &none);
}

static ffk_status find_matrix(const ffk_search *where, const char *module,
                              ffk_stored_weight *weight) {
    const ffk_checkpoint *checkpoint = where->checkpoint;
    const ffk_stored_tensor *tensor = find_any(where, module);
    if (!tensor)
        return refuse_missing(where, module);
    if (tensor == find(where, module, "_blocks"))
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, tensor,
                                 "holds blocks, which ffk reads only under the model_type gpt_oss "
                                 "(the quant_method is %s)",
                                 ffk_or(checkpoint->config.method, "not stated"));
    return ffk_weight_resolve(checkpoint, tensor, where->expert, where->stored != FFK_STORED_PLAIN,
                              weight);
}

ffk_status ffk_search_module(const ffk_search *where, const char *module,
                             ffk_stored_weight *weight) {
    const bool split = where->stored == FFK_STORED_INTERLEAVED &&
                       (find(where, module, "_blocks") || find(where, module, "_scales"));
    FFK_PASS(split ? find_split_blocks(where, module, weight) : find_matrix(where, module, weight));
    return find_bias(where, module, weight);
}

/* A stride picks every other row only if no scale, zero point or word serves two. A float matrix
 * is left out because `ffk quantize` takes a plain one for two halves. */
static bool can_alternate(const ffk_stored_weight *both) {
    const ffk_scheme *scheme = &both->scheme;
    return both->layout != FFK_LAYOUT_PLAIN ||
           (both->scale && !both->zeros && scheme->layout == FFK_LAYOUT_ROWS &&
            (scheme->block_rows == 1 || scheme->block_rows == FFK_WHOLE));
}

static ffk_status split_fused(const ffk_search *where, ffk_stored_ffn *ffn) {
    ffk_stored_weight *up = &ffn->up;
    if (up->rows % (2 * ffk_weight_row_multiple(up)) != 0)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, up->tensor,
                                 "is %s; to hold gate and up it needs an even number of %s",
                                 ffk_tensor_describe(up->tensor).text,
                                 ffk_weight_row_multiple(up) > 1 ? "words in a row" : "outputs");
    const bool interleaved = where->alternates;
    if (interleaved && !can_alternate(up))
        return FFK_REFUSE_TENSOR(
            FFK_ERROR_UNSUPPORTED, up->tensor,
            "is %s with gate and up in alternate rows, which ffk reads in a single expert only "
            "from symmetric codes whose scales serve one row or all",
            ffk_tensor_describe(up->tensor).text);
    up->rows /= 2;
    up->row_step = interleaved ? 2 : 1;
    ffn->gate = *up;
    up->first_row = interleaved ? 1 : up->rows;
    return FFK_OK;
}

ffk_status ffk_refuse_misfit(ffk_status status, const ffk_stored_tensor *tensor,
                             const ffk_stored_tensor *other, const char *rule) {
    return FFK_REFUSE_TENSOR(status, tensor, "is %s, but \"%s\" is %s; %s",
                             ffk_tensor_describe(tensor).text, other->name,
                             ffk_tensor_describe(other).text, rule);
}

static ffk_status check_shapes(const ffk_model_config *config, const ffk_stored_ffn *ffn) {
    const ffk_stored_weight *gate = &ffn->gate, *up = &ffn->up, *down = &ffn->down;
    if (ffn->gated && (gate->rows != up->rows || gate->cols != up->cols))
        return ffk_refuse_misfit(FFK_ERROR_CORRUPT, gate->tensor, up->tensor,
                                 "gate and up must have one shape");
    if (down->cols != up->rows)
        return ffk_refuse_misfit(
            FFK_ERROR_CORRUPT, down->tensor, up->tensor,
            up->stacked && !config->family && !config->gguf
                ? "down's inputs must be up's outputs (gpt-oss needs its config)"
                : "down's inputs must be up's outputs");
    if (up->stacked && down->tensor->shape[0] != up->tensor->shape[0])
        return ffk_refuse_misfit(FFK_ERROR_CORRUPT, down->tensor, up->tensor,
                                 "they must hold the same experts");
    return FFK_OK;
}

/* [E, H, 2I] with [E, I, H]. No sizes fit both that and the plain [E, 2I, H] with [E, H, I]. */
static bool stacks_are_transposed(const ffk_search *where, ffk_modules names) {
    const ffk_stored_tensor *both = find_any(where, names.up), *down = find_any(where, names.down);
    return both && down && both->rank == 3 && down->rank == 3 && both->shape[1] == down->shape[2] &&
           both->shape[2] / 2 == down->shape[1];
}

ffk_status ffk_search_ffn(const ffk_search *where, ffk_stored_ffn *ffn) {
    const ffk_modules names = choose_modules(where);
    ffk_search settled = *where;
    if (where->stored == FFK_STORED_STACKS_EITHER)
        settled.stored =
            stacks_are_transposed(where, names) ? FFK_STORED_TRANSPOSED : FFK_STORED_PLAIN;
    *ffn = (ffk_stored_ffn){.gated = names.gate != NULL};
    const bool fused = names.gate && strcmp(names.gate, names.up) == 0;
    if (names.gate && !fused)
        FFK_PASS(ffk_search_module(&settled, names.gate, &ffn->gate));
    FFK_PASS(ffk_search_module(&settled, names.up, &ffn->up));
    FFK_PASS(ffk_search_module(&settled, names.down, &ffn->down));
    if (fused)
        FFK_PASS(split_fused(&settled, ffn));
    return check_shapes(&where->checkpoint->config, ffn);
}
