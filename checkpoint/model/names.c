#include "checkpoint/model/names.h"

#include "checkpoint/bounds.h"

#include <stdio.h>
#include <stdlib.h>

/* A layer's tensors start with `before`, its number and `after`. Prefixes are listed, not searched
 * for, because vision towers and draft heads have numbered layers too. */
static const struct stack {
    const char *before, *after;
    bool follows_encoder, gguf;
} stacks[] = {
    {"model.layers.", ".", false, false},
    {"layers.", ".", false, false},
    {"model.language_model.layers.", ".", false, false},
    {"language_model.model.layers.", ".", false, false},
    {"language_model.model.blocks.", ".", false, false}, /* As transformers saves Kimi K2.5. */
    {"language_model.layers.", ".", false, false},
    {"backbone.layers.", ".", false, false},
    {"gpt_neox.layers.", ".", false, false},
    {"transformer.h.", ".", false, false},
    {"h.", ".", false, false},
    {"encoder.block.", ".layer.1.", false, false},
    {"decoder.block.", ".layer.2.", true, false},
    {"blk.", ".", false, true},
    {"enc.blk.", ".", false, true},
    {"dec.blk.", ".", true, true},
};

static const char *const blocks[] = {
    "mlp.", "block_sparse_moe.", "DenseReluDense.", "feed_forward.", "ffn.", "shared_mlp."};

/* A layer of Nemotron-H is one "mixer", which may also be attention or Mamba. */
#define MIXER "mixer."
static const char *const ffn_mixer_parts[] = {"up_proj.", "down_proj.", "experts.",
                                              "shared_experts.", "gate."};

/* Where a file is the state_dict of one FFN. */
static const char *const lone_parts[] = {"down_proj.", "w2.", "wo.", "experts."};

/* ---- Names ----------------------------------------------------------------------------------- */

/* As ffk_skip(). It stops counting far past every limit, so that no number overflows. */
static const char *skip_number(const char *text, int64_t *number) {
    const size_t digits = text ? strspn(text, "0123456789") : 0;
    *number = 0;
    for (size_t i = 0; i < digits && *number <= INT32_MAX; i++)
        *number = *number * 10 + (text[i] - '0');
    return digits ? text + digits : NULL;
}

static const char *prefix_among(const char *text, const char *const *prefixes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (ffk_skip(text, prefixes[i]))
            return prefixes[i];
    return NULL;
}

/* The block with which `inside` starts, or NULL. Experts directly in the layer have the block "".
 */
static const char *block_of(const char *inside, bool gguf) {
    if (gguf)
        return ffk_skip(inside, "ffn_") ? "ffn_" : NULL;
    if (prefix_among(ffk_skip(inside, MIXER), ffn_mixer_parts, FFK_COUNT(ffn_mixer_parts)))
        return MIXER;
    return ffk_skip(inside, "experts.") ? "" : prefix_among(inside, blocks, FFK_COUNT(blocks));
}

static bool holds_any(const char *text, size_t bytes, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (memmem(text, bytes, words[i], strlen(words[i])))
            return true;
    return false;
}

/* Norms and the mixers of residual streams are named after the block too, but lie outside it. */
static bool sounds_like_ffn(const char *text, size_t bytes) {
    static const char *const inner[] = {"expert", "feed_forward", "feedforward", "ffn",
                                        "mlp",    "moe",          "router"};
    static const char *const outer[] = {"norm", "ln_", "_ln",        "hyper_connection",
                                        "_hc",  "hc_", "layer_scale"};
    return holds_any(text, bytes, inner, FFK_COUNT(inner)) &&
           !holds_any(text, bytes, outer, FFK_COUNT(outer));
}

