#include "cli/quantize/translate.h"

#include "cli/paths.h"
#include "cli/quantize/ffn.h"
#include "reference/reference.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A module of a layer, other than the FFN's matrices and its norm. */
typedef struct module {
    const char *source, *name;
    unsigned with, without; /* The traits of the families that have it. */
    unsigned biased;        /* The trait that allows it a bias. */
    enum {
        NOT_ROTATED,
        QUERIES,
        KEYS
    } rotated;
} module;

static const module modules[] = {
    {"input_layernorm", "attn_norm", .with = 0},
    {"self_attn.q_proj", "attn_q", .without = FFK_TRAIT_FUSED, .biased = FFK_TRAIT_QKV_BIAS,
     QUERIES},
    {"self_attn.k_proj", "attn_k", .without = FFK_TRAIT_FUSED, .biased = FFK_TRAIT_QKV_BIAS, KEYS},
    {"self_attn.v_proj", "attn_v", .without = FFK_TRAIT_FUSED, .biased = FFK_TRAIT_QKV_BIAS},
    {"self_attn.qkv_proj", "attn_qkv", .with = FFK_TRAIT_FUSED},
    {"self_attn.o_proj", "attn_output", .biased = FFK_TRAIT_OTHER_BIAS},
    {"self_attn.q_norm", "attn_q_norm", .with = FFK_TRAIT_QK_NORM},
    {"self_attn.k_norm", "attn_k_norm", .with = FFK_TRAIT_QK_NORM},
    {"post_attention_layernorm", "post_attention_norm", .with = FFK_TRAIT_POST_NORMS},
    {"post_feedforward_layernorm", "post_ffw_norm", .with = FFK_TRAIT_POST_NORMS},
    /* The library has made sure of those from here on. */
    {"mlp.gate", "ffn_gate_inp", .with = 0},
    {"block_sparse_moe.gate", "ffn_gate_inp", .with = 0},
    {"mlp.shared_expert.gate_proj", "ffn_gate_shexp", .with = FFK_TRAIT_SHARED_EXPERT},
    {"mlp.shared_expert.up_proj", "ffn_up_shexp", .with = FFK_TRAIT_SHARED_EXPERT},
    {"mlp.shared_expert.down_proj", "ffn_down_shexp", .with = FFK_TRAIT_SHARED_EXPERT},
    {"mlp.shared_expert_gate", "ffn_gate_inp_shexp", .with = FFK_TRAIT_SHARED_EXPERT},
    {0},
};

static bool family_has(const ffk_family_info *family, const module *part) {
    return (family->traits & part->with) == part->with && !(family->traits & part->without);
}

/* ---- The model ------------------------------------------------------------------------------- */

/* Finds the weight of a module of the language model, or with a `layer` of 0 or more, of that
 * layer. If it is the first that is absent, it becomes the translator's `missing`. */
static ffk_tensor look_for(cli_translator *translator, int64_t layer, const char *source) {
    char name[sizeof translator->missing], number[32] = "";
    if (layer >= 0)
        snprintf(number, sizeof number, "layers.%" PRId64 ".", layer);
    snprintf(name, sizeof name, "%.*s%s%s.weight", translator->prefix_bytes, translator->prefix,
             number, source);
    ffk_tensor tensor = {FFK_SIZED(ffk_tensor)};
    if (ffk_checkpoint_find_tensor(translator->model, name, &tensor) != FFK_OK &&
        !translator->missing[0])
        memcpy(translator->missing, name, sizeof name);
    return tensor;
}

static void look_for_layer(cli_translator *translator, int64_t layer) {
    for (const module *part = modules; !cli_starts_with(part->name, "ffn_"); part++)
        if (family_has(&translator->family, part))
            look_for(translator, layer, part->source);
    const ffk_load_options load = {FFK_SIZED(ffk_load_options), .norm = true,
                                   .activation = translator->family.activation};
    ffk_layer_info info = {FFK_SIZED(ffk_layer_info)};
    if (!translator->missing[0] &&
        (ffk_checkpoint_get_layer_info(translator->model, layer, &load, &info) != FFK_OK ||
         !info.norm_name || (info.experts > 0 && !info.router_name)))
        snprintf(translator->missing, sizeof translator->missing,
                 "a part of the feed-forward block of layer %" PRId64, layer);
}

