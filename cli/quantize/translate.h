/* How a Hugging Face model is spelled in GGUF: its architecture, names and layouts. */
#ifndef FFK_CLI_QUANTIZE_TRANSLATE_H
#define FFK_CLI_QUANTIZE_TRANSLATE_H

#include "cli/quantize/gguf_keys.h"

typedef struct cli_translator {
    const ffk_checkpoint *model;
    const char *path;
    ffk_family_info family;
    cli_keys keys;
    const char *prefix; /* What comes before "layers." in the language model's names... */
    int prefix_bytes;   /* ...in this many bytes. */
    int64_t layers;
    bool multimodal;
    /* The first thing that llama.cpp needs and the model lacks. Empty if the model is whole, and
     * then the output must be right for llama.cpp. A part of a model is for ffk alone. */
    char missing[256];
} cli_translator;

/* Refuses a model that GGUF cannot describe, and writes the keys of any other. `layer` is the
 * model's first, and `activation` is the default or the one that it is said to have. Close the
 * translator even if this fails, and only after the writer has finished. */
ffk_status cli_translate_model(const ffk_checkpoint *model, const char *path, int64_t layer,
                               ffk_activation activation, ffk_writer *writer,
                               cli_translator *translator);
void cli_translator_close(cli_translator *translator);

/* Such as "blk.7.ffn_up.weight". */
cli_text cli_gguf_name(int64_t layer, const char *module, const char *suffix);

/* What becomes of a tensor that is no FFN's matrix. */
typedef struct cli_translation {
    cli_text name; /* Empty if it is copied as it is. */
    enum {
        CLI_WRITTEN,
        CLI_REDUNDANT, /* Left out, because the reader derives it. */
        CLI_FOREIGN    /* Left out, because it is no part of the language model. */
    } fate;
    bool to_f32;   /* ggml takes norms and biases in no other type. */
    float offset;  /* Added to each of those values. */
    int64_t heads; /* If not 0, the two halves of each head's rows are interleaved. */
} cli_translation;

/* Refuses a tensor of a whole model for which llama.cpp has no place. */
ffk_status cli_translate_tensor(const cli_translator *translator, const ffk_tensor *tensor,
                                cli_translation *translation);

/* Writes the data of a tensor whose translation has a name. */
ffk_status cli_write_translated(const cli_translator *translator, const ffk_tensor *tensor,
                                const cli_translation *translation, ffk_writer *writer);

#endif
