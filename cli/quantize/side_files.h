/* The files of a model's folder that hold no tensors: its config, its tokenizer and the like. */
#ifndef FFK_CLI_QUANTIZE_SIDE_FILES_H
#define FFK_CLI_QUANTIZE_SIDE_FILES_H

#include <ffk/ffk.h>

#include <jansson.h>

ffk_status cli_write_json(const json_t *json, const char *folder, const char *name);

/* Writes config.json: the text `config`, or an empty object if that is NULL, with `quantization`
 * as its quantization_config. */
ffk_status cli_write_config(const char *config, json_t *quantization, const char *folder);

/* If `model` is a folder, copies its files but for the config and weights in any format. Links are
 * followed, because a Hugging Face cache is made of them. Subfolders are left out. */
ffk_status cli_copy_side_files(const char *model, const char *folder);

#endif
