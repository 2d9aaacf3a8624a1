#include "cli/quantize/gguf_keys.h"

#include "cli/quantize/gguf_rope.h"

#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

ffk_status cli_keys_open(const ffk_family_info *family, const char *path, const char *config,
                         ffk_writer *writer, cli_keys *keys) {
    *keys = (cli_keys){.family = *family,
                       .path = path,
                       .writer = writer,
                       .settings = json_loads(family->defaults, 0, NULL)};
    json_t *root = json_loads(config, JSON_ALLOW_NUL, NULL);
    json_t *text = json_object_get(root, "text_config");
    const bool merged = json_object_update(keys->settings, json_is_object(text) ? text : root) == 0;
    json_decref(root);
    return merged ? FFK_OK : CLI_OUT_OF_MEMORY();
}

void cli_keys_close(cli_keys *keys) {
    json_decref(keys->settings);
    free(keys->rope_factors[0]);
    free(keys->rope_factors[1]);
}

void cli_keys_assume(cli_keys *keys, const char *setting, int64_t value) {
    if (keys->status == FFK_OK && value > 0 && !json_object_get(keys->settings, setting) &&
        json_object_set_new(keys->settings, setting, json_integer(value)) != 0)
        keys->status = CLI_OUT_OF_MEMORY();
}

void cli_keys_refuse(cli_keys *keys, const char *setting, const char *format, ...) {
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    if (keys->status == FFK_OK)
        keys->status = CLI_FAIL(FFK_ERROR_UNSUPPORTED,
                                "%s cannot be written as GGUF's '%s': the config's %s %s",
                                keys->path, keys->family.gguf_architecture, setting, reason);
}

double cli_keys_number(cli_keys *keys, const json_t *object, const char *setting, double absent) {
    const json_t *stated = json_object_get(object, setting);
    if (!stated || json_is_null(stated))
        return absent;
    const double value = json_number_value(stated);
    if (value >= FLT_MIN && value <= FLT_MAX)
        return value;
    cli_keys_refuse(keys, setting, "is not a positive, finite number");
    return 1;
}

static cli_text full_name(const cli_keys *keys, const char *name) {
    cli_text key;
    snprintf(key.text, sizeof key.text, "%s.%s", keys->family.gguf_architecture, name);
    return key;
}

void cli_keys_set_count(cli_keys *keys, const char *name, double value) {
    if (value != floor(value) || value > INT32_MAX)
        cli_keys_refuse(keys, "value for", "%s is %g, which is no count", name, value);
    if (keys->status == FFK_OK && value != 0)
        keys->status =
            ffk_writer_set_uint32(keys->writer, full_name(keys, name).text, (uint32_t)value);
}

void cli_keys_set_real(cli_keys *keys, const char *name, double value) {
    if (keys->status == FFK_OK && value != 0)
        keys->status = ffk_writer_set_float(keys->writer, full_name(keys, name).text, (float)value);
}

void cli_keys_set_text(cli_keys *keys, const char *name, const char *value) {
    if (keys->status == FFK_OK)
        keys->status = ffk_writer_set_metadata(keys->writer, full_name(keys, name).text, value);
}

static double setting(cli_keys *keys, const char *name) {
    return cli_keys_number(keys, keys->settings, name, 0);
}

/* Gives the count that it wrote, or 0. */
static int64_t copy_count(cli_keys *keys, const char *from, const char *to, double absent) {
    const double count = cli_keys_number(keys, keys->settings, from, absent);
    cli_keys_set_count(keys, to, count);
    return keys->status == FFK_OK ? (int64_t)count : 0;
}

static void write_heads(cli_keys *keys) {
    keys->heads = copy_count(keys, "num_attention_heads", "attention.head_count", 0);
    keys->kv_heads =
        copy_count(keys, "num_key_value_heads", "attention.head_count_kv", (double)keys->heads);
    const double usual =
        keys->heads ? floor(setting(keys, "hidden_size") / (double)keys->heads) : 0;
    keys->head_size = copy_count(keys, "head_dim", "attention.key_length", usual);
    copy_count(keys, "head_dim", "attention.value_length", usual);
}

static void write_experts(cli_keys *keys) {
    const unsigned traits = keys->family.traits;
    copy_count(keys, "num_local_experts", "expert_count", setting(keys, "num_experts"));
    copy_count(keys, "num_experts_per_tok", "expert_used_count", 0);
    copy_count(keys, "moe_intermediate_size", "expert_feed_forward_length", 0);
    if (traits & FFK_TRAIT_SHARED_EXPERT)
        copy_count(keys, "shared_expert_intermediate_size", "expert_shared_feed_forward_length", 0);
    const bool stated = json_is_true(json_object_get(keys->settings, "norm_topk_prob"));
    if (traits & FFK_TRAIT_READS_NORM_TOPK && stated != ((traits & FFK_TRAIT_RENORMALIZES) != 0))
        cli_keys_refuse(keys, "norm_topk_prob", "is %s, and that architecture means the opposite",
                        stated ? "true" : "false");
}

