#include "host/tune/table.h"

#include "core/error.h"
#include "host/streams/memory.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum {
    KEY_BITS = 64
};

typedef enum verdict {
    UNCHECKED,
    LISTED,
    UNLISTED
} verdict;

/* The first entry for each key and token count is a node of a digital search tree, which branches
 * on the bits of the key and then on those of the count. Such a tree never moves a node, so readers
 * need no lock, and no choice of keys makes it deeper than their bits. */
typedef struct node {
    struct node *_Atomic children[2];
    struct node *_Atomic newest; /* Of the entries for this call, each linked to the one before. */
    struct node *older;
    ffk_entry entry;
    /* An imported choice can be checked only once a call with its key turns up. */
    _Atomic verdict checked;
    size_t line_bytes;
    char line[];
} node;

struct ffk_table {
    char card[FFK_CARD_BYTES];
    node *_Atomic root;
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
    atomic_init(&table->root, NULL);
    context->tuning = table;
    return FFK_OK;
}

static void release_tree(const ffk_context *context, node *top) {
    if (!top)
        return;
    release_tree(context, top->children[0]);
    release_tree(context, top->children[1]);
    for (node *at = top->newest, *older; at; at = older) {
        older = at->older;
        ffk_object_release(context, at, sizeof *at + at->line_bytes);
    }
}

void ffk_table_destroy(const ffk_context *context) {
    struct ffk_table *table = context->tuning;
    if (table)
        release_tree(context, table->root);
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

static bool same_call(const ffk_entry *a, const ffk_entry *b) {
    return a->key == b->key && a->tokens == b->tokens;
}

/* The tree's node for the entry's call. If there is none, `link` is where it belongs. */
static node *look_up(const ffk_context *context, const ffk_entry *entry, node *_Atomic **link) {
    *link = &context->tuning->root;
    node *at = **link;
    for (int depth = 0; at && !same_call(&at->entry, entry); depth++, at = **link) {
        const uint64_t bits = depth < KEY_BITS ? entry->key : (uint64_t)entry->tokens;
        *link = &at->children[bits >> depth % KEY_BITS & 1];
    }
    return at;
}

const ffk_entry *ffk_table_get(const ffk_context *context, const ffk_entry *like) {
    node *_Atomic *link;
    const node *first = look_up(context, like, &link);
    return first ? &first->newest->entry : NULL;
}

ffk_status ffk_table_add(const ffk_context *context, const ffk_entry *entry, ffk_line line) {
    node *_Atomic *link;
    node *first = look_up(context, entry, &link);
    const node *known = first ? first->newest : NULL;
    if (known && known->line_bytes == line.bytes &&
        memcmp(known->line, line.start, line.bytes) == 0)
        return FFK_OK;
    void *memory = NULL;
    FFK_TRY(ffk_object_allocate(context, sizeof(node) + line.bytes, "a tuned plan", &memory));
    node *added = memory;
    atomic_init(&added->children[0], NULL);
    atomic_init(&added->children[1], NULL);
    atomic_init(&added->newest, added);
    atomic_init(&added->checked, UNCHECKED);
    added->older = NULL;
    added->entry = *entry;
    added->line_bytes = line.bytes;
    memcpy(added->line, line.start, line.bytes);
    /* Another thread may take the empty place first. */
    for (; !first; first = look_up(context, entry, &link))
        if (atomic_compare_exchange_strong(link, &first, added))
            return FFK_OK;
    added->older = first->newest;
    while (!atomic_compare_exchange_weak(&first->newest, &added->older, added)) {
    }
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

typedef struct search {
    const ffk_subject *subject;
    uint64_t key;
    int64_t least_tokens, token_limit; /* The limit falls to the count of each entry found. */
    const ffk_entry *found;
} search;

static void search_tree(const node *top, int depth, search *self) {
    if (!top)
        return;
    const int64_t tokens = top->entry.tokens;
    if (top->entry.key == self->key && tokens >= self->least_tokens) {
        for (node *at = top->newest; at && tokens < self->token_limit; at = at->older) {
            if (is_listed(at, self->subject)) {
                self->found = &at->entry;
                self->token_limit = tokens;
            }
        }
    }
    for (unsigned side = 0; side < 2; side++)
        if (depth >= KEY_BITS || side == (self->key >> depth & 1))
            search_tree(top->children[side], depth + 1, self);
}

const ffk_entry *ffk_table_find(const ffk_context *context, const ffk_subject *subject) {
    const node *root = context->tuning->root;
    if (!root)
        return NULL;
    const int64_t tokens = ffk_call_tokens(subject->call);
    search self = {subject, ffk_subject_key(subject), tokens, 2 * tokens, NULL};
    search_tree(root, 0, &self);
    return self.found;
}

/* Writes from `bytes` on, and returns where the tree's lines end. */
static size_t write_tree(const node *top, char *text, size_t capacity, size_t bytes) {
    if (!top)
        return bytes;
    const node *newest = top->newest;
    if (bytes + newest->line_bytes < capacity) {
        memcpy(text + bytes, newest->line, newest->line_bytes);
        text[bytes + newest->line_bytes] = '\n';
    }
    bytes = write_tree(top->children[0], text, capacity, bytes + newest->line_bytes + 1);
    return write_tree(top->children[1], text, capacity, bytes);
}

size_t ffk_table_write(const ffk_context *context, char *text, size_t capacity) {
    return write_tree(context->tuning->root, text, capacity, 0);
}