static ffk_status check_whole_model(const cli_translator *translator, int64_t hidden) {
    const ffk_family_info *family = &translator->family;
    char adapter[PATH_MAX];
    CLI_TRY(cli_join_path(adapter, translator->path, "adapter_config.json"));
    if (access(adapter, F_OK) == 0)
        return CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                        "%s: a GGUF file would lose this adapter; merge it into the model first",
                        adapter);
    if (family->traits & FFK_TRAIT_SQUARE_OUTPUT &&
        translator->keys.heads * translator->keys.head_size != hidden)
        return CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                        "%s: in GGUF's '%s', head_dim must be hidden_size over num_attention_heads",
                        translator->path, family->gguf_architecture);
    if (translator->keys.only_windows && !(family->traits & FFK_TRAIT_LOCAL_ROPE))
        return CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                        "%s: every layer has a sliding window, and llama.cpp needs one without",
                        translator->path);
    for (int64_t layer = 0; layer < translator->layers; layer++) {
        ffk_layer_info info = {FFK_SIZED(ffk_layer_info)};
        CLI_TRY(ffk_checkpoint_get_layer_info(translator->model, layer, NULL, &info));
        if ((info.experts > 0) != ((family->traits & FFK_TRAIT_ROUTED) != 0))
            return CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                            "%s: layer %" PRId64 " is %s, which llama.cpp does not allow in a %s",
                            translator->path, layer, info.experts ? "routed" : "dense",
                            family->model_type);
        if (info.experts > 0 && !info.router_name)
            return CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                            "%s: layer %" PRId64 " routes in a way that GGUF would lose; "
                            "'ffk inspect' says why",
                            translator->path, layer);
    }
    return FFK_OK;
}

/* Some architectures need a tied head spelled out. */
static ffk_status add_tied_head(const cli_translator *translator, ffk_tensor embeddings) {
    ffk_tensor head = {FFK_SIZED(ffk_tensor)};
    if (!(translator->family.traits & FFK_TRAIT_NEVER_TIED) ||
        ffk_checkpoint_find_tensor(translator->model, "lm_head.weight", &head) == FFK_OK)
        return FFK_OK;
    embeddings.name = "output.weight";
    return ffk_writer_add_tensor(translator->keys.writer, &embeddings);
}

/* Through the library, which knows each architecture's default. */
static ffk_status write_epsilon(cli_translator *translator, int64_t layer) {
    ffk_load_options load = cli_ffn_options(0, translator->family.activation);
    load.norm = true;
    const ffk_layer_desc *desc = NULL;
    CLI_TRY(ffk_checkpoint_get_layer_desc(translator->model, layer, &load, &desc));
    cli_keys_set_real(&translator->keys, "attention.layer_norm_rms_epsilon",
                      desc->ffn->options->norm->epsilon);
    ffk_checkpoint_release_layer_desc(desc);
    return translator->keys.status;
}

/* `first` describes `layer`. Sizes that the config leaves out are read off the tensors. */
static ffk_status write_keys(cli_translator *translator, int64_t layer,
                             const ffk_layer_info *first) {
    cli_keys *keys = &translator->keys;
    const ffk_tensor embeddings = look_for(translator, -1, "embed_tokens");
    cli_keys_assume(keys, "vocab_size", embeddings.rank == 2 ? embeddings.shape[0] : 0);
    cli_keys_assume(keys, "hidden_size", first->inputs);
    cli_keys_assume(keys, "num_hidden_layers", translator->layers);
    cli_keys_assume(keys, "num_experts", first->experts);
    cli_keys_assume(keys, "num_experts_per_tok", first->top_k);
    cli_keys_assume(keys, "moe_intermediate_size", first->experts ? first->intermediate : 0);
    translator->layers = json_integer_value(json_object_get(keys->settings, "num_hidden_layers"));

    look_for(translator, -1, "norm");
    for (int64_t i = 0; i < translator->layers && !translator->missing[0]; i++)
        look_for_layer(translator, i);
    /* The layers of a part of a model may differ. */
    cli_keys_assume(keys, "intermediate_size", translator->missing[0] ? 0 : first->intermediate);
    CLI_TRY(cli_keys_write(keys));
    if (first->norm_name)
        CLI_TRY(write_epsilon(translator, layer));
    if (translator->missing[0])
        return FFK_OK;
    CLI_TRY(check_whole_model(translator, first->inputs));
    return add_tied_head(translator, embeddings);
}

static ffk_status check_family(const cli_translator *translator, const ffk_layer_info *first,
                               ffk_activation activation) {
    const ffk_family_info *family = &translator->family;
    const char *path = translator->path, *model_type = "";
    ffk_checkpoint_get_text(translator->model, "model_type", &model_type);
    if (!family->defaults)
        return CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                        "%s: ffk cannot write the architecture '%s' as GGUF; convert it with "
                        "llama.cpp, and quantise that file",
                        path, model_type);
    if (activation != family->activation)
        return CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                        "%s: the activation is %s, but in GGUF the architecture '%s' means %s",
                        path, activation ? ffk_activation_name(activation) : "unknown",
                        family->gguf_architecture, ffk_activation_name(family->activation));
    if (!first->gate_name)
        return CLI_FAIL(FFK_ERROR_UNSUPPORTED, "%s: the FFN has no gate, but GGUF's '%s' needs one",
                        path, family->gguf_architecture);
    return FFK_OK;
}