/* llama.cpp knows only a period: the last layer of each attends to everything. */
static double window_period(cli_keys *keys) {
    const json_t *types = json_object_get(keys->settings, "layer_types");
    if (!json_is_array(types))
        return setting(keys, "sliding_window_pattern");
    size_t period = 0;
    for (size_t i = 0; i < json_array_size(types); i++) {
        const char *type = json_string_value(json_array_get(types, i));
        const bool full = type && strcmp(type, "full_attention") == 0;
        if (full && period == 0)
            period = i + 1;
        if (period && full != ((i + 1) % period == 0))
            cli_keys_refuse(keys, "layer_types", "has no fixed period of full attention");
    }
    return (double)(period ? period : json_array_size(types) + 1);
}

/* llama.cpp aborts unless some layers have a window and some have none. Gemma 3 can do without the
 * window, but Gemma 2 always gets one. False if a window in use is left out. */
static bool write_window(cli_keys *keys) {
    const double period = window_period(keys);
    keys->only_windows = period > setting(keys, "num_hidden_layers");
    if (keys->family.traits & FFK_TRAIT_LOCAL_ROPE && (period == 1 || keys->only_windows))
        return period == 1;
    if (period == 1)
        cli_keys_refuse(keys, "layer_types", "has no sliding_attention");
    copy_count(keys, "sliding_window", "attention.sliding_window", 0);
    cli_keys_set_count(keys, "attention.sliding_window_pattern", period);
    return true;
}

static void note_ignored_window(cli_keys *keys) {
    const double window = json_number_value(json_object_get(keys->settings, "sliding_window"));
    if (!json_is_false(json_object_get(keys->settings, "use_sliding_window")) && window >= 1 &&
        window < setting(keys, "max_position_embeddings") && keys->status == FFK_OK)
        keys->ignored_window = (int64_t)window;
}

/* The factor by which attention scores differ from those that llama.cpp would compute. It has no
 * key for Gemma's scalar: it takes the head's size, or for the 27B models, which it tells by their
 * layers, the hidden size over the heads. */
static double score_factor(cli_keys *keys) {
    if (!(keys->family.traits & FFK_TRAIT_POST_NORMS) || keys->heads == 0)
        return 1;
    const double layers_of_27b = keys->family.traits & FFK_TRAIT_LOCAL_ROPE ? 62 : 46;
    const double implied = setting(keys, "num_hidden_layers") == layers_of_27b
                               ? floor(setting(keys, "hidden_size") / (double)keys->heads)
                               : (double)keys->head_size;
    return sqrt(implied / cli_keys_number(keys, keys->settings, "query_pre_attn_scalar", implied));
}

static void write_soft_caps(cli_keys *keys) {
    static const char *const names[] = {"attn_logit_softcapping", "final_logit_softcapping"};
    if (!(keys->family.traits & FFK_TRAIT_POST_NORMS))
        return;
    /* Gemma 3 caps only its logits, if anything. Without a key, Gemma 2 gets its usual caps. */
    const bool optional = keys->family.traits & FFK_TRAIT_LOCAL_ROPE;
    for (int i = optional ? 1 : 0; i < 2; i++) {
        const double cap = setting(keys, names[i]);
        if (cap == 0 && !optional)
            cli_keys_refuse(keys, names[i], "is null, and that architecture always has a cap");
        cli_keys_set_real(keys, names[i], cap);
    }
}

ffk_status cli_keys_write(cli_keys *keys) {
    copy_count(keys, "num_hidden_layers", "block_count", 0);
    copy_count(keys, "hidden_size", "embedding_length", 0);
    copy_count(keys, "intermediate_size", "feed_forward_length", 0);
    copy_count(keys, "max_position_embeddings", "context_length", 0);
    copy_count(keys, "vocab_size", "vocab_size", 0);
    write_heads(keys);
    if (keys->family.traits & FFK_TRAIT_ROUTED)
        write_experts(keys);
    if (!(keys->family.traits & FFK_TRAIT_WINDOW) || !write_window(keys))
        note_ignored_window(keys);
    write_soft_caps(keys);
    if (json_is_true(json_object_get(keys->settings, "use_bidirectional_attention")))
        cli_keys_refuse(keys, "use_bidirectional_attention",
                        "is true, and that architecture is causal");
    cli_write_rope(keys, score_factor(keys));
    return keys->status;
}
