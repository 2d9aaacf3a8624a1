#include "host/tune/table.h"

#include "core/error.h"
#include "host/streams/memory.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum {
    BUCKETS = 128
};

typedef enum verdict {
    UNCHECKED,
    LISTED,
    UNLISTED
} verdict;

typedef struct node {
    struct node *older;
    ffk_entry entry;
    /* An imported choice can be checked only once a call with its key turns up. */
    _Atomic verdict checked;
    size_t line_bytes;
    char line[];
} node;

struct ffk_table {
    char card[FFK_CARD_BYTES];
    atomic_bool filled;
    node *_Atomic newest[BUCKETS];
};

static void name_card(const ffk_context *context, char card[FFK_CARD_BYTES]) {
    const ffk_facts *facts = &context->facts;
    (void)snprintf(
        card, FFK_CARD_BYTES, "%.96s, %" PRId32 " processors, %" PRId32 " shared bytes, %.64s%s%s",
        context->info.name, facts->processors, facts->block_shared_bytes, context->info.features,
        facts->tiled ? ", tiled" : "", facts->cublaslt ? "" : ", no cublaslt");
    for (char *at = card; (at = strpbrk(at, "|\r\n"));)
        *at = ' ';
}

ffk_status ffk_table_create(ffk_context *context) {
    void *memory = NULL;
    FFK_TRY(ffk_object_allocate(context, sizeof(struct ffk_table), "tuned plans", &memory));
    struct ffk_table *table = memory;
    name_card(context, table->card);
    atomic_init(&table->filled, false);
    for (int i = 0; i < BUCKETS; i++)
        atomic_init(&table->newest[i], NULL);
    context->tuning = table;
    return FFK_OK;
}

void ffk_table_destroy(const ffk_context *context) {
    struct ffk_table *table = context->tuning;
    for (int i = 0; table && i < BUCKETS; i++) {
        for (node *at = table->newest[i], *older; at; at = older) {
            older = at->older;
            ffk_object_release(context, at, sizeof *at + at->line_bytes);
        }
    }
    ffk_object_release(context, table, sizeof *table);
}

const char *ffk_table_card(const ffk_context *context) {
    return context->tuning->card;
}

int64_t ffk_cublaslt_version(const ffk_context *context) {
    const ffk_backend *backend = context->backend;
    if (!context->facts.cublaslt || !backend->open_cublaslt(context->device))
        return FFK_CUBLASLT_MISSING;
    return backend->cublaslt_version(context->device);
}

static const node *newest_like(const node *at, const ffk_entry *entry) {
    while (at && (at->entry.key != entry->key || at->entry.tokens != entry->tokens))
        at = at->older;
    return at;
}

ffk_status ffk_table_add(const ffk_context *context, const ffk_entry *entry, ffk_line line) {
    node *_Atomic *bucket = &context->tuning->newest[entry->key % BUCKETS];
    const node *known = newest_like(*bucket, entry);
    if (known && known->line_bytes == line.bytes &&
        memcmp(known->line, line.start, line.bytes) == 0)
        return FFK_OK;
    void *memory = NULL;
    FFK_TRY(ffk_object_allocate(context, sizeof(node) + line.bytes, "a tuned plan", &memory));
    node *added = memory;
    added->entry = *entry;
    atomic_init(&added->checked, UNCHECKED);
    added->line_bytes = line.bytes;
    memcpy(added->line, line.start, line.bytes);
    added->older = *bucket;
    while (!atomic_compare_exchange_weak(bucket, &added->older, added)) {
    }
    context->tuning->filled = true;
    return FFK_OK;
}

static bool is_listed(node *at, const ffk_subject *subject) {
    if (at->checked == UNCHECKED) {
        ffk_subject tuned = *subject;
        if (at->entry.cublaslt_version == FFK_CUBLASLT_MISSING)
            tuned.facts.cublaslt = false;
        at->checked =
            ffk_subject_lists(&tuned, at->entry.tokens, &at->entry.choice) ? LISTED : UNLISTED;
    }
    return at->checked == LISTED;
}

const ffk_entry *ffk_table_find(const ffk_context *context, const ffk_subject *subject) {
    if (!context->tuning->filled)
        return NULL;
    const uint64_t key = ffk_subject_key(subject);
    const int64_t tokens = ffk_call_tokens(subject->call);
    const ffk_entry *found = NULL;
    for (node *at = context->tuning->newest[key % BUCKETS]; at; at = at->older) {
        const ffk_entry *entry = &at->entry;
        if (entry->key == key && entry->tokens >= tokens &&
            entry->tokens < (found ? found->tokens : 2 * tokens) && is_listed(at, subject))
            found = entry;
    }
    return found;
}

size_t ffk_table_write(const ffk_context *context, char *text, size_t capacity) {
    size_t bytes = 0;
    for (int i = 0; i < BUCKETS; i++) {
        const node *newest = context->tuning->newest[i];
        for (const node *at = newest; at; at = at->older) {
            if (newest_like(newest, &at->entry) != at)
                continue;
            if (bytes + at->line_bytes < capacity) {
                memcpy(text + bytes, at->line, at->line_bytes);
                text[bytes + at->line_bytes] = '\n';
            }
            bytes += at->line_bytes + 1;
        }
    }
    return bytes;
}
