/* What ffk knows of a family of models. families.c has one row for each, which serves safetensors,
 * GGUF and `ffk quantize`. A field that is zero or NULL means what Llama or Mixtral does. */
#ifndef FFK_CHECKPOINT_MODEL_FAMILY_H
#define FFK_CHECKPOINT_MODEL_FAMILY_H

#include <ffk/checkpoint.h>

/* The modules of an FFN. If gate and up are the same, one tensor holds both, gate first. */
typedef struct ffk_modules {
    const char *gate, *up, *down;
} ffk_modules;

#define FFK_USUAL_MODULES {"gate_proj", "up_proj", "down_proj"}

/* The routing settings that a family's own code reads. If a config states another, it must agree
 * with what that code does. */
typedef enum ffk_heeded {
    FFK_HEEDS_RENORMALIZE = 1 << 0,
    FFK_HEEDS_SCALE = 1 << 1,
    FFK_HEEDS_GROUPS = 1 << 2,
    FFK_HEEDS_SHARED_COUNT = 1 << 3,
    FFK_HEEDS_BIAS_SWITCH = 1 << 4,
    FFK_HEEDS_SCORING = 1 << 5,  /* Any but a softmax then implies the choice bias. */
    FFK_IGNORES_GROUPS = 1 << 6, /* They count only under a topk_method that is refused. */
    /* With a softmax, a group ranks by its best expert alone, which ffk_routing cannot say. */
    FFK_RANKS_AS_DEEPSEEK_V2 = 1 << 7
} ffk_heeded;

/* How a family chooses experts, and what it adds to their sum. */
typedef struct ffk_moe_style {
    /* The rule where the config is silent. A scale of 0 is 1. */
    ffk_scoring scoring;
    bool renormalize;
    float scale;
    int32_t groups, top_groups;
    bool has_shared, has_shared_gate;
    unsigned heeds;
    const char
        *obstacle; /* Why ffk cannot run the block as a whole; it follows the family's name. */

    /* Names in published safetensors, inside the block. transformers 5 renames some in memory, and
     * those are found too. */
    const char *block; /* Inside the layer; "mlp." by default. */
    const ffk_modules *modules;
    bool only_stacked; /* transformers does not read its experts one by one. */
    const char *router, *shared;
    const char *choice_bias; /* NULL if there is none. */
    const char *width_key;   /* "moe_intermediate_size" by default. */

    /* For a dense FFN beside the block, which counts as the shared expert. */
    const char *dense_beside;
    const char *switch_key; /* If this setting is on, that FFN is never the whole layer. */
    const char *norm;       /* Before the experts, if they have their own. */
} ffk_moe_style;

/* A family as llama.cpp has it. Where rows share an architecture, the first serves reading. */
typedef struct ffk_gguf_style {
    const char *architecture;        /* NULL if ffk does not know one. */
    const char *routed_architecture; /* If its models with experts have another. */
    const char *must_state;          /* As in ffk_family. */
    const char *norm;          /* "ffn_norm" by default. It holds 1 + weight where that applies. */
    const char *other_norm;    /* A tensor that takes its place in the layers that have it. */
    const char *epsilon_key;   /* For files that lack the usual key. */
    ffk_activation activation; /* If llama.cpp's is not the family's. */
    const ffk_moe_style *moe;
    bool fused_up; /* ffn_up holds the gate too. */
} ffk_gguf_style;

typedef enum ffk_norm_kind {
    FFK_NORM_RMS,
    FFK_NORM_RMS_PLUS_ONE,
    FFK_NORM_OTHER /* What comes before the block is no RMSNorm, or the norm comes after it. */
} ffk_norm_kind;

typedef enum ffk_storage_style {
    FFK_STORED_PLAIN,
    FFK_STORED_TRANSPOSED,    /* Every matrix is [inputs, outputs]. */
    FFK_STORED_STACKS_EITHER, /* Stacks of experts may be so, which their shapes show. */
    FFK_STORED_INTERLEAVED    /* gpt-oss's: stacks are transposed, and gate and up alternate. */
} ffk_storage_style;

/* In place of a key: the family has no such setting. */
#define FFK_NO_KEY ""

typedef struct ffk_family {
    const char *model_type; /* It also stands for the same with "_text" after it. */
    ffk_gguf_style gguf;
    const ffk_moe_style *moe; /* NULL if it has no experts. */

    const ffk_modules *modules; /* If they are none of the usual ones. */
    ffk_storage_style stored;
    bool biased;          /* Its matrices have biases where the config is silent. */
    const char *bias_key; /* "mlp_bias" by default. */

    ffk_activation activation; /* Where the config is silent. SiLU by default. */
    /* The first that is stated counts; "hidden_act" by default. */
    const char *activation_keys[2];

    ffk_norm_kind norm_kind;
    const char *norm;           /* "post_attention_layernorm" by default. */
    const char *published_norm; /* If its makers' files have another name for it. */
    const char *epsilon_key;    /* "rms_norm_eps" by default. */
    double epsilon;             /* 1e-6 by default. */

    const char *hidden_key, *width_key; /* "hidden_size" and "intermediate_size" by default. */
    const char *obstacle;   /* Why ffk can run none of its FFNs; it follows the family's name. */
    const char *must_state; /* A setting that ffk lacks, and that is on by default. */

    /* For `ffk quantize`, as in ffk_family_info. Traits that follow from the above are left out. */
    uint32_t traits;
    const char *defaults;
} ffk_family;

/* NULL past the last. */
const ffk_family *ffk_family_at(size_t index);

/* By model_type or by general.architecture; NULL if the name is NULL or unknown. */
const ffk_family *ffk_family_named(const char *name, bool gguf);

static inline const char *ffk_or(const char *given, const char *usual) {
    return given ? given : usual;
}

ffk_activation ffk_family_activation(const ffk_family *family);

/* Whether it clamps gate and up around a SiLU, whatever its config says or omits. */
static inline bool ffk_family_clamps(const ffk_family *family) {
    return family && family->activation == FFK_ACTIVATION_SILU_CLAMPED;
}

/* The module of the RMSNorm before the block, or NULL if there is none. */
const char *ffk_family_norm(const ffk_family *family, bool gguf);

#endif
