#include "checkpoint/model/adapter.h"

#include "checkpoint/model/names.h"

#include <fnmatch.h>

#define ADAPTER_CONFIG "adapter_config.json"

/* Whether the setting is absent, or lists only modules that lie outside every block. */
static bool lists_only_outside(const json_t *settings, const char *key) {
    static const char outside[] = "?(*.)@(@(q|k|v|o|qkv|q_a|q_b|kv_b)_proj|q|k|v|o|c_attn|query_"
                                  "key_value|embed_tokens|lm_head)";
    const json_t *modules = ffk_json_member(settings, key);
    bool all = !modules || json_is_array(modules);
    for (size_t i = 0; i < json_array_size(modules) && all; i++) {
        const char *module = json_string_value(json_array_get(modules, i));
        all = module && strlen(module) <= FFK_MAX_NAME_BYTES &&
              fnmatch(outside, module, FNM_EXTMATCH) == 0;
    }
    return all;
}

/* For weights that ffk cannot list, such as a pickle. */
static bool spares_blocks(const json_t *settings) {
    return ffk_json_member(settings, "target_modules") &&
           lists_only_outside(settings, "target_modules") &&
           lists_only_outside(settings, "modules_to_save") &&
           lists_only_outside(settings, "target_parameters");
}

static void mark_layers(ffk_checkpoint *checkpoint) {
    const ffk_checkpoint *adapter = checkpoint->adapter;
    const ffk_family *family = checkpoint->config.family;
    const char *norm = family ? ffk_family_norm(family, false) : NULL;
    for (int64_t i = 0; i < adapter->tensor_count; i++) {
        const ffk_stored_tensor *tensor = &adapter->tensors[i];
        const char *name = ffk_or(ffk_skip(tensor->name, "base_model.model."), tensor->name);
        int64_t layer = 0;
        const char *inside = ffk_layer_table_locate(checkpoint, name, &layer);
        if (!inside || layer >= checkpoint->layer_count)
            continue;
        ffk_layer_site *site = &checkpoint->layers[layer];
        if (site->sample && ffk_name_is_in_block(site, inside, false))
            site->adapted = tensor;
        else if (norm && ffk_skip(inside, norm))
            site->adapted_norm = tensor;
    }
}

static ffk_status read_weights(ffk_checkpoint *checkpoint, const char *folder,
                               const json_t *settings) {
    char path[PATH_MAX], pickle[PATH_MAX];
    FFK_PASS(ffk_path_join(folder, "adapter_model.safetensors", path));
    FFK_PASS(ffk_path_join(folder, "adapter_model.bin", pickle));
    /* Merging an adapter often leaves its config behind. */
    if (!ffk_path_exists(path) && !ffk_path_exists(pickle))
        return FFK_OK;
    const ffk_status status = ffk_checkpoint_open_file(path, &checkpoint->adapter);
    if (status == FFK_ERROR_OUT_OF_MEMORY)
        return status;
    if (status == FFK_OK)
        mark_layers(checkpoint);
    /* Replicating layers gives them other numbers. */
    checkpoint->adapted_anywhere = ffk_json_member(settings, "layer_replication") ||
                                   (status != FFK_OK && !spares_blocks(settings));
    return FFK_OK;
}

ffk_status ffk_adapter_find(ffk_checkpoint *checkpoint, const char *folder) {
    char path[PATH_MAX];
    FFK_PASS(ffk_path_join(folder, ADAPTER_CONFIG, path));
    if (!ffk_path_exists(path))
        return FFK_OK;
    /* A damaged config counts as one that rules nothing out. */
    json_t *settings = NULL;
    ffk_status status = ffk_json_parse_file(path, FFK_MAX_CONFIG_BYTES, &settings);
    if (status != FFK_ERROR_OUT_OF_MEMORY)
        status = read_weights(checkpoint, folder, settings);
    json_decref(settings);
    return status;
}

ffk_status ffk_adapter_check(const ffk_stored_layer *layer, bool norm) {
    const ffk_layer_site *site = layer->site;
    const ffk_stored_tensor *tensor = site->adapted || !norm ? site->adapted : site->adapted_norm;
    if (tensor)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, tensor,
                                 "is an adapter for layer %" PRId64 ", which ffk does not apply; "
                                 "merge it into the weights, or move it out of the folder",
                                 layer->index);
    if (layer->checkpoint->adapted_anywhere)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                          "%s: the adapter of " ADAPTER_CONFIG " may change layer %" PRId64
                          "; merge it into the weights, or move it out of the folder",
                          layer->checkpoint->path, layer->index);
    return FFK_OK;
}
