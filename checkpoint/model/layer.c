#include "checkpoint/model/layer.h"

#include "checkpoint/model/names.h"

#include <stdio.h>

static const ffk_modules usual_modules = FFK_USUAL_MODULES;

bool ffk_checkpoint_has_layer(const ffk_checkpoint *checkpoint, int64_t layer) {
    return checkpoint && layer >= 0 && layer < checkpoint->layer_count &&
           checkpoint->layers[layer].sample;
}

/* Files may hold only some of a layer's experts, or only the dense FFN beside them. */
static void count_experts(ffk_stored_layer *layer) {
    const ffk_model_config *config = &layer->checkpoint->config;
    const char *key = NULL;
    const int64_t stated = ffk_model_config_experts(config, layer->index, &key);
    const json_t *on = config->moe && config->moe->switch_key
                           ? json_object_get(config->model, config->moe->switch_key)
                           : NULL;
    if (on && layer->experts == 0 && (json_is_true(on) || ffk_json_count(on) > 0)) {
        layer->experts = 1;
        layer->block = config->moe->block;
        layer->stacking = FFK_STACKED_PARAMETERS;
    }
    if (layer->experts > 0 && stated > layer->experts && stated <= FFK_MAX_EXPERTS)
        layer->experts = (int32_t)stated;
}

ffk_status ffk_layer_find(const ffk_checkpoint *checkpoint, int64_t index,
                          ffk_stored_layer *layer) {
    if (checkpoint->layer_count == 0)
        return ffk_layer_table_refuse_empty(checkpoint);
    if (!ffk_checkpoint_has_layer(checkpoint, index))
        return FFK_REFUSE(FFK_ERROR_NOT_FOUND,
                          "%s has no FFN for layer %" PRId64 "; its last layer is %" PRId64,
                          checkpoint->path, index, checkpoint->layer_count - 1);
    const ffk_layer_site *site = &checkpoint->layers[index];
    if (site->rival)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, site->rival,
                                 "and \"%s\" belong to two FFNs that both claim layer %" PRId64,
                                 site->sample->name, index);
    *layer = (ffk_stored_layer){checkpoint,  site,          index, (int32_t)site->experts,
                                site->block, site->stacking};
    count_experts(layer);
    return FFK_OK;
}

/* ---- Names ----------------------------------------------------------------------------------- */

ffk_tensor_name ffk_layer_name(const ffk_stored_layer *layer, bool in_block, const char *rest) {
    ffk_tensor_name name;
    (void)snprintf(name.text, sizeof name.text, "%.*s%s%s", layer->site->layer_bytes,
                   layer->site->sample->name, in_block ? layer->block : "", rest);
    return name;
}

ffk_tensor_name ffk_layer_expert_prefix(const ffk_stored_layer *layer, int64_t expert) {
    char inside[32];
    (void)snprintf(inside, sizeof inside, "experts.%" PRId64 ".", expert);
    return ffk_layer_name(layer, true, inside);
}

ffk_tensor_name ffk_layer_norm_name(const ffk_stored_layer *layer, ffk_layer_part part) {
    const ffk_model_config *config = &layer->checkpoint->config;
    const char *module = config->family ? ffk_family_norm(config->family, config->gguf) : NULL;
    if (!module)
        return (ffk_tensor_name){""};
    if (layer->experts > 0 && part != FFK_PART_SHARED_EXPERT && config->moe)
        module = ffk_or(config->moe->norm, module);
    char usual[64], published[64];
    (void)snprintf(usual, sizeof usual, "%s.weight", module);
    (void)snprintf(published, sizeof published, "%s.weight",
                   ffk_or(config->family->published_norm, module));
    const ffk_tensor_name other = ffk_layer_name(
        layer, false, config->gguf ? ffk_or(config->family->gguf.other_norm, usual) : published);
    return ffk_tensor_find(layer->checkpoint, "%s", other.text)
               ? other
               : ffk_layer_name(layer, false, usual);
}

/* ---- Searches -------------------------------------------------------------------------------- */

static bool needs_biases(const ffk_model_config *config) {
    const ffk_family *family = config->family;
    const json_t *stated =
        ffk_json_member(config->model, ffk_or(family ? family->bias_key : NULL, "mlp_bias"));
    return stated ? json_is_true(stated) : family && family->biased;
}

/* For modules with a weight of their own. */
static ffk_search search_under(const ffk_stored_layer *layer, ffk_tensor_name prefix) {
    const ffk_model_config *config = &layer->checkpoint->config;
    const ffk_family *family = config->family;
    ffk_search where = {.checkpoint = layer->checkpoint,
                        .prefix = prefix,
                        .weight_suffix = ".weight",
                        .bias_suffix = ".bias",
                        .expected = family && family->modules ? *family->modules : usual_modules,
                        .expert = FFK_NOT_STACKED,
                        .needs_bias = needs_biases(config)};
    if (config->gguf)
        where.expected = (ffk_modules){"gate", "up", "down"};
    else if (family && family->stored == FFK_STORED_TRANSPOSED)
        where.stored = FFK_STORED_TRANSPOSED;
    return where;
}

