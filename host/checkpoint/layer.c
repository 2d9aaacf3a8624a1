#include "host/checkpoint/layer.h"

#include "host/checkpoint/bounds.h"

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

/* In place of a weight: GPTQ and AWQ, 4-bit and sparse compressed-tensors, and MXFP4. */
static const char *const packed_suffixes[] = {".qweight", ".weight_packed", ".compressed",
                                              "_blocks"};

/* Where to look for one FFN's modules. */
typedef struct search {
    const ffk_checkpoint *checkpoint;
    char prefix[FFK_MAX_NAME_BYTES + 32];
    const char *weight_suffix, *bias_suffix;
    int64_t expert; /* Or FFK_NOT_STACKED. */
    bool gpt_oss;   /* Its stacks are transposed, and their gate and up outputs alternate. */
    bool needs_bias;
} search;

static const ffk_entry *find(const search *where, const char *module, const char *suffix) {
    return ffk_entry_find(where->checkpoint, "%s%s%s", where->prefix, module, suffix);
}

static const ffk_entry *find_packed(const search *where, const char *module) {
    const ffk_entry *entry = NULL;
    for (size_t i = 0; i < sizeof packed_suffixes / sizeof *packed_suffixes && !entry; i++)
        entry = find(where, module, packed_suffixes[i]);
    return entry;
}

static bool has(const search *where, const char *module) {
    return module && (find(where, module, where->weight_suffix) || find_packed(where, module));
}

/* Only an architecture that ffk does not know may lack a gate; in the others it is missing. */
static naming choose_gguf_naming(const search *where) {
    const ffk_config *config = &where->checkpoint->config;
    const bool stacked = where->expert != FFK_NOT_STACKED;
    naming names =
        stacked ? (naming){"gate_exps", "up_exps", "down_exps"} : (naming){"gate", "up", "down"};
    if (has(where, names.gate))
        return names;
    if (stacked && has(where, "gate_up_exps"))
        names.gate = names.up = "gate_up_exps";
    else if (ffk_config_is(config, FFK_FAMILY_FUSED_UP))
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
    FFK_PASS(ffk_entry_require(where->checkpoint, &weight->bias, "%s%s%s", where->prefix, module,
                               where->bias_suffix));
    const ffk_entry *bias = weight->bias, *tensor = weight->tensor;
    if (!ffk_dtype_is_float(bias->dtype) || bias->rank != tensor->rank - 1 ||
        bias->shape[bias->rank - 1] != weight->stored_rows ||
        (bias->rank == 2 && bias->shape[0] != tensor->shape[0]))
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, bias,
                                 "is %s, but \"%s\" is %s and needs a float for each of %" PRId64
                                 " outputs",
                                 ffk_entry_describe(bias).text, tensor->name,
                                 ffk_entry_describe(tensor).text, weight->stored_rows);
    return FFK_OK;
}

static ffk_status find_weight(const search *where, const char *module, ffk_stored_weight *weight) {
    const ffk_checkpoint *checkpoint = where->checkpoint;
    const ffk_entry *packed = find_packed(where, module), *tensor = NULL;
    if (packed)
        return FFK_REFUSE_TENSOR(
            FFK_ERROR_UNSUPPORTED, packed,
            "holds packed weights, which ffk does not read (the quant_method is %s)",
            ffk_json_text(checkpoint->config.quantization, "quant_method", "not stated"));
    FFK_PASS(ffk_entry_require(checkpoint, &tensor, "%s%s%s", where->prefix, module,
                               where->weight_suffix));
    FFK_PASS(ffk_weight_resolve(checkpoint, tensor, where->expert, where->gpt_oss, weight));
    return find_bias(where, module, weight);
}

static ffk_status split_fused(const search *where, ffk_stored_ffn *ffn) {
    ffk_stored_weight *up = &ffn->up;
    if (up->rows % 2 != 0)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, up->tensor,
                                 "is %s; to hold gate and up it needs an even number of outputs",
                                 ffk_entry_describe(up->tensor).text);
    up->rows /= 2;
    up->row_step = where->gpt_oss ? 2 : 1;
    ffn->gate = *up;
    up->first_row = where->gpt_oss ? 1 : up->rows;
    return FFK_OK;
}

