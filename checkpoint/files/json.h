/* JSON objects through Jansson, within the reader's limits. `name` is the file, for messages. */
#ifndef FFK_CHECKPOINT_FILES_JSON_H
#define FFK_CHECKPOINT_FILES_JSON_H

#include "checkpoint/refuse.h"

#include <jansson.h>

/* Refuses text that is too deep or has too many items or members, in one pass and without memory.
 */
ffk_status ffk_json_check_limits(const char *name, const char *text, size_t bytes);

/* Strings are C strings here, so both parsers turn the escape of a zero byte into U+FFFD. */

/* A safetensors header: strict JSON with no repeated key. */
ffk_status ffk_json_parse_header(const char *name, const char *text, size_t bytes, json_t **root);

/* A document in UTF-8 without a byte-order mark. The caller frees both, even after a failure. */
typedef struct ffk_json_texts {
    char *saved;  /* With every value spelled as in the file. */
    char *strict; /* Infinity is the largest double, and NaN is null. */
} ffk_json_texts;

/* A config or an index, as Python and editors save them: with a byte-order mark, in UTF-16, or with
 * Infinity, NaN and huge integers. `texts` may be NULL. */
ffk_status ffk_json_parse_document(const char *name, const char *text, size_t bytes, size_t limit,
                                   json_t **root, ffk_json_texts *texts);

/* The same from a path. */
ffk_status ffk_json_parse_file(const char *path, size_t limit, json_t **root);

/* A setting may be a list with a value for each layer. A list that is too short stays as it is. */
const json_t *ffk_json_for_layer(const json_t *value, int64_t layer);

/* A member, or NULL if it is absent or null, or if `object` is no object. */
json_t *ffk_json_member(const json_t *object, const char *key);

/* A member's text: `absent` if there is no such member, and a placeholder if it is no string. */
const char *ffk_json_text(const json_t *object, const char *key, const char *absent);

/* A whole number from 1 to 2^30, or 0 for anything else. */
int64_t ffk_json_count(const json_t *value);

#endif
