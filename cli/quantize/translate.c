#include "cli/quantize/translate.h"

#include "cli/quantize/ffn.h"
#include "cli/quantize/staging.h"
#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct cli_architecture {
    const char *model_type, *name;
    ffk_activation activation; /* GGUF has no key for it: the name implies it. */
    bool adjacent_rotation;    /* llama.cpp rotates neighbours where transformers rotates halves. */
    float norm_offset;
} cli_architecture;

static const cli_architecture architectures[] = {
    {"llama", "llama", FFK_ACTIVATION_SILU, true, 0},
    {"mistral", "llama", FFK_ACTIVATION_SILU, true, 0},
    {"mixtral", "llama", FFK_ACTIVATION_SILU, true, 0},
    {"qwen2", "qwen2", FFK_ACTIVATION_SILU, false, 0},
    {"qwen2_moe", "qwen2moe", FFK_ACTIVATION_SILU, false, 0},
    {"qwen3", "qwen3", FFK_ACTIVATION_SILU, false, 0},
    {"qwen3_moe", "qwen3moe", FFK_ACTIVATION_SILU, false, 0},
    {"phi3", "phi3", FFK_ACTIVATION_SILU, false, 0},
    {"gemma", "gemma", FFK_ACTIVATION_GELU_TANH, false, 1},
    {"gemma2", "gemma2", FFK_ACTIVATION_GELU_TANH, false, 1},
    {"gemma3", "gemma3", FFK_ACTIVATION_GELU_TANH, false, 1},
    {"gemma3_text", "gemma3", FFK_ACTIVATION_GELU_TANH, false, 1},
};

/* ---- Keys ------------------------------------------------------------------------------------ */

typedef enum key_kind {
    WHOLE,
    REAL,
    TEXT
} key_kind;

/* Of two settings for one key the later counts. transformers 5 moved the rotary ones. */
static const struct key {
    const char *setting, *name;
    key_kind kind;
} keys[] = {
    {"num_hidden_layers", "block_count", WHOLE},
    {"hidden_size", "embedding_length", WHOLE},
    {"intermediate_size", "feed_forward_length", WHOLE},
    {"max_position_embeddings", "context_length", WHOLE},
    {"vocab_size", "vocab_size", WHOLE},
    {"num_attention_heads", "attention.head_count", WHOLE},
    {"num_key_value_heads", "attention.head_count_kv", WHOLE},
    {"head_dim", "attention.key_length", WHOLE},
    {"head_dim", "attention.value_length", WHOLE},
    {"rope_theta", "rope.freq_base", REAL},
    {"rope_scaling.type", "rope.scaling.type", TEXT},
    {"rope_scaling.rope_type", "rope.scaling.type", TEXT},
    {"rope_scaling.factor", "rope.scaling.factor", REAL},
    {"rope_parameters.rope_theta", "rope.freq_base", REAL},
    {"rope_parameters.rope_type", "rope.scaling.type", TEXT},
    {"rope_parameters.factor", "rope.scaling.factor", REAL},
    {"num_local_experts", "expert_count", WHOLE},
    {"num_experts", "expert_count", WHOLE},
    {"num_experts_per_tok", "expert_used_count", WHOLE},
    {"moe_intermediate_size", "expert_feed_forward_length", WHOLE},
    {"shared_expert_intermediate_size", "expert_shared_feed_forward_length", WHOLE},
};

static cli_text key_name(const cli_translator *translator, const char *name) {
    cli_text key;
    snprintf(key.text, sizeof key.text, "%s.%s", translator->architecture->name, name);
    return key;
}

static ffk_status write_key(const cli_translator *translator, const struct key *key,
                            ffk_writer *writer) {
    const cli_text name = key_name(translator, key->name);
    const char *text = NULL;
    double number = 0;
    ffk_status status = key->kind == TEXT
                            ? ffk_checkpoint_get_text(translator->model, key->setting, &text)
                            : ffk_checkpoint_get_number(translator->model, key->setting, &number);
    if (status != FFK_OK)
        return status == FFK_ERROR_NOT_FOUND ? FFK_OK : status;
    if (text)
        return strcmp(text, "default") == 0 ? FFK_OK
                                            : ffk_writer_set_metadata(writer, name.text, text);
    if (!(number >= 0 && number <= (key->kind == WHOLE ? UINT32_MAX : 1e38)) ||
        (key->kind == WHOLE && number != floor(number)))
        return CLI_FAIL(FFK_ERROR_INVALID, "the config's %s is %g, which GGUF's %s cannot hold",
                        key->setting, number, name.text);
    return key->kind == WHOLE ? ffk_writer_set_uint32(writer, name.text, (uint32_t)number)
                              : ffk_writer_set_float(writer, name.text, (float)number);
}

