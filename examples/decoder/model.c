#include "model.h"

#include "../failure.h"

#include <math.h>
#include <string.h>

/* Keeps the size of the cache inside 64 bits, and the heads inside a CUDA grid. */
static const double largest_count = 65535;

/* What one kind of file calls things. */
typedef struct dialect {
    tensor_names tensors;
    const char *layers, *hidden, *heads, *kv_heads, *head_size, *epsilon, *theta, *window;
} dialect;

static const dialect hugging_face = {
    .tensors = {"model.embed_tokens",
                "model.norm",
                "lm_head",
                "model.layers",
                "input_layernorm",
                {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
                "self_attn.o_proj"},
    .layers = "num_hidden_layers",
    .hidden = "hidden_size",
    .heads = "num_attention_heads",
    .kv_heads = "num_key_value_heads",
    .head_size = "head_dim",
    .epsilon = "rms_norm_eps",
    .theta = "rope_theta",
    .window = "sliding_window",
};

static const dialect gguf = {
    .tensors = {"token_embd",
                "output_norm",
                "output",
                "blk",
                "attn_norm",
                {"attn_q", "attn_k", "attn_v"},
                "attn_output"},
    .layers = "block_count",
    .hidden = "embedding_length",
    .heads = "attention.head_count",
    .kv_heads = "attention.head_count_kv",
    .head_size = "attention.key_length",
    .epsilon = "attention.layer_norm_rms_epsilon",
    .theta = "rope.freq_base",
    .window = "attention.sliding_window",
};

bool model_has_tensor(const model *self, const char *name) {
    ffk_tensor tensor = {FFK_SIZED(ffk_tensor)};
    return ffk_checkpoint_find_tensor(self->checkpoint, name, &tensor) == FFK_OK;
}

/* An absent setting keeps the default that `value` holds. */
static ffk_status read_number(const model *self, const char *key, double *value) {
    const ffk_status status = ffk_checkpoint_get_number(self->checkpoint, key, value);
    return status == FFK_ERROR_NOT_FOUND ? FFK_OK : status;
}

static ffk_status read_positive(const model *self, const char *key, double *value) {
    TRY(read_number(self, key, value));
    REQUIRE(*value > 0 && isfinite(*value), FFK_ERROR_CORRUPT, "%s is %g; it must be positive", key,
            *value);
    return FFK_OK;
}

/* With a default of 0, the setting must be there. */
static ffk_status read_count(const model *self, const char *key, int by_default, int *count) {
    double value = by_default;
    TRY(by_default ? read_number(self, key, &value)
                   : ffk_checkpoint_get_number(self->checkpoint, key, &value));
    REQUIRE(value >= 1 && value <= largest_count && value == floor(value), FFK_ERROR_CORRUPT,
            "%s is %g; it must be a whole number from 1 to %g", key, value, largest_count);
    *count = (int)value;
    return FFK_OK;
}

static ffk_status read_sizes(model *self, const dialect *keys) {
    attention_shape *shape = &self->attention;
    TRY(read_count(self, keys->layers, 0, &self->layers));
    TRY(read_count(self, keys->hidden, 0, &self->hidden));
    TRY(read_count(self, keys->heads, 0, &shape->heads));
    TRY(read_count(self, keys->kv_heads, shape->heads, &shape->kv_heads));
    TRY(read_count(self, keys->head_size, self->hidden / shape->heads, &shape->head_size));
    REQUIRE(shape->heads % shape->kv_heads == 0, FFK_ERROR_CORRUPT,
            "%s is %d, which does not divide %s, %d", keys->kv_heads, shape->kv_heads, keys->heads,
            shape->heads);
    REQUIRE(shape->head_size % 2 == 0 && shape->head_size <= ATTENTION_MAX_HEAD_SIZE,
            FFK_ERROR_UNSUPPORTED, "%s is %d; the decoder needs an even number up to %d",
            keys->head_size, shape->head_size, ATTENTION_MAX_HEAD_SIZE);
    return FFK_OK;
}

static ffk_status refuse_rope_scaling(const model *self) {
    static const char *const keys[] = {"rope_parameters.rope_type", "rope_scaling.rope_type",
                                       "rope_scaling.type", "rope.scaling.type"};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        const char *kind = "none";
        const ffk_status status = ffk_checkpoint_get_text(self->checkpoint, keys[i], &kind);
        TRY(status == FFK_ERROR_NOT_FOUND ? FFK_OK : status);
        REQUIRE(!strcmp(kind, "none") || !strcmp(kind, "default"), FFK_ERROR_UNSUPPORTED,
                "%s is \"%.40s\"; the decoder has no RoPE scaling", keys[i], kind);
    }
    /* This is how a GGUF file carries Llama 3.1's. */
    REQUIRE(!model_has_tensor(self, "rope_freqs.weight"), FFK_ERROR_UNSUPPORTED,
            "the model has rope_freqs.weight; the decoder has no RoPE scaling");
    return FFK_OK;
}

