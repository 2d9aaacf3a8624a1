#include "checkpoint/model/layer.h"

#include "checkpoint/weights/split_blocks.h"

#include <stdio.h>
#include <string.h>

/* The modules of an FFN. If gate and up are the same, one tensor holds both. */
typedef struct naming {
    const char *gate, *up, *down;
} naming;

static const naming namings[] = {
    {"gate_proj", "up_proj", "down_proj"},
    {"gate_up_proj", "gate_up_proj", "down_proj"},
    {"w1", "w3", "w2"},
    {"wi_0", "wi_1", "wo"},
    {NULL, "wi", "wo"},
};
enum {
    NAMING_COUNT = sizeof namings / sizeof *namings
};

/* In place of a weight: GPTQ and AWQ, 4-bit and sparse compressed-tensors, and gpt-oss's MXFP4. */
static const char *const packed_suffixes[] = {".qweight", ".weight_packed", ".compressed",
                                              "_blocks"};

/* Where to look for one FFN's modules. */
typedef struct search {
    const ffk_checkpoint *checkpoint;
    char prefix[FFK_MAX_NAME_BYTES + 32];
    const char *weight_suffix, *bias_suffix;
    int64_t expert; /* Or FFK_NOT_STACKED. */
    bool gpt_oss;   /* Its stacks are transposed or in MXFP4, and gate and up alternate. */
    bool needs_bias;
    naming gguf_names;
} search;

static const ffk_stored_tensor *find(const search *where, const char *module, const char *suffix) {
    return ffk_tensor_find(where->checkpoint, "%s%s%s", where->prefix, module, suffix);
}

static ffk_status require(const search *where, const char *module, const char *suffix,
                          const ffk_stored_tensor **entry) {
    return ffk_tensor_require(where->checkpoint, entry, "%s%s%s", where->prefix, module, suffix);
}

static const ffk_stored_tensor *find_packed(const search *where, const char *module) {
    const ffk_stored_tensor *entry = NULL;
    for (size_t i = 0; i < sizeof packed_suffixes / sizeof *packed_suffixes && !entry; i++)
        entry = find(where, module, packed_suffixes[i]);
    return entry;
}

static bool has(const search *where, const char *module) {
    return module && (find(where, module, where->weight_suffix) || find_packed(where, module));
}

/* Only an architecture that ffk does not know may lack a gate; in the others it is missing. */
static naming choose_gguf_naming(const search *where) {
    const ffk_model_config *config = &where->checkpoint->config;
    const bool stacked = where->expert != FFK_NOT_STACKED;
    naming names = where->gguf_names;
    if (has(where, names.gate))
        return names;
    if (stacked && has(where, "gate_up_exps"))
        names.gate = names.up = "gate_up_exps";
    else if (ffk_model_config_is(config, FFK_FAMILY_FUSED_UP))
        names.gate = names.up;
    else if (!config->architecture)
        names.gate = NULL;
    return names;
}

/* A part of an FFN is enough, so that the tensor that is reported missing is the right one. */
static const naming *choose_naming(const search *where) {
    for (int i = 0; i < NAMING_COUNT; i++)
        if (has(where, namings[i].gate) || has(where, namings[i].up))
            return &namings[i];
    if (where->expert != FFK_NOT_STACKED)
        return &namings[1];
    for (int i = 0; i < NAMING_COUNT; i++)
        if (has(where, namings[i].down))
            return &namings[i];
    return strstr(where->prefix, "block_sparse_moe.") ? &namings[2] : &namings[0];
}

static ffk_status find_bias(const search *where, const char *module, ffk_stored_weight *weight) {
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

static ffk_status find_mxfp4(const search *where, const char *module, ffk_stored_weight *weight) {
    const ffk_stored_tensor *blocks = NULL, *scales = NULL;
    FFK_PASS(require(where, module, "_blocks", &blocks));
    FFK_PASS(require(where, module, "_scales", &scales));
    return ffk_split_blocks_resolve(blocks, scales, where->expert, weight);
}

static ffk_status find_unpacked(const search *where, const char *module,
                                ffk_stored_weight *weight) {
    const ffk_checkpoint *checkpoint = where->checkpoint;
    const ffk_stored_tensor *packed = find_packed(where, module), *tensor = NULL;
    if (packed)
        return FFK_REFUSE_TENSOR(
            FFK_ERROR_UNSUPPORTED, packed,
            "holds packed weights, which ffk does not read (the quant_method is %s)",
            ffk_json_text(checkpoint->config.quantization, "quant_method", "not stated"));
    FFK_PASS(require(where, module, where->weight_suffix, &tensor));
    return ffk_weight_resolve(checkpoint, tensor, where->expert, where->gpt_oss, weight);
}

static ffk_status find_weight(const search *where, const char *module, ffk_stored_weight *weight) {
    const bool mxfp4 =
        where->gpt_oss && (find(where, module, "_blocks") || find(where, module, "_scales"));
    FFK_PASS(mxfp4 ? find_mxfp4(where, module, weight) : find_unpacked(where, module, weight));
    return find_bias(where, module, weight);
}

static ffk_status split_fused(const search *where, ffk_stored_ffn *ffn) {
    ffk_stored_weight *up = &ffn->up;
    if (up->rows % 2 != 0)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, up->tensor,
                                 "is %s; to hold gate and up it needs an even number of outputs",
                                 ffk_tensor_describe(up->tensor).text);
    up->rows /= 2;
    up->row_step = where->gpt_oss ? 2 : 1;
    ffn->gate = *up;
    up->first_row = where->gpt_oss ? 1 : up->rows;
    return FFK_OK;
}

