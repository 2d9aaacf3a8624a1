#include "checkpoint/weights/piece.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct ffk_copy_node {
    struct ffk_copy_node *next;
    ffk_piece piece; /* That it holds, if the checkpoint keeps it. */
    _Alignas(16) char data[];
} ffk_copy_node;

static void free_nodes(ffk_copy_node *node) {
    while (node) {
        ffk_copy_node *next = node->next;
        free(node);
        node = next;
    }
}

ffk_status ffk_copies_allocate(ffk_copies *copies, const ffk_stored_tensor *owner, int64_t bytes,
                               void **memory) {
    ffk_copy_node *node = malloc(sizeof *node + (size_t)bytes);
    if (!node)
        return FFK_REFUSE_TENSOR(FFK_ERROR_OUT_OF_MEMORY, owner,
                                 "needs %" PRId64 " bytes of host memory, and there are none",
                                 bytes);
    node->next = copies->nodes;
    copies->nodes = node;
    *memory = node->data;
    return FFK_OK;
}

void ffk_copies_free(ffk_copies *copies) {
    free_nodes(copies->nodes);
}

void ffk_tensor_free_copies(ffk_stored_tensor *entry) {
    free_nodes(entry->copies);
}

static const char *address_of(const ffk_stored_tensor *entry, int64_t value) {
    return entry->data + ffk_dtype_bytes(&entry->dtype, value);
}

bool ffk_piece_is_usable(const ffk_stored_tensor *entry, ffk_piece piece) {
    const ffk_type_info *type = ffk_type_describe(entry->dtype.type);
    return piece.step == 1 && (!type || (uintptr_t)entry->data % (uintptr_t)type->alignment == 0);
}

/* Inlined with a constant size, each copy is one move. */
static inline void pick(char *to, const char *from, size_t count, size_t step, size_t size) {
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * size, from + i * step * size, size);
}

void ffk_piece_gather(const ffk_stored_tensor *entry, ffk_piece piece, void *destination) {
    const size_t row_bytes = (size_t)ffk_dtype_bytes(&entry->dtype, piece.cols);
    const size_t size = (size_t)entry->dtype.bits / 8;
    char *to = destination;
    /* A tensor with no columns may claim any number of rows. */
    for (int64_t row = 0; row < piece.rows && row_bytes > 0; row++, to += row_bytes) {
        const char *from = address_of(entry, piece.first + row * piece.row_stride);
        if (piece.step == 1)
            memcpy(to, from, row_bytes);
        else if (size == 2)
            pick(to, from, (size_t)piece.cols, (size_t)piece.step, 2);
        else
            pick(to, from, (size_t)piece.cols, (size_t)piece.step, size);
    }
}

static const ffk_copy_node *find_copy(const ffk_copy_node *node, ffk_piece piece) {
    while (node && memcmp(&node->piece, &piece, sizeof piece) != 0)
        node = node->next;
    return node;
}

static _Atomic(ffk_copy_node *) *list_of(const ffk_stored_tensor *entry) {
    return &((ffk_stored_tensor *)entry)->copies;
}

/* Threads may race to make the copy. The first to finish wins, and the others drop theirs. */
void ffk_copies_keep(ffk_copies *copies, const ffk_stored_tensor *owner, ffk_piece key,
                     const void **data) {
    ffk_copy_node *node = copies->nodes;
    *data = node->data;
    if (!copies->lasting)
        return;
    copies->nodes = node->next;
    node->piece = key;
    ffk_copy_node *head = atomic_load(list_of(owner));
    const ffk_copy_node *kept = find_copy(head, key);
    while (!kept) {
        node->next = head;
        kept = atomic_compare_exchange_strong(list_of(owner), &head, node) ? node
                                                                           : find_copy(head, key);
    }
    *data = kept->data;
    if (kept != node)
        free(node);
}

ffk_status ffk_piece_dense(const ffk_stored_tensor *entry, ffk_piece piece, ffk_copies *copies,
                           const void **data) {
    if (ffk_piece_is_usable(entry, piece) && piece.row_stride == piece.cols) {
        *data = address_of(entry, piece.first);
        return FFK_OK;
    }
    const ffk_copy_node *kept = find_copy(atomic_load(list_of(entry)), piece);
    if (kept || copies->dry) {
        *data = kept ? kept->data : NULL;
        return FFK_OK;
    }
    void *copy = NULL;
    FFK_PASS(ffk_copies_allocate(copies, entry,
                                 ffk_dtype_bytes(&entry->dtype, piece.rows * piece.cols), &copy));
    ffk_piece_gather(entry, piece, copy);
    ffk_copies_keep(copies, entry, piece, data);
    return FFK_OK;
}

ffk_status ffk_piece_view(const ffk_stored_tensor *entry, ffk_piece piece, ffk_copies *copies,
                          ffk_view *view) {
    const bool in_place = ffk_piece_is_usable(entry, piece);
    const void *data = address_of(entry, piece.first);
    if (!in_place)
        FFK_PASS(ffk_piece_dense(entry, piece, copies, &data));
    *view = (ffk_view){FFK_SIZED(ffk_view),
                       .data = (void *)data,
                       .memory = FFK_MEMORY_HOST,
                       .type = entry->dtype.type,
                       .rows = piece.rows,
                       .cols = piece.cols,
                       .row_stride = in_place ? piece.row_stride : piece.cols};
    return FFK_OK;
}
