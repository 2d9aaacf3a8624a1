/* A context's tuned choices. Runs read the table without a lock, so an entry never changes or moves
 * until the context is destroyed; a newer one for the same call hides it. */
#ifndef FFK_HOST_TUNE_TABLE_H
#define FFK_HOST_TUNE_TABLE_H

#include "host/api/context.h"
#include "host/tune/entry.h"
#include "host/tune/subject.h"

/* Sets context->tuning, once the device is open. */
ffk_status ffk_table_create(ffk_context *context);
void ffk_table_destroy(const ffk_context *context);

/* The card and those options of the context that bear on speed, as the cache names them. */
const char *ffk_table_card(const ffk_context *context);

/* Opens cuBLASLt. FFK_CUBLASLT_MISSING if that fails. */
int64_t ffk_cublaslt_version(const ffk_context *context);

ffk_status ffk_table_add(const ffk_context *context, const ffk_entry *entry, ffk_line line);

/* The newest entry with the key and the token count of `like`, or NULL. */
const ffk_entry *ffk_table_get(const ffk_context *context, const ffk_entry *like);

/* The entry that serves the call, or NULL. It is the one with the fewest tokens among those with at
 * least as many as the call, and fewer than twice as many, whose choice the planner lists. */
const ffk_entry *ffk_table_find(const ffk_context *context, const ffk_subject *subject);

/* Writes a line for each entry for as long as they fit, and returns the size of them all. */
size_t ffk_table_write(const ffk_context *context, char *text, size_t capacity);

#endif