static ffk_status find_weights(const search *where, ffk_stored_ffn *ffn) {
    const naming names =
        where->checkpoint->config.gguf ? choose_gguf_naming(where) : *choose_naming(where);
    *ffn = (ffk_stored_ffn){.gated = names.gate != NULL};
    const bool fused = names.gate && strcmp(names.gate, names.up) == 0;
    if (names.gate && !fused)
        FFK_PASS(find_weight(where, names.gate, &ffn->gate));
    FFK_PASS(find_weight(where, names.up, &ffn->up));
    FFK_PASS(find_weight(where, names.down, &ffn->down));
    return fused ? split_fused(where, ffn) : FFK_OK;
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
            up->stacked && !config->architecture && !config->gguf
                ? "down's inputs must be up's outputs (gpt-oss needs its config)"
                : "down's inputs must be up's outputs");
    if (up->stacked && down->tensor->shape[0] != up->tensor->shape[0])
        return ffk_refuse_misfit(FFK_ERROR_CORRUPT, down->tensor, up->tensor,
                                 "they must hold the same experts");
    return FFK_OK;
}

bool ffk_checkpoint_has_layer(const ffk_checkpoint *checkpoint, int64_t layer) {
    return checkpoint && layer >= 0 && layer < checkpoint->layer_count &&
           checkpoint->layers[layer].sample;
}

ffk_status ffk_layer_find(const ffk_checkpoint *checkpoint, int64_t index,
                          ffk_stored_layer *layer) {
    if (checkpoint->layer_count == 0)
        return FFK_REFUSE(
            FFK_ERROR_NOT_FOUND,
            "%s has no FFN under a name that ffk knows (its architecture is %s)", checkpoint->path,
            checkpoint->config.model_type ? checkpoint->config.model_type : "not stated");
    if (!ffk_checkpoint_has_layer(checkpoint, index))
        return FFK_REFUSE(FFK_ERROR_NOT_FOUND,
                          "%s has no FFN for layer %" PRId64 "; its last layer is %" PRId64,
                          checkpoint->path, index, checkpoint->layer_count - 1);
    const ffk_layer_site *site = &checkpoint->layers[index];
    if (site->rival)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, site->rival,
                                 "and \"%s\" belong to two FFNs that both claim layer %" PRId64,
                                 site->sample->name, index);
    /* A file may hold only some of a layer's experts, so the config's count can be the larger. */
    const int64_t seen = site->experts, stated = ffk_model_config_experts(&checkpoint->config);
    const int64_t experts = seen > 0 && stated > seen && stated <= FFK_MAX_EXPERTS ? stated : seen;
    *layer = (ffk_stored_layer){checkpoint, site, index, (int32_t)experts};
    return FFK_OK;
}

/* For modules with a weight of their own, under `inside` in the layer's block. */
static search search_in(const ffk_stored_layer *layer, const char *inside) {
    const ffk_model_config *config = &layer->checkpoint->config;
    search where = {.checkpoint = layer->checkpoint,
                    .weight_suffix = ".weight",
                    .bias_suffix = ".bias",
                    .expert = FFK_NOT_STACKED,
                    .needs_bias = json_is_true(json_object_get(config->model, "mlp_bias")),
                    .gguf_names = {"gate", "up", "down"}};
    (void)snprintf(where.prefix, sizeof where.prefix, "%.*s%s", layer->site->block_bytes,
                   layer->site->sample->name, inside);
    return where;
}