/* Through the library, which knows each architecture's default. */
static ffk_status write_epsilon(const cli_translator *translator, int64_t layer,
                                ffk_writer *writer) {
    ffk_load_options load = cli_ffn_options(0, translator->architecture->activation);
    load.norm = true;
    const ffk_layer_desc *desc = NULL;
    CLI_TRY(ffk_checkpoint_get_layer_desc(translator->model, layer, &load, &desc));
    const float epsilon = desc->ffn->options->norm->epsilon;
    ffk_checkpoint_release_layer_desc(desc);
    return ffk_writer_set_float(
        writer, key_name(translator, "attention.layer_norm_rms_epsilon").text, epsilon);
}

/* A lone file with no config is taken for a Llama, as it is when it runs. */
static ffk_status find_architecture(const char *path, const char *model_type,
                                    ffk_activation activation, cli_translator *translator) {
    for (size_t i = 0; i < sizeof architectures / sizeof architectures[0]; i++)
        if (strcmp(architectures[i].model_type, model_type ? model_type : "llama") == 0)
            translator->architecture = &architectures[i];
    const cli_architecture *found = translator->architecture;
    if (!found)
        return CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                        "%s: ffk cannot write the architecture '%s' as GGUF; convert it with "
                        "llama.cpp, and quantise that file",
                        path, model_type);
    if (activation != found->activation)
        return CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                        "%s: the activation is %s, but in GGUF the architecture '%s' means %s",
                        path, activation ? ffk_activation_name(activation) : "unknown", found->name,
                        ffk_activation_name(found->activation));
    return FFK_OK;
}

/* GGUF has no key for Qwen's norm_topk_prob either: "qwen3moe" renormalises, and "qwen2moe" not. */
static ffk_status check_routing(const char *path, const cli_translator *translator) {
    const char *name = translator->architecture->name;
    const bool implied = strcmp(name, "qwen3moe") == 0;
    double stated = 0;
    ffk_checkpoint_get_number(translator->model, "norm_topk_prob", &stated);
    if (cli_ends_with(name, "moe") && (stated != 0) != implied)
        return CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                        "%s: norm_topk_prob is %s, but in GGUF the architecture '%s' means the "
                        "opposite",
                        path, implied ? "false" : "true", name);
    return FFK_OK;
}

ffk_status cli_translate_model(const ffk_checkpoint *model, const char *path, int64_t layer,
                               ffk_activation activation, ffk_writer *writer,
                               cli_translator *translator) {
    ffk_layer_info first = {FFK_SIZED(ffk_layer_info)};
    CLI_TRY(cli_describe_ffn(model, layer, 0, &first));
    const char *layers = strstr(first.up_name, "layers."), *model_type = NULL;
    *translator = (cli_translator){.model = model,
                                   .prefix = first.up_name,
                                   .prefix_bytes = layers ? (size_t)(layers - first.up_name) : 0};
    ffk_checkpoint_get_text(model, "model_type", &model_type);
    CLI_TRY(find_architecture(path, model_type, activation ? activation : first.activation,
                              translator));
    CLI_TRY(check_routing(path, translator));
    if (!first.gate_name)
        return CLI_FAIL(FFK_ERROR_UNSUPPORTED, "%s: the FFN has no gate, but GGUF's '%s' needs one",
                        path, translator->architecture->name);
    CLI_TRY(
        ffk_writer_set_metadata(writer, "general.architecture", translator->architecture->name));
    CLI_TRY(ffk_writer_set_metadata(writer, "tokenizer.ggml.model", "none"));
    for (size_t i = 0; i < sizeof keys / sizeof keys[0]; i++)
        CLI_TRY(write_key(translator, &keys[i], writer));
    return first.norm_name ? write_epsilon(translator, layer, writer) : FFK_OK;
}

/* ---- Tensors --------------------------------------------------------------------------------- */

typedef struct module {
    const char *source, *name;
    const char *heads; /* The setting that counts them, if its outputs are rotated. */
} module;

static const module model_modules[] = {
    {"embed_tokens", "token_embd", NULL}, {"norm", "output_norm", NULL}, {0}};

static const module layer_modules[] = {
    {"input_layernorm", "attn_norm", NULL},
    {"self_attn.q_proj", "attn_q", "num_attention_heads"},
    {"self_attn.k_proj", "attn_k", "num_key_value_heads"},
    {"self_attn.v_proj", "attn_v", NULL},
    {"self_attn.qkv_proj", "attn_qkv", NULL},
    {"self_attn.o_proj", "attn_output", NULL},
    {"self_attn.q_norm", "attn_q_norm", NULL},
    {"self_attn.k_norm", "attn_k_norm", NULL},
    {"post_attention_layernorm", "post_attention_norm", NULL},
    {"post_feedforward_layernorm", "post_ffw_norm", NULL},
    {"mlp.gate", "ffn_gate_inp", NULL},
    {"block_sparse_moe.gate", "ffn_gate_inp", NULL},
    {"mlp.shared_expert.gate_proj", "ffn_gate_shexp", NULL},
    {"mlp.shared_expert.up_proj", "ffn_up_shexp", NULL},
    {"mlp.shared_expert.down_proj", "ffn_down_shexp", NULL},
    {"mlp.shared_expert_gate", "ffn_gate_inp_shexp", NULL},
    {0},
};