static ffk_status find_weights(const search *where, ffk_stored_ffn *ffn) {
    const naming names =
        where->checkpoint->config.gguf ? choose_gguf_naming(where) : *choose_naming(where);
    ffn->gated = names.gate != NULL;
    const bool fused = names.gate && strcmp(names.gate, names.up) == 0;
    if (names.gate && !fused)
        FFK_PASS(find_weight(where, names.gate, &ffn->gate));
    FFK_PASS(find_weight(where, names.up, &ffn->up));
    FFK_PASS(find_weight(where, names.down, &ffn->down));
    return fused ? split_fused(where, ffn) : FFK_OK;
}

static ffk_status refuse_misfit(const ffk_stored_weight *weight, const ffk_stored_weight *up,
                                const char *rule) {
    return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, weight->tensor, "is %s, but \"%s\" is %s; %s",
                             ffk_entry_describe(weight->tensor).text, up->tensor->name,
                             ffk_entry_describe(up->tensor).text, rule);
}

static ffk_status check_shapes(const ffk_config *config, const ffk_stored_ffn *ffn) {
    const ffk_stored_weight *gate = &ffn->gate, *up = &ffn->up, *down = &ffn->down;
    if (ffn->gated && (gate->rows != up->rows || gate->cols != up->cols))
        return refuse_misfit(gate, up, "gate and up must have one shape");
    if (down->cols != up->rows)
        return refuse_misfit(down, up,
                             ffn->site->stacked && !config->architecture && !config->gguf
                                 ? "down's inputs must be up's outputs (gpt-oss needs its config)"
                                 : "down's inputs must be up's outputs");
    if (ffn->site->stacked && down->tensor->shape[0] != up->tensor->shape[0])
        return refuse_misfit(down, up, "they must hold the same experts");
    const bool is_expert = ffn->experts > 0;
    FFK_PASS(ffk_config_check_widths(config, up->tensor->name, is_expert, up->cols, up->rows));
    return ffk_config_check_widths(config, down->tensor->name, is_expert, down->rows, down->cols);
}

static ffk_status find_site(const ffk_checkpoint *checkpoint, int64_t layer,
                            const ffk_layer_site **found) {
    if (checkpoint->layer_count == 0)
        return FFK_REFUSE(
            FFK_ERROR_NOT_FOUND,
            "%s has no FFN under a name that ffk knows (its architecture is %s)", checkpoint->path,
            checkpoint->config.model_type ? checkpoint->config.model_type : "not stated");
    if (layer < 0 || layer >= checkpoint->layer_count || !checkpoint->layers[layer].sample)
        return FFK_REFUSE(FFK_ERROR_NOT_FOUND,
                          "%s has no FFN for layer %" PRId64 "; its last layer is %" PRId64,
                          checkpoint->path, layer, checkpoint->layer_count - 1);
    const ffk_layer_site *site = *found = &checkpoint->layers[layer];
    if (site->rival)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, site->rival,
                                 "and \"%s\" belong to two FFNs that both claim layer %" PRId64,
                                 site->sample->name, layer);
    return FFK_OK;
}

/* A file may hold only some of a layer's experts, so the config's count can be the larger. */
static ffk_status count_experts(const ffk_checkpoint *checkpoint, int64_t layer, int64_t expert,
                                ffk_stored_ffn *ffn) {
    const int64_t seen = ffn->site->experts, stated = ffk_config_experts(&checkpoint->config);
    ffn->experts = seen > 0 && stated > seen && stated <= FFK_MAX_EXPERTS ? stated : seen;
    if (ffn->experts == 0 && expert != 0)
        return FFK_REFUSE(FFK_ERROR_NOT_FOUND,
                          "%s: layer %" PRId64 " is dense, so it has no expert %" PRId64,
                          checkpoint->path, layer, expert);
    if (ffn->experts > 0 && (expert < 0 || expert >= ffn->experts))
        return FFK_REFUSE(FFK_ERROR_NOT_FOUND,
                          "%s: layer %" PRId64 " has no expert %" PRId64
                          "; its experts are 0 to %" PRId64,
                          checkpoint->path, layer, expert, ffn->experts - 1);
    return FFK_OK;
}

