/* Finds every layer's FFN in one pass over the names of the tensors. */
#include "checkpoint/bounds.h"
#include "checkpoint/checkpoint.h"

#include <stdlib.h>
#include <string.h>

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
    {"language_model.layers.", ".", false, false},
    {"encoder.block.", ".layer.1.", false, false},
    {"decoder.block.", ".layer.2.", true, false},
    {"blk.", ".", false, true},
    {"enc.blk.", ".", false, true},
    {"dec.blk.", ".", true, true},
};

static const char *const blocks[] = {"mlp.", "block_sparse_moe.", "DenseReluDense."};

/* Each of these steps through a name. They give NULL if it does not match, and pass NULL on. */
static const char *skip(const char *text, const char *prefix) {
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* Stops counting far past every limit, so that no number overflows. */
static const char *skip_number(const char *text, int64_t *number) {
    const size_t digits = text ? strspn(text, "0123456789") : 0;
    *number = 0;
    for (size_t i = 0; i < digits && *number <= INT32_MAX; i++)
        *number = *number * 10 + (text[i] - '0');
    return digits ? text + digits : NULL;
}

static const char *skip_block(const char *text) {
    const char *rest = NULL;
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks && !rest; i++)
        rest = skip(text, blocks[i]);
    return rest;
}

static ffk_status note_experts(const ffk_stored_tensor *entry, const char *rest, bool gguf,
                               ffk_layer_site *site) {
    const char *inside = gguf ? strstr(rest, "_exps.") : skip(rest, "experts.");
    if (!inside)
        return FFK_OK;
    int64_t count = 0;
    if (skip_number(inside, &count)) {
        count++;
    } else {
        site->stacked = true;
        count = entry->rank >= 3 ? entry->shape[0] : 1;
    }
    if (count > FFK_MAX_EXPERTS)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, entry, "passes the limit of %d experts",
                                 FFK_MAX_EXPERTS);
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

/* `block` and `rest` point into the name, to the start and the end of "mlp." or its like. */
static ffk_status note_tensor(ffk_checkpoint *checkpoint, const ffk_stored_tensor *entry,
                              int64_t layer, const char *block, const char *rest) {
    if (layer >= FFK_MAX_LAYERS)
        return FFK_REFUSE_TENSOR(FFK_ERROR_UNSUPPORTED, entry, "passes the limit of %d layers",
                                 FFK_MAX_LAYERS);
    FFK_PASS(grow(checkpoint, layer + 1));
    ffk_layer_site *site = &checkpoint->layers[layer];
    if (!site->sample)
        *site = (ffk_layer_site){.sample = entry,
                                 .layer_bytes = (int)(block - entry->name),
                                 .block_bytes = (int)(rest - entry->name)};
    else if (strncmp(site->sample->name, entry->name, (size_t)site->block_bytes) != 0)
        site->rival = entry;
    return note_experts(entry, rest, checkpoint->config.gguf, site);
}

static ffk_status scan(ffk_checkpoint *checkpoint, const struct stack *stack) {
    int64_t first = 0;
    if (stack->follows_encoder) {
        first = ffk_json_count(json_object_get(checkpoint->config.model, "num_layers"));
        if (first < checkpoint->layer_count)
            first = checkpoint->layer_count;
    }
    for (int64_t i = 0; i < checkpoint->tensor_count; i++) {
        const ffk_stored_tensor *entry = &checkpoint->tensors[i];
        int64_t layer = 0;
        const char *block =
            skip(skip_number(skip(entry->name, stack->before), &layer), stack->after);
        const char *rest = stack->gguf ? skip(block, "ffn_") : skip_block(block);
        if (rest)
            FFK_PASS(note_tensor(checkpoint, entry, first + layer, block, rest));
    }
    return FFK_OK;
}

/* The state_dict of one FFN, or of one layer, is layer 0. */
static ffk_status scan_unnumbered(ffk_checkpoint *checkpoint) {
    static const char *const starts[] = {"down_proj.", "w2.", "wo.", "experts."};
    for (int64_t i = 0; i < checkpoint->tensor_count; i++) {
        const ffk_stored_tensor *entry = &checkpoint->tensors[i];
        const char *rest = skip_block(entry->name);
        for (size_t j = 0; j < sizeof starts / sizeof *starts && !rest; j++)
            rest = skip(entry->name, starts[j]) ? entry->name : NULL;
        if (rest)
            FFK_PASS(note_tensor(checkpoint, entry, 0, entry->name, rest));
    }
    return FFK_OK;
}

ffk_status ffk_layer_table_build(ffk_checkpoint *checkpoint) {
    for (size_t i = 0; i < sizeof stacks / sizeof *stacks; i++)
        if (stacks[i].gguf == checkpoint->config.gguf)
            FFK_PASS(scan(checkpoint, &stacks[i]));
    return checkpoint->layer_count > 0 || checkpoint->config.gguf ? FFK_OK
                                                                  : scan_unnumbered(checkpoint);
}