bool cli_translator_fuses(const cli_translator *translator) {
    return strcmp(translator->architecture->name, "phi3") == 0;
}

cli_text cli_gguf_name(int64_t layer, const char *module_name, const char *suffix) {
    cli_text name;
    snprintf(name.text, sizeof name.text, "blk.%" PRId64 ".%s%s", layer, module_name, suffix);
    return name;
}

/* `name` is a module and `suffix`. */
static const module *find_module(const module *table, const char *name, const char *suffix) {
    const size_t length = strlen(name) - strlen(suffix);
    for (; table->source; table++)
        if (strlen(table->source) == length && strncmp(name, table->source, length) == 0)
            return table;
    return NULL;
}

/* 0 unless the config's count divides the rows into heads of two halves. */
static int64_t count_heads(const ffk_checkpoint *model, const char *setting, int64_t rows) {
    double heads = 0;
    if (ffk_checkpoint_get_number(model, setting, &heads) != FFK_OK)
        ffk_checkpoint_get_number(model, "num_attention_heads", &heads);
    return heads >= 1 && heads <= (double)rows && rows % (2 * (int64_t)heads) == 0 ? (int64_t)heads
                                                                                   : 0;
}

/* `rest` follows "layers." in the tensor's name. */
static void translate_in_layer(const cli_translator *translator, const ffk_tensor *tensor,
                               const char *rest, const char *suffix, cli_translation *result) {
    char *end = NULL;
    const int64_t layer = strtoll(rest, &end, 10);
    const module *found = *end == '.' && cli_ends_with(end + 1, suffix)
                              ? find_module(layer_modules, end + 1, suffix)
                              : NULL;
    if (!found)
        return;
    if (found->heads && translator->architecture->adjacent_rotation) {
        result->heads = count_heads(translator->model, found->heads, tensor->shape[0]);
        /* Under GGUF's name, rows in the old order would give wrong answers. */
        if (result->heads == 0)
            return;
    }
    result->name = cli_gguf_name(layer, found->name, suffix);
}

/* The norm and the biases of an FFN, wherever the library finds them. */
static cli_text name_in_ffn(const ffk_checkpoint *model, int64_t layer, const char *name) {
    ffk_layer_info info = {FFK_SIZED(ffk_layer_info)};
    if (cli_describe_ffn(model, layer, 0, &info) != FFK_OK)
        return (cli_text){""};
    if (info.norm_name && strcmp(name, info.norm_name) == 0)
        return cli_gguf_name(layer, "ffn_norm", ".weight");
    const char *const weights[] = {info.up_name, info.down_name, info.gate_name};
    static const char *const modules[] = {"ffn_up", "ffn_down", "ffn_gate"};
    for (int i = 0; i < 3 && cli_ends_with(name, ".bias"); i++) {
        const size_t length = strlen(name) - strlen("bias");
        if (weights[i] && strncmp(weights[i], name, length) == 0 &&
            strcmp(weights[i] + length, "weight") == 0)
            return cli_gguf_name(layer, modules[i], ".bias");
    }
    return (cli_text){""};
}

cli_translation cli_translate_tensor(const cli_translator *translator, const ffk_tensor *tensor) {
    cli_translation result = {0};
    const ffk_type_info *type = ffk_type_describe(tensor->type);
    const char *name = tensor->name, *suffix = cli_ends_with(name, ".bias") ? ".bias" : ".weight";
    if (!type || !type->is_float || tensor->rank == 0 || !cli_ends_with(name, suffix))
        return result;
    const bool inside = strncmp(name, translator->prefix, translator->prefix_bytes) == 0;
    const char *rest = inside ? name + translator->prefix_bytes : "";
    const char *number = strncmp(rest, "layers.", 7) == 0 ? rest + 7 : NULL;
    const module *found =
        cli_ends_with(rest, suffix) ? find_module(model_modules, rest, suffix) : NULL;
    if (found)
        snprintf(result.name.text, sizeof result.name.text, "%s%s", found->name, suffix);
    else if (cli_ends_with(name, "lm_head.weight"))
        result.name = (cli_text){"output.weight"};
    else
        result.name = name_in_ffn(translator->model, number ? strtoll(number, NULL, 10) : 0, name);
    if (number && !result.name.text[0])
        translate_in_layer(translator, tensor, number, suffix, &result);
    result.to_f32 = result.name.text[0] && tensor->rank == 1;
    if (result.to_f32 && cli_ends_with(result.name.text, "norm.weight"))
        result.offset = translator->architecture->norm_offset;
    return result;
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