static ffk_status refuse_other_variants(const model *self) {
    const struct {
        const char *key;
        double plain;
    } settings[] = {
        {"partial_rotary_factor", 1}, {"rope_parameters.partial_rotary_factor", 1},
        {"rope_interleaved", 0},      {"rope.dimension_count", self->attention.head_size},
        {"rope.scale_linear", 1},     {"rope.scaling.factor", 1},
    };
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        double value = settings[i].plain;
        TRY(read_number(self, settings[i].key, &value));
        REQUIRE(value == settings[i].plain, FFK_ERROR_UNSUPPORTED,
                "%s is %g; the decoder implements only %g", settings[i].key, value,
                settings[i].plain);
    }
    return FFK_OK;
}

/* A window that holds every position changes nothing. Qwen2 states one that it does not use. */
static ffk_status refuse_sliding_window(const model *self, const dialect *keys) {
    double window = 0, used = 1;
    TRY(read_number(self, keys->window, &window));
    TRY(read_number(self, "use_sliding_window", &used));
    REQUIRE(window == 0 || used == 0 || window >= self->attention.positions, FFK_ERROR_UNSUPPORTED,
            "%s is %g, and %d positions are needed; the decoder has no sliding window",
            keys->window, window, self->attention.positions);
    return FFK_OK;
}

ffk_status model_describe(const ffk_checkpoint *checkpoint, int positions, model *self) {
    ffk_checkpoint_info info = {FFK_SIZED(ffk_checkpoint_info)};
    TRY(ffk_checkpoint_get_info(checkpoint, &info));
    const char *family = info.architecture;
    REQUIRE(family, FFK_ERROR_UNSUPPORTED,
            "the model names no architecture; safetensors need their config.json beside them");
    const bool llama =
        !strcmp(family, "llama") || !strcmp(family, "mistral") || !strcmp(family, "mixtral");
    const bool qwen =
        !strcmp(family, "qwen2") || !strcmp(family, "qwen2_moe") || !strcmp(family, "qwen2moe");
    REQUIRE(llama || qwen, FFK_ERROR_UNSUPPORTED,
            "the architecture is \"%.40s\"; the decoder implements llama, mistral, mixtral, qwen2 "
            "and qwen2_moe",
            family);

    const bool is_gguf = !strcmp(info.format, "gguf");
    const dialect *keys = is_gguf ? &gguf : &hugging_face;
    *self = (model){
        .checkpoint = checkpoint,
        .names = &keys->tensors,
        /* llama.cpp's converter reorders Llama's q and k rows so that neighbours rotate together.
         */
        .attention = {.positions = positions, .adjacent_pairs = is_gguf && llama},
        .rope_theta = 10000,
        .norm_epsilon = 1e-6,
    };
    TRY(read_sizes(self, keys));
    TRY(read_positive(self, keys->epsilon, &self->norm_epsilon));
    TRY(read_positive(self, keys->theta, &self->rope_theta));
    TRY(read_positive(self, "rope_parameters.rope_theta", &self->rope_theta));

    double may_tie = 1;
    TRY(read_number(self, "tie_word_embeddings", &may_tie));
    self->tied =
        may_tie != 0 && !model_has_tensor(self, is_gguf ? "output.weight" : "lm_head.weight");

    TRY(refuse_rope_scaling(self));
    TRY(refuse_other_variants(self));
    return refuse_sliding_window(self, keys);
}
