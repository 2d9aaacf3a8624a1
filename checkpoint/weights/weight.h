/* A weight tensor joined with its scales and checked against the config. */
#ifndef FFK_CHECKPOINT_WEIGHTS_WEIGHT_H
#define FFK_CHECKPOINT_WEIGHTS_WEIGHT_H

#include "checkpoint/schemes/scheme.h"
#include "checkpoint/weights/piece.h"

typedef enum ffk_tensor_layout {
    FFK_LAYOUT_PLAIN,
    FFK_LAYOUT_TRANSPOSED,  /* Rows and columns below still mean outputs and inputs. */
    FFK_LAYOUT_SPLIT_BLOCKS /* gpt-oss's: `tensor` has the codes and `scale` the exponents. */
} ffk_tensor_layout;

/* Some rows and columns of a stored matrix. */
typedef struct ffk_stored_weight {
    const ffk_stored_tensor *tensor;
    const ffk_stored_tensor *scale, *zeros, *global, *index, *bias; /* Or NULL. */
    ffk_type type;
    ffk_tensor_layout layout;
    ffk_scheme scheme;
    bool stacked;
    int64_t expert; /* The matrix's place in the stack, or 0. */
    int64_t stored_rows, first_row, rows;
    int64_t stored_cols, first_col, cols;
    int64_t row_step; /* 2 where gate and up alternate. */
} ffk_stored_weight;

enum {
    FFK_NOT_STACKED = -1
};

/* All of a plain matrix, unchecked and without scales. */
ffk_stored_weight ffk_weight_of_matrix(const ffk_stored_tensor *tensor, int64_t expert,
                                       int64_t rows, int64_t cols);

/* Takes all of `tensor`, or of one expert's matrix in it. It reads only a stated shape, and zero
 * points that must be 0. */
ffk_status ffk_weight_resolve(const ffk_checkpoint *checkpoint, const ffk_stored_tensor *tensor,
                              int64_t expert, bool transposed, ffk_stored_weight *weight);

/* Refuses a tensor of another rank, an empty or a huge one, and a stack that lacks the expert. */
ffk_status ffk_weight_check_rank(const ffk_stored_tensor *tensor, int32_t rank, int64_t expert);

/* How llama.cpp rounds the input of a matrix in blocks. */
ffk_input_scheme ffk_weight_block_input(void);

/* The tensor of that name in the same module, or NULL. */
const ffk_stored_tensor *ffk_weight_sibling(const ffk_checkpoint *checkpoint,
                                            const ffk_stored_tensor *tensor, const char *name);

/* Early compressed-tensors releases saved zero points of 0 for symmetric schemes. NULL is all
 * zeros. */
bool ffk_tensor_is_nonzero(const ffk_stored_tensor *entry);

/* How the scheme rounds the weight's input; a type of FFK_TYPE_NONE if it does not. */
ffk_status ffk_weight_input(const ffk_checkpoint *checkpoint, const ffk_stored_weight *weight,
                            ffk_quantization *quantization);

#endif