static search search_for_expert(const ffk_stored_layer *layer, int64_t expert) {
    const ffk_model_config *config = &layer->checkpoint->config;
    if (!layer->site->stacked) {
        char inside[32];
        (void)snprintf(inside, sizeof inside, "experts.%" PRId64 ".", expert);
        return search_in(layer, inside);
    }
    search where = search_in(layer, config->gguf ? "" : "experts.");
    where.expert = expert;
    where.needs_bias = ffk_model_config_is(config, FFK_FAMILY_GPT_OSS);
    where.gguf_names = (naming){"gate_exps", "up_exps", "down_exps"};
    /* transformers keeps a stack as a bare parameter, and GGUF as it does any other matrix. */
    if (!config->gguf) {
        where.weight_suffix = "";
        where.bias_suffix = "_bias";
        where.gpt_oss = where.needs_bias;
    }
    return where;
}

ffk_status ffk_layer_ffn(const ffk_stored_layer *layer, int64_t expert, ffk_stored_ffn *ffn) {
    const ffk_model_config *config = &layer->checkpoint->config;
    const char *path = layer->checkpoint->path;
    const bool routed = layer->experts > 0;
    if (!routed && expert != 0)
        return FFK_REFUSE(FFK_ERROR_NOT_FOUND,
                          "%s: layer %" PRId64 " is dense, so it has no expert %" PRId64, path,
                          layer->index, expert);
    if (routed && (expert < 0 || expert >= layer->experts))
        return FFK_REFUSE(FFK_ERROR_NOT_FOUND,
                          "%s: layer %" PRId64 " has no expert %" PRId64
                          "; its experts are 0 to %d",
                          path, layer->index, expert, layer->experts - 1);
    const search where = routed ? search_for_expert(layer, expert) : search_in(layer, "");
    FFK_PASS(find_weights(&where, ffn));
    FFK_PASS(check_shapes(config, ffn));
    const ffk_stored_weight *up = &ffn->up, *down = &ffn->down;
    FFK_PASS(ffk_model_config_check_widths(config, up->tensor->name, routed, up->cols, up->rows));
    return ffk_model_config_check_widths(config, down->tensor->name, routed, down->rows,
                                         down->cols);
}

static bool has_any(const search *where) {
    const naming *names = where->checkpoint->config.gguf ? &where->gguf_names : &namings[0];
    return has(where, names->gate) || has(where, names->up) || has(where, names->down);
}

/* Qwen has a "shared_expert", and DeepSeek merges its "shared_experts" into one FFN. */
static search search_for_shared(const ffk_stored_layer *layer) {
    const ffk_model_config *config = &layer->checkpoint->config;
    search where = search_in(layer, config->gguf ? "" : "shared_expert.");
    where.gguf_names = (naming){"gate_shexp", "up_shexp", "down_shexp"};
    const bool qwen = config->model_type && strcmp(config->model_type, "qwen2_moe") == 0;
    return config->gguf || qwen || has_any(&where) ? where : search_in(layer, "shared_experts.");
}

bool ffk_layer_has_shared(const ffk_stored_layer *layer) {
    const search where = search_for_shared(layer);
    return has_any(&where);
}

ffk_status ffk_layer_shared(const ffk_stored_layer *layer, ffk_stored_ffn *ffn) {
    const search where = search_for_shared(layer);
    FFK_PASS(find_weights(&where, ffn));
    return check_shapes(&layer->checkpoint->config, ffn);
}

ffk_status ffk_layer_module(const ffk_stored_layer *layer, const char *module, bool needs_bias,
                            ffk_stored_weight *weight) {
    search where = search_in(layer, "");
    where.needs_bias = needs_bias;
    return find_weight(&where, module, weight);
}

ffk_tensor_name ffk_layer_name(const ffk_stored_layer *layer, bool in_block, const char *rest) {
    ffk_tensor_name name;
    (void)snprintf(name.text, sizeof name.text, "%.*s%s",
                   in_block ? layer->site->block_bytes : layer->site->layer_bytes,
                   layer->site->sample->name, rest);
    return name;
}

ffk_status ffk_layer_vector(const ffk_stored_layer *layer, const char *name, int64_t length,
                            const char *of, const ffk_stored_tensor **vector) {
    FFK_PASS(ffk_tensor_require(layer->checkpoint, vector, "%s", name));
    const ffk_stored_tensor *found = *vector;
    if (!ffk_dtype_is_float(&found->dtype) || found->rank != 1 || found->shape[0] != length)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, found,
                                 "is %s; it needs a float for each of %" PRId64 " %s",
                                 ffk_tensor_describe(found).text, length, of);
    return FFK_OK;
}

ffk_tensor_name ffk_layer_norm_name(const ffk_stored_layer *layer) {
    char rest[64];
    (void)snprintf(rest, sizeof rest, "%s.weight", layer->checkpoint->config.architecture->norm);
    return ffk_layer_name(layer, false, rest);
}
