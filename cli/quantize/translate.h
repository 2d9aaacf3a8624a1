/* How a Hugging Face model is spelled in GGUF: its architecture, keys, names and layouts. */
#ifndef FFK_CLI_QUANTIZE_TRANSLATE_H
#define FFK_CLI_QUANTIZE_TRANSLATE_H

#include "cli/terminal.h"

#include <ffk/checkpoint.h>

typedef struct cli_translator {
    const ffk_checkpoint *model;
    const struct cli_architecture *architecture;
    const char *prefix;  /* What comes before "layers." in the language model's names... */
    size_t prefix_bytes; /* ...in this many bytes. */
} cli_translator;

/* Refuses a model that GGUF cannot describe, and writes the keys of any other. `layer` is the
 * model's first, and `activation` is the default or the one that it is said to have. */
ffk_status cli_translate_model(const ffk_checkpoint *model, const char *path, int64_t layer,
                               ffk_activation activation, ffk_writer *writer,
                               cli_translator *translator);

/* Whether the architecture keeps gate and up in one tensor. */
bool cli_translator_fuses(const cli_translator *translator);

/* Such as "blk.7.ffn_up.weight". */
cli_text cli_gguf_name(int64_t layer, const char *module, const char *suffix);

/* What becomes of a tensor that is no FFN's matrix. */
typedef struct cli_translation {
    cli_text name; /* Empty if it is copied as it is. */
    bool to_f32;   /* ggml takes norms and biases in no other type. */
    float offset;  /* Added to each of those values. */
    int64_t heads; /* If not 0, the two halves of each head's rows are interleaved. */
} cli_translation;

cli_translation cli_translate_tensor(const cli_translator *translator, const ffk_tensor *tensor);

/* Writes the data of a tensor that has a translation. */
ffk_status cli_write_translated(const cli_translator *translator, const ffk_tensor *tensor,
                                const cli_translation *translation, ffk_writer *writer);

#endif