bool ffk_name_is_in_block(const ffk_layer_site *site, const char *inside, bool gguf) {
    if (gguf)
        return ffk_skip(inside, "exp_probs_b") ||
               (ffk_skip(inside, "ffn_") && strcmp(inside, "ffn_norm") != 0 &&
                !ffk_skip(inside, "ffn_norm.") && !ffk_skip(inside, "ffn_post_norm."));
    /* A parameter of the layer itself acts on the residual path, not inside a module. */
    const char *dot = strchr(inside, '.');
    if (!dot)
        return false;
    if (site->block[0] == '\0' ? site->layer_bytes == 0 : ffk_skip(inside, site->block) != NULL)
        return true;
    return sounds_like_ffn(inside, (size_t)(dot - inside));
}

static const char *locate_in(const ffk_checkpoint *checkpoint, const struct stack *stack,
                             const char *name, int64_t *layer) {
    const char *inside = ffk_skip(skip_number(ffk_skip(name, stack->before), layer), stack->after);
    *layer += stack->follows_encoder ? checkpoint->encoder_layers : 0;
    return stack->gguf == checkpoint->config.gguf ? inside : NULL;
}

const char *ffk_layer_table_locate(const ffk_checkpoint *checkpoint, const char *name,
                                   int64_t *layer) {
    *layer = 0;
    if (checkpoint->layer_count == 1 && checkpoint->layers[0].layer_bytes == 0)
        return name;
    const char *inside = NULL;
    for (size_t i = 0; i < FFK_COUNT(stacks) && !inside; i++)
        inside = locate_in(checkpoint, &stacks[i], name, layer);
    return inside;
}

/* ---- The table ------------------------------------------------------------------------------- */

/* Granite's stacks are modules of the block itself, as GGUF's are. */
static bool is_stack_in_block(const ffk_model_config *config, const ffk_stored_tensor *tensor,
                              const char *rest) {
    if (config->gguf)
        return strstr(rest, "_exps.") != NULL;
    const ffk_modules *own = config->family ? config->family->modules : NULL;
    return own && tensor->rank == 3 && (ffk_skip(rest, own->up) || ffk_skip(rest, own->down));
}

static ffk_status note_experts(const ffk_model_config *config, const ffk_stored_tensor *tensor,
                               const char *block, ffk_layer_site *site) {
    const char *rest = tensor->name + site->layer_bytes + strlen(block);
    const char *inside = config->gguf ? NULL : ffk_skip(rest, "experts.");
    int64_t count = 0;
    if (skip_number(inside, &count)) {
        count++;
    } else if (inside || is_stack_in_block(config, tensor, rest)) {
        /* Among separate experts, a vector is a stray tensor and not a stack's bias. */
        if (tensor->rank >= 3 || config->gguf)
            site->stacking = inside ? FFK_STACKED_PARAMETERS : FFK_STACKED_MODULES;
        count = tensor->rank >= 3 ? tensor->shape[0] : 1;
    }
    if (count > FFK_MAX_EXPERTS)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, tensor, "passes the limit of %d experts",
                                 FFK_MAX_EXPERTS);
    if (count > 0 && site->experts == 0)
        site->block = block;
    if (count > site->experts)
        site->experts = count;
    return FFK_OK;
}

/* The table has room for a power of two, so that many layers move it only a few times. */
static int64_t room_for(int64_t count) {
    int64_t room = count > 0;
    while (room < count)
        room *= 2;
    return room;
}

static ffk_status grow(ffk_checkpoint *checkpoint, int64_t count) {
    if (count > room_for(checkpoint->layer_count)) {
        ffk_layer_site *layers =
            realloc(checkpoint->layers, (size_t)room_for(count) * sizeof *layers);
        if (!layers)
            return FFK_REFUSE_MEMORY(checkpoint->path);
        checkpoint->layers = layers;
    }
    while (checkpoint->layer_count < count)
        checkpoint->layers[checkpoint->layer_count++] = (ffk_layer_site){0};
    return FFK_OK;
}

