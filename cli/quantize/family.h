/* What the readers of `ffk quantize`'s output expect of each family of models. */
#ifndef FFK_CLI_QUANTIZE_FAMILY_H
#define FFK_CLI_QUANTIZE_FAMILY_H

#include <ffk/checkpoint.h>

/* What a reader takes from the name of an architecture, with no setting to say otherwise. The
 * reader is llama.cpp unless another is named. */
typedef enum cli_trait {
    CLI_ADJACENT_ROPE = 1 << 0,  /* It rotates neighbours where transformers rotates halves. */
    CLI_ROPE_FACTORS = 1 << 1,   /* It reads a factor for each rotary frequency. */
    CLI_PARTIAL_ROPE = 1 << 2,   /* A head may be rotated in part. */
    CLI_LOCAL_ROPE = 1 << 3,     /* Layers with a window have a rotary base of their own. */
    CLI_WINDOW = 1 << 4,         /* It attends through a sliding window where the model does. */
    CLI_SQUARE_OUTPUT = 1 << 5,  /* The heads together are as wide as the hidden state. */
    CLI_FUSED = 1 << 6,          /* One tensor holds q, k and v, and one holds gate and up. */
    CLI_QKV_BIAS = 1 << 7,       /* q, k and v may have biases. */
    CLI_OTHER_BIAS = 1 << 8,     /* So may the attention's output and the FFN. */
    CLI_QK_NORM = 1 << 9,        /* q and k have norms. */
    CLI_POST_NORMS = 1 << 10,    /* A norm follows the attention, and one follows the FFN. */
    CLI_NORM_PLUS_ONE = 1 << 11, /* Norms hold 1 + weight. */
    CLI_ALWAYS_TIED = 1 << 12,   /* The embeddings are also the head. */
    CLI_ROUTED = 1 << 13,        /* Every layer has experts. */
    CLI_SHARED_EXPERT = 1 << 14,
    CLI_READS_NORM_TOPK = 1 << 15, /* transformers heeds norm_topk_prob, which llama.cpp takes... */
    CLI_RENORMALIZES = 1 << 16,    /* ...as true with this, and otherwise as false. */
    CLI_NEVER_TIED = 1 << 17,      /* The head needs a tensor of its own. */
    CLI_NO_FP8_DOWN = 1 << 18 /* transformers keeps down in f32, and would drop its FP8 scales. */
} cli_trait;

/* The modules of an expert in a published checkpoint. */
typedef struct cli_expert_names {
    const char *block;          /* Holds the router and the experts. In memory it is "mlp". */
    const char *projections[3]; /* Gate, up and down. */
} cli_expert_names;

typedef struct cli_family {
    const char *model_type;
    const cli_expert_names *experts; /* NULL if it has none. */
    const char *gguf;                /* Its architecture there, or NULL if ffk cannot write it. */
    ffk_activation activation;       /* That this architecture implies. */
    unsigned traits;
    /* A JSON object of what transformers takes where a config is silent, as the text_config of a
     * multimodal model often is. */
    const char *defaults;
} cli_family;

/* NULL if the model_type is unknown. A model that states none is taken for a Llama. */
const cli_family *cli_family_find(const ffk_checkpoint *model);

#endif
