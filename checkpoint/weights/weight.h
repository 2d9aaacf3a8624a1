/* A weight tensor joined with its scales and checked against the config. */
#ifndef FFK_CHECKPOINT_WEIGHTS_WEIGHT_H
#define FFK_CHECKPOINT_WEIGHTS_WEIGHT_H

#include "checkpoint/weights/piece.h"
#include "checkpoint/weights/scheme.h"

typedef enum ffk_tensor_layout {
    FFK_LAYOUT_PLAIN,
    FFK_LAYOUT_TRANSPOSED,  /* Rows and columns below still mean outputs and inputs. */
    FFK_LAYOUT_SPLIT_BLOCKS /* gpt-oss's: `tensor` has the codes and `scale` the exponents. */
} ffk_tensor_layout;

/* Some rows and columns of a stored matrix. */
typedef struct ffk_stored_weight {
    const ffk_stored_tensor *tensor;
    const ffk_stored_tensor *scale, *bias; /* Or NULL. */
    ffk_type type;
    ffk_tensor_layout layout;
    ffk_scheme scheme;
    bool stacked;
    int64_t expert; /* The matrix's place in the stack, or 0. */
    int64_t stored_rows, first_row, rows;
    int64_t stored_cols, first_col, cols;
    int64_t row_step; /* 2 where gate and up alternate, which they never do in a plain layout. */
} ffk_stored_weight;

enum {
    FFK_NOT_STACKED = -1
};

/* All of a plain matrix, unchecked and without scales. */
ffk_stored_weight ffk_weight_of_matrix(const ffk_stored_tensor *tensor, int64_t expert,
                                       int64_t rows, int64_t cols);

/* Takes all of `tensor`, or of one expert's matrix in it. Only zero points are read. */
ffk_status ffk_weight_resolve(const ffk_checkpoint *checkpoint, const ffk_stored_tensor *tensor,
                              int64_t expert, bool transposed, ffk_stored_weight *weight);

/* Refuses a tensor of another rank, an empty or a huge one, and a stack that lacks the expert. */
ffk_status ffk_weight_check_rank(const ffk_stored_tensor *tensor, int32_t rank, int64_t expert);

/* How llama.cpp rounds the input of a matrix in blocks. */
ffk_input_scheme ffk_weight_block_input(void);

bool ffk_weight_has_grid(const ffk_stored_weight *weight);

/* The blocks of its grid of scales that the weight touches. */
ffk_piece ffk_weight_grid(const ffk_stored_weight *weight);

/* Of the rows and columns, and of the scales that they touch. */
int64_t ffk_weight_bytes(const ffk_stored_weight *weight);

/* How the scheme rounds the weight's input; a type of FFK_TYPE_NONE if it does not. */
ffk_status ffk_weight_input(const ffk_checkpoint *checkpoint, const ffk_stored_weight *weight,
                            ffk_quantization *quantization);

#endif
