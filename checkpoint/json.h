/* JSON objects through Jansson, within the reader's limits. `name` is the file, for messages. */
#ifndef FFK_CHECKPOINT_JSON_H
#define FFK_CHECKPOINT_JSON_H

#include "checkpoint/refuse.h"

#include <jansson.h>

/* Refuses text that is too deep or has too many items or members, in one pass and without memory.
 */
ffk_status ffk_json_check_limits(const char *name, const char *text, size_t bytes);

/* A safetensors header: strict JSON with no repeated key. */
ffk_status ffk_json_parse_header(const char *name, const char *text, size_t bytes, json_t **root);

/* A config or an index, as Python and editors save them: with a byte-order mark, in UTF-16, or with
 * Infinity, NaN and huge integers. `strict` may be NULL; it receives text to free, in which
 * Infinity is the largest double and NaN is null. `source` then receives the same without those
 * changes, to free even after a failure. */
ffk_status ffk_json_parse_document(const char *name, const char *text, size_t bytes, size_t limit,
                                   json_t **root, char **strict, char **source);

/* A member, or NULL if it is absent or null, or if `object` is no object. */
json_t *ffk_json_member(const json_t *object, const char *key);

/* A member's text: `absent` if there is no such member, and a placeholder if it is no string. */
const char *ffk_json_text(const json_t *object, const char *key, const char *absent);

/* A whole number from 1 to 2^30, or 0 for anything else. */
int64_t ffk_json_count(const json_t *value);

#endif