ffk_status ffk_layer_resolve(const ffk_checkpoint *checkpoint, int64_t layer, int64_t expert,
                             ffk_stored_ffn *ffn) {
    *ffn = (ffk_stored_ffn){0};
    FFK_PASS(find_site(checkpoint, layer, &ffn->site));
    FFK_PASS(count_experts(checkpoint, layer, expert, ffn));

    const ffk_config *config = &checkpoint->config;
    const ffk_layer_site *site = ffn->site;
    /* transformers keeps a stack as a bare parameter, and GGUF as it does any other matrix. */
    const bool bare = site->stacked && !config->gguf;
    const bool gpt_oss = site->stacked && ffk_config_is(config, FFK_FAMILY_GPT_OSS);
    search where = {.checkpoint = checkpoint,
                    .weight_suffix = bare ? "" : ".weight",
                    .bias_suffix = bare ? "_bias" : ".bias",
                    .expert = site->stacked ? expert : FFK_NOT_STACKED,
                    .gpt_oss = bare && gpt_oss,
                    .needs_bias =
                        gpt_oss || json_is_true(json_object_get(config->model, "mlp_bias"))};
    char inside[32] = "";
    if (bare)
        (void)snprintf(inside, sizeof inside, "experts.");
    else if (ffn->experts > 0 && !config->gguf)
        (void)snprintf(inside, sizeof inside, "experts.%" PRId64 ".", expert);
    (void)snprintf(where.prefix, sizeof where.prefix, "%.*s%s", site->block_bytes,
                   site->sample->name, inside);

    FFK_PASS(find_weights(&where, ffn));
    return check_shapes(config, ffn);
}

typedef struct norm_name {
    char text[FFK_MAX_NAME_BYTES + 64];
} norm_name;

static norm_name name_norm(const ffk_config *config, const ffk_layer_site *site) {
    norm_name name;
    (void)snprintf(name.text, sizeof name.text, "%.*s%s.weight", site->layer_bytes,
                   site->sample->name, config->architecture->norm);
    return name;
}

ffk_status ffk_layer_norm(const ffk_checkpoint *checkpoint, const ffk_stored_ffn *ffn,
                          const ffk_entry **norm) {
    const ffk_config *config = &checkpoint->config;
    if (!config->architecture)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                          "%s: the norm before the FFN needs %s, and that is %s", checkpoint->path,
                          config->gguf ? "a known general.architecture"
                                       : "a config.json with a known model_type",
                          config->model_type ? config->model_type : "not stated");
    FFK_PASS(ffk_entry_require(checkpoint, norm, "%s", name_norm(config, ffn->site).text));
    const ffk_entry *weight = *norm;
    if (!ffk_dtype_is_float(weight->dtype) || weight->rank != 1 || weight->shape[0] != ffn->up.cols)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, weight,
                                 "is %s; it needs a float for each of %" PRId64 " inputs",
                                 ffk_entry_describe(weight).text, ffn->up.cols);
    return FFK_OK;
}

ffk_status ffk_checkpoint_describe_layer(const ffk_checkpoint *checkpoint, int64_t layer,
                                         int64_t expert, ffk_layer_info *info) {
    FFK_NEED(checkpoint);
    ffk_stored_ffn ffn;
    FFK_PASS(ffk_layer_resolve(checkpoint, layer, expert, &ffn));
    const ffk_entry *norm = NULL;
    if (checkpoint->config.architecture)
        norm = ffk_entry_find(checkpoint, "%s", name_norm(&checkpoint->config, ffn.site).text);
    ffk_layer_info result = {.experts = ffn.experts,
                             .inputs = ffn.up.cols,
                             .intermediate = ffn.up.rows,
                             .outputs = ffn.down.rows,
                             .gate_type = ffn.gated ? ffn.gate.tensor->dtype->type : FFK_TYPE_NONE,
                             .up_type = ffn.up.tensor->dtype->type,
                             .down_type = ffn.down.tensor->dtype->type,
                             .gate_name = ffn.gated ? ffn.gate.tensor->name : NULL,
                             .up_name = ffn.up.tensor->name,
                             .down_name = ffn.down.tensor->name,
                             .norm_name = norm ? norm->name : NULL,
                             .quantized_input_type = ffn.up.scheme.input.type,
                             .weight_bytes = (ffn.gated ? ffk_weight_bytes(&ffn.gate) : 0) +
                                             ffk_weight_bytes(&ffn.up) +
                                             ffk_weight_bytes(&ffn.down)};
    result.activation = ffk_config_activation(&checkpoint->config, &result.activation_assumed);
    return ffk_return_struct(FFK_SIZED_TYPE(ffk_layer_info), &result, "info", info);
}
