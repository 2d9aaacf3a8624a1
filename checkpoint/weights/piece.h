/* Aligned access to a piece of a tensor, which reads no byte outside it. */
#ifndef FFK_CHECKPOINT_WEIGHTS_PIECE_H
#define FFK_CHECKPOINT_WEIGHTS_PIECE_H

#include "checkpoint/checkpoint.h"

/* Its value (r, c) is the tensor's value first + r * row_stride + c * step. Of a block type, take
 * whole blocks with a step of 1. */
typedef struct ffk_piece {
    int64_t first, rows, cols, row_stride, step;
} ffk_piece;

static inline ffk_piece ffk_piece_of_row(int64_t cols) {
    return (ffk_piece){.rows = 1, .cols = cols, .row_stride = cols, .step = 1};
}

/* Memory that lasts as long as one descriptor, so that a pass over a misaligned model does not end
 * with all of it in memory. */
typedef struct ffk_copies {
    struct ffk_copy_node *nodes;
    bool lasting; /* Pieces must outlive the descriptor, so the checkpoint keeps their copies. */
    bool dry;     /* The descriptor is only for a query, so it gets no data. */
} ffk_copies;

/* Uninitialised, and aligned to 16 bytes. `owner` is for the message. */
ffk_status ffk_copies_allocate(ffk_copies *copies, const ffk_stored_tensor *owner, int64_t bytes,
                               void **memory);
void ffk_copies_free(ffk_copies *copies);

/* If pieces must last, hands the latest allocation to the checkpoint. `data` then receives that, or
 * an earlier one for the same owner and key, which must have the same contents. A key with a step
 * of 0 is no piece's. */
void ffk_copies_keep(ffk_copies *copies, const ffk_stored_tensor *owner, ffk_piece key,
                     const void **data);

/* Whether the piece, of a tensor of bytes or of one of ffk's types, can be used where it is. */
bool ffk_piece_is_usable(const ffk_stored_tensor *entry, ffk_piece piece);

/* Writes the piece without gaps. */
void ffk_piece_gather(const ffk_stored_tensor *entry, ffk_piece piece, void *destination);

/* The piece where it is if it can be used there, and otherwise as ffk_piece_dense() gives it. */
ffk_status ffk_piece_view(const ffk_stored_tensor *entry, ffk_piece piece, ffk_copies *copies,
                          ffk_view *view);

/* The piece, aligned and without gaps. It is copied unless it is so already. */
ffk_status ffk_piece_dense(const ffk_stored_tensor *entry, ffk_piece piece, ffk_copies *copies,
                           const void **data);

#endif