ffk_status cli_translate_model(const ffk_checkpoint *model, const char *path, int64_t layer,
                               ffk_activation activation, ffk_writer *writer,
                               cli_translator *translator) {
    ffk_checkpoint_info info = {FFK_SIZED(ffk_checkpoint_info)};
    ffk_layer_info first = {FFK_SIZED(ffk_layer_info)};
    CLI_TRY(ffk_checkpoint_get_info(model, &info));
    CLI_TRY(cli_describe_ffn(model, layer, 0, &first));
    const char *layers = strstr(first.up_name, "layers."), *unused = NULL;
    *translator =
        (cli_translator){.model = model,
                         .path = path,
                         .family = cli_family_find(model),
                         .prefix = first.up_name,
                         .prefix_bytes = layers ? (int)(layers - first.up_name) : 0,
                         .layers = info.layers,
                         .multimodal = ffk_checkpoint_get_text(model, "text_config", &unused) !=
                                       FFK_ERROR_NOT_FOUND};
    CLI_TRY(check_family(translator, &first, activation ? activation : first.activation));
    CLI_TRY(ffk_writer_set_metadata(writer, "general.architecture",
                                    translator->family.gguf_architecture));
    CLI_TRY(ffk_writer_set_metadata(writer, "tokenizer.ggml.model", "none"));
    if (!info.config) {
        snprintf(translator->missing, sizeof translator->missing, "a config.json");
        return FFK_OK;
    }
    CLI_TRY(cli_keys_open(&translator->family, path, info.config, writer, &translator->keys));
    return write_keys(translator, layer, &first);
}

void cli_translator_close(cli_translator *translator) {
    cli_keys_close(&translator->keys);
}

/* ---- Tensors --------------------------------------------------------------------------------- */

cli_text cli_gguf_name(int64_t layer, const char *module_name, const char *suffix) {
    cli_text name;
    snprintf(name.text, sizeof name.text, "blk.%" PRId64 ".%s%s", layer, module_name, suffix);
    return name;
}

/* `name` is what follows the layer's number and its dot. */
static void translate_in_layer(const cli_translator *translator, const ffk_tensor *tensor,
                               int64_t layer, const char *name, cli_translation *result) {
    const ffk_family_info *family = &translator->family;
    for (const module *part = modules; part->source; part++) {
        const char *suffix = cli_starts_with(name, part->source) ? name + strlen(part->source) : "";
        if (!family_has(family, part) ||
            (strcmp(suffix, ".weight") != 0 &&
             (strcmp(suffix, ".bias") != 0 || !(family->traits & part->biased))))
            continue;
        if (part->rotated != NOT_ROTATED && family->traits & FFK_TRAIT_ADJACENT_ROPE) {
            const int64_t heads =
                part->rotated == KEYS ? translator->keys.kv_heads : translator->keys.heads;
            /* Under GGUF's name, rows in the old order would give wrong answers. */
            if (heads == 0 || tensor->shape[0] == 0 || tensor->shape[0] % (2 * heads) != 0)
                return;
            result->heads = heads;
        }
        result->name = cli_gguf_name(layer, part->name, suffix);
    }
}

/* The norm and the biases of an FFN, wherever the library finds them. */
static cli_text name_in_ffn(const cli_translator *translator, int64_t layer, const char *name) {
    ffk_layer_info info = {FFK_SIZED(ffk_layer_info)};
    if (cli_describe_ffn(translator->model, layer, 0, &info) != FFK_OK)
        return (cli_text){""};
    if (info.norm_name && strcmp(name, info.norm_name) == 0)
        return cli_gguf_name(layer, "ffn_norm", ".weight");
    /* ffk reads these biases in every family, and llama.cpp in few. */
    const bool biased = translator->family.traits & FFK_TRAIT_OTHER_BIAS || translator->missing[0];
    const char *const weights[] = {info.up_name, info.down_name, info.gate_name};
    static const char *const names[] = {"ffn_up", "ffn_down", "ffn_gate"};
    for (int i = 0; i < 3 && biased && cli_ends_with(name, ".bias"); i++) {
        const size_t length = strlen(name) - strlen("bias");
        if (weights[i] && strncmp(weights[i], name, length) == 0 &&
            strcmp(weights[i] + length, "weight") == 0)
            return cli_gguf_name(layer, names[i], ".bias");
    }
    return (cli_text){""};
}

