/* Turns the settings of a Hugging Face model into the keys from which llama.cpp builds it. */
#ifndef FFK_CLI_QUANTIZE_GGUF_KEYS_H
#define FFK_CLI_QUANTIZE_GGUF_KEYS_H

#include "cli/quantize/ffn.h"
#include "cli/terminal.h"

#include <jansson.h>

/* After a failure the calls below do nothing, and `status` keeps it. */
typedef struct cli_keys {
    ffk_family_info family;
    const char *path; /* Of the model, for messages. */
    ffk_writer *writer;
    json_t *settings; /* The family's defaults, and over them the language model's config. */
    ffk_status status;
    int64_t heads, kv_heads, head_size;
    int64_t ignored_window; /* A sliding window that llama.cpp will not apply, or 0. */
    bool only_windows;      /* No layer attends to everything. */
    float *rope_factors[2]; /* The data of tensors, which must last until the writer finishes. */
} cli_keys;

/* `config` is strict JSON. Close the keys even if this fails. */
ffk_status cli_keys_open(const ffk_family_info *family, const char *path, const char *config,
                         ffk_writer *writer, cli_keys *keys);
void cli_keys_close(cli_keys *keys);

/* States a setting that the config leaves out, if `value` is above 0. */
void cli_keys_assume(cli_keys *keys, const char *setting, int64_t value);

/* Writes every key, or refuses a setting that llama.cpp would not follow. */
ffk_status cli_keys_write(cli_keys *keys);

/* A member of `object` that must be a positive number, or `absent` if it is missing or null. */
double cli_keys_number(cli_keys *keys, const json_t *object, const char *setting, double absent);

/* `name` is without the architecture's prefix. These write nothing for 0, an absent setting. */
void cli_keys_set_count(cli_keys *keys, const char *name, double value);
void cli_keys_set_real(cli_keys *keys, const char *name, double value);
void cli_keys_set_text(cli_keys *keys, const char *name, const char *value);

/* Refuses "the config's `setting` ...", which the format completes. */
__attribute__((format(printf, 3, 4))) void cli_keys_refuse(cli_keys *keys, const char *setting,
                                                           const char *format, ...);

#endif