/* `inside` points into the tensor's name, past the prefix of the layer. */
static ffk_status note_tensor(ffk_checkpoint *checkpoint, const ffk_stored_tensor *tensor,
                              int64_t layer, const char *inside, const char *block) {
    if (layer >= FFK_MAX_LAYERS)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, tensor, "passes the limit of %d layers",
                                 FFK_MAX_LAYERS);
    FFK_PASS(grow(checkpoint, layer + 1));
    ffk_layer_site *site = &checkpoint->layers[layer];
    const int layer_bytes = (int)(inside - tensor->name);
    if (!site->sample)
        *site = (ffk_layer_site){.sample = tensor, .layer_bytes = layer_bytes, .block = block};
    if (layer_bytes == site->layer_bytes &&
        strncmp(site->sample->name, tensor->name, (size_t)layer_bytes) == 0)
        return note_experts(&checkpoint->config, tensor, block, site);
    site->rival = tensor;
    return FFK_OK;
}

static ffk_status scan(ffk_checkpoint *checkpoint, const struct stack *stack) {
    if (stack->follows_encoder) {
        const int64_t stated =
            ffk_json_count(json_object_get(checkpoint->config.model, "num_layers"));
        checkpoint->encoder_layers =
            stated > checkpoint->layer_count ? stated : checkpoint->layer_count;
    }
    for (int64_t i = 0; i < checkpoint->tensor_count; i++) {
        const ffk_stored_tensor *tensor = &checkpoint->tensors[i];
        int64_t layer = 0;
        const char *inside = locate_in(checkpoint, stack, tensor->name, &layer);
        const char *block = inside ? block_of(inside, stack->gguf) : NULL;
        if (block)
            FFK_PASS(note_tensor(checkpoint, tensor, layer, inside, block));
    }
    return FFK_OK;
}

/* The state_dict of one FFN, or of one layer, is layer 0. */
static ffk_status scan_unnumbered(ffk_checkpoint *checkpoint) {
    for (int64_t i = 0; i < checkpoint->tensor_count; i++) {
        const ffk_stored_tensor *tensor = &checkpoint->tensors[i];
        const char *block = prefix_among(tensor->name, lone_parts, FFK_COUNT(lone_parts))
                                ? ""
                                : block_of(tensor->name, false);
        if (block)
            FFK_PASS(note_tensor(checkpoint, tensor, 0, tensor->name, block));
    }
    return FFK_OK;
}

static void find_names(const ffk_checkpoint *checkpoint, ffk_layer_site *site) {
    char prefix[FFK_MAX_NAME_BYTES + 1];
    (void)snprintf(prefix, sizeof prefix, "%.*s", site->layer_bytes, site->sample->name);
    const ffk_name_range all = {.end = checkpoint->tensor_count};
    site->names = ffk_tensor_names_between(checkpoint, all, prefix, "", FFK_LAST_NAME);
}

ffk_status ffk_layer_table_build(ffk_checkpoint *checkpoint) {
    for (size_t i = 0; i < FFK_COUNT(stacks); i++)
        if (stacks[i].gguf == checkpoint->config.gguf)
            FFK_PASS(scan(checkpoint, &stacks[i]));
    if (checkpoint->layer_count == 0 && !checkpoint->config.gguf)
        FFK_PASS(scan_unnumbered(checkpoint));
    for (int64_t i = 0; i < checkpoint->layer_count; i++)
        if (checkpoint->layers[i].sample)
            find_names(checkpoint, &checkpoint->layers[i]);
    return FFK_OK;
}

ffk_status ffk_layer_table_refuse_empty(const ffk_checkpoint *checkpoint) {
    const char *architecture = ffk_or(checkpoint->config.model_type, "not stated");
    for (int64_t i = 0; i < checkpoint->tensor_count; i++) {
        const ffk_stored_tensor *tensor = &checkpoint->tensors[i];
        if (tensor->rank >= 2 && sounds_like_ffn(tensor->name, strlen(tensor->name)))
            return FFK_REFUSE(FFK_ERROR_NOT_FOUND,
                              "%s has no FFN under a name that ffk knows (its architecture is %s, "
                              "with tensors such as \"%s\")",
                              checkpoint->path, architecture, tensor->name);
    }
    return FFK_REFUSE(FFK_ERROR_NOT_FOUND,
                      "%s has no FFN under a name that ffk knows (its architecture is %s)",
                      checkpoint->path, architecture);
}