static ffk_search search_for_expert(const ffk_stored_layer *layer, int64_t expert) {
    const ffk_model_config *config = &layer->checkpoint->config;
    const ffk_family *family = config->family;
    ffk_search where = search_under(layer, ffk_layer_expert_prefix(layer, expert));
    where.needs_bias = family && family->biased; /* A config's key is for the dense FFNs. */
    /* Also where Quark has made each of gpt-oss's experts a plain module. */
    where.alternates = family && family->stored == FFK_STORED_INTERLEAVED && !config->gguf;
    if (layer->stacking == FFK_SEPARATE) {
        if (config->moe && config->moe->modules)
            where.expected = *config->moe->modules;
        else if (!family && strcmp(layer->block, "block_sparse_moe.") == 0)
            where.expected = (ffk_modules){"w1", "w3", "w2"};
        return where;
    }
    where.expert = expert;
    if (layer->stacking == FFK_STACKED_MODULES) {
        where.prefix = ffk_layer_name(layer, true, "");
        if (config->gguf)
            where.expected = (ffk_modules){"gate_exps", "up_exps", "down_exps"};
        return where;
    }
    where.prefix = ffk_layer_name(layer, true, "experts.");
    where.weight_suffix = "";
    where.bias_suffix = "_bias";
    where.stored = family ? family->stored : FFK_STORED_PLAIN;
    if (where.expected.gate)
        where.expected = (ffk_modules){"gate_up_proj", "gate_up_proj", "down_proj"};
    return where;
}

/* DeepSeek merges its "shared_experts" into one FFN. The family's own name is tried first and last,
 * so that it is the one that is reported missing. */
static ffk_search search_for_shared(const ffk_stored_layer *layer) {
    const ffk_model_config *config = &layer->checkpoint->config;
    const char *beside = config->moe ? config->moe->dense_beside : NULL;
    ffk_search where = search_under(layer, ffk_layer_name(layer, config->gguf, ffk_or(beside, "")));
    if (config->gguf && !beside)
        where.expected = (ffk_modules){"gate_shexp", "up_shexp", "down_shexp"};
    if (config->gguf || beside)
        return where;
    const char *own = ffk_or(config->moe ? config->moe->shared : NULL, "shared_experts.");
    const char *const names[] = {own, "shared_expert.", "shared_experts.", "shared_mlp.", own};
    for (size_t i = 0; i < FFK_COUNT(names); i++) {
        where.prefix = ffk_layer_name(layer, true, names[i]);
        if (ffk_search_has_any(&where))
            break;
    }
    return where;
}

/* ---- Parts ----------------------------------------------------------------------------------- */

static ffk_status find_dense(const ffk_stored_layer *layer, ffk_stored_ffn *ffn) {
    const ffk_checkpoint *checkpoint = layer->checkpoint;
    const ffk_search where = search_under(layer, ffk_layer_name(layer, true, ""));
    const ffk_status status = ffk_search_ffn(&where, ffn);
    if (status == FFK_ERROR_NOT_FOUND && !checkpoint->config.family && !ffk_search_has_any(&where))
        return FFK_REFUSE_TENSOR(status, layer->site->sample,
                                 "is of an FFN whose layout ffk does not know (its architecture "
                                 "is %s)",
                                 ffk_or(checkpoint->config.model_type, "not stated"));
    return status;
}

static ffk_status find_expert(const ffk_stored_layer *layer, int64_t expert, ffk_stored_ffn *ffn) {
    if (expert < 0 || expert >= layer->experts)
        return FFK_REFUSE(FFK_ERROR_NOT_FOUND,
                          "%s: layer %" PRId64 " has no expert %" PRId64
                          "; its experts are 0 to %d",
                          layer->checkpoint->path, layer->index, expert, layer->experts - 1);
    const ffk_search where = search_for_expert(layer, expert);
    return ffk_search_ffn(&where, ffn);
}

ffk_status ffk_layer_ffn(const ffk_stored_layer *layer, int64_t expert, ffk_stored_ffn *ffn) {
    const ffk_model_config *config = &layer->checkpoint->config;
    const bool routed = layer->experts > 0;
    if (!routed && expert != 0)
        return FFK_REFUSE(FFK_ERROR_NOT_FOUND,
                          "%s: layer %" PRId64 " is dense, so it has no expert %" PRId64,
                          layer->checkpoint->path, layer->index, expert);
    FFK_PASS(routed ? find_expert(layer, expert, ffn) : find_dense(layer, ffn));
    const ffk_stored_weight *up = &ffn->up, *down = &ffn->down;
    FFK_PASS(ffk_model_config_check_widths(config, up->tensor->name, routed, up->cols, up->rows));
    return ffk_model_config_check_widths(config, down->tensor->name, routed, down->rows,
                                         down->cols);
}

ffk_tensor_name ffk_layer_shared_prefix(const ffk_stored_layer *layer) {
    return search_for_shared(layer).prefix;
}

bool ffk_layer_has_shared(const ffk_stored_layer *layer) {
    const ffk_search where = search_for_shared(layer);
    return ffk_search_has_any(&where);
}

ffk_status ffk_layer_shared(const ffk_stored_layer *layer, ffk_stored_ffn *ffn) {
    const ffk_search where = search_for_shared(layer);
    return ffk_search_ffn(&where, ffn);
}

ffk_status ffk_layer_module(const ffk_stored_layer *layer, const char *module, bool needs_bias,
                            ffk_stored_weight *weight) {
    ffk_search where = search_under(layer, ffk_layer_name(layer, true, ""));
    where.needs_bias = needs_bias;
    return ffk_search_module(&where, module, weight);
}

ffk_status ffk_layer_vector(const ffk_stored_layer *layer, const char *name, int64_t length,
                            const char *of, const ffk_stored_tensor **vector) {
    FFK_PASS(ffk_tensor_require(layer->checkpoint, vector, "%s", name));
    const ffk_stored_tensor *found = *vector;
    const bool one_row = found->rank == 1 || (found->rank == 2 && found->shape[0] == 1);
    if (!ffk_dtype_is_float(&found->dtype) || !one_row || found->shape[found->rank - 1] != length)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, found,
                                 "is %s; it needs a float for each of %" PRId64 " %s",
                                 ffk_tensor_describe(found).text, length, of);
    return FFK_OK;
}