static void translate_head(const cli_translator *translator, const ffk_tensor *head,
                           cli_translation *result) {
    cli_translator scratch = *translator;
    const ffk_tensor embeddings = look_for(&scratch, -1, "embed_tokens");
    if (!(translator->family.traits & FFK_TRAIT_ALWAYS_TIED) || translator->missing[0])
        result->name = (cli_text){"output.weight"};
    else if (head->bytes == embeddings.bytes &&
             memcmp(head->data, embeddings.data, (size_t)head->bytes) == 0)
        result->fate = CLI_REDUNDANT;
}

/* `rest` follows the language model's prefix. */
static void translate_inside(const cli_translator *translator, const ffk_tensor *tensor,
                             const char *rest, cli_translation *result) {
    char *end = NULL;
    const int64_t layer =
        cli_starts_with(rest, "layers.") ? strtoll(rest + strlen("layers."), &end, 10) : 0;
    if (strcmp(rest, "embed_tokens.weight") == 0)
        result->name = (cli_text){"token_embd.weight"};
    else if (strcmp(rest, "norm.weight") == 0)
        result->name = (cli_text){"output_norm.weight"};
    else if (cli_ends_with(rest, "rotary_emb.inv_freq"))
        result->fate = CLI_REDUNDANT;
    else if (layer >= translator->layers && !translator->missing[0])
        return;
    else
        result->name = name_in_ffn(translator, layer, tensor->name);
    if (end && *end == '.' && !result->name.text[0])
        translate_in_layer(translator, tensor, layer, end + 1, result);
}

ffk_status cli_translate_tensor(const cli_translator *translator, const ffk_tensor *tensor,
                                cli_translation *translation) {
    *translation = (cli_translation){0};
    const ffk_type_info *type = ffk_type_describe(tensor->type);
    const bool is_float = type && type->is_float && tensor->rank > 0;
    const bool inside =
        strncmp(tensor->name, translator->prefix, (size_t)translator->prefix_bytes) == 0;
    if (is_float && cli_ends_with(tensor->name, "lm_head.weight"))
        translate_head(translator, tensor, translation);
    else if (is_float && inside)
        translate_inside(translator, tensor, tensor->name + translator->prefix_bytes, translation);
    else if (!inside && translator->multimodal && !strstr(tensor->name, "lm_head."))
        translation->fate = CLI_FOREIGN;

    const char *name = translation->name.text;
    if (!*name && translation->fate == CLI_WRITTEN && !translator->missing[0])
        return CLI_FAIL(
            FFK_ERROR_UNSUPPORTED,
            "%s: tensor '%s' has no place in GGUF's '%s', so llama.cpp could not load the output",
            tensor->file, tensor->name, translator->family.gguf_architecture);
    translation->to_f32 = *name && tensor->rank == 1;
    if (translation->to_f32 && cli_ends_with(name, "norm.weight") &&
        translator->family.traits & FFK_TRAIT_NORM_PLUS_ONE)
        translation->offset = 1;
    return FFK_OK;
}

static ffk_status write_rows(const cli_translation *translation, const char *data, int64_t rows,
                             size_t bytes, ffk_writer *writer) {
    if (translation->heads == 0)
        return ffk_writer_write(writer, translation->name.text, data, bytes);
    const int64_t head = rows / translation->heads;
    const size_t row_bytes = bytes / (size_t)rows;
    for (int64_t row = 0; row < rows; row++) {
        const int64_t at = row % head, source = row - at + at % 2 * (head / 2) + at / 2;
        CLI_TRY(ffk_writer_write(writer, translation->name.text, data + (size_t)source * row_bytes,
                                 row_bytes));
    }
    return FFK_OK;
}

ffk_status cli_write_translated(const cli_translator *translator, const ffk_tensor *tensor,
                                const cli_translation *translation, ffk_writer *writer) {
    const int64_t rows = tensor->shape[0];
    if (!translation->to_f32)
        return write_rows(translation, tensor->data, rows, (size_t)tensor->bytes, writer);
    ffk_view view = {FFK_SIZED(ffk_view)};
    CLI_TRY(ffk_checkpoint_get_view(translator->model, tensor->name, &view));
    float *values = calloc((size_t)rows + 1, sizeof *values);
    if (!values)
        return CLI_OUT_OF_MEMORY();
    for (int64_t i = 0; i < rows; i++)
        values[i] = (float)reference_value(view.data, view.type, i) + translation->offset;
    ffk_status status =
        write_rows(translation, (const char *)values, rows, (size_t)rows * sizeof *values, writer);
    free(values);
    return status;
}
