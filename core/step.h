/* The steps that plans are made of, and that back ends execute. All of it is plain data, already
 * validated and with every default filled in, so kernels take these structs as their arguments. */
#ifndef FFK_CORE_STEP_H
#define FFK_CORE_STEP_H

#include "core/kernels.h"

/* What FFK_WHOLE becomes: any index divided by it is 0. */
#define FFK_BLOCK_WHOLE (INT64_C(1) << 62)

/* As ffk_scales. A block that covers its whole dimension is always FFK_BLOCK_WHOLE at offset 0. */
typedef struct ffk_grid {
    void *data;
    ffk_type type; /* FFK_TYPE_NONE: the matrix has no scales. */
    int64_t block_rows, block_cols;
    int64_t row_offset, col_offset;
    int64_t row_stride, col_stride; /* In scales. */
} ffk_grid;

/* What weights may have beside their codes and scales. core/codes.h reads it. Every matrix that a
 * kernel takes has one, so the fields are narrow. */
typedef struct ffk_extras {
    void *zeros;                            /* A grid that lies as the scales' does. */
    void *global_scale;                     /* One f32. */
    void *group_index;                      /* An int32 for each column. */
    int32_t zero_row_bytes, zero_col_bytes; /* From one byte or word of that grid to the next. */
    /* The columns of the scales if there is a group index, and otherwise 0. Their blocks are then
     * FFK_BLOCK_WHOLE wide. */
    int32_t groups;
    bool has_zeros;
    uint8_t zero_form;       /* An ffk_zero_form. */
    uint8_t zero_row_offset; /* Rows of the first words that come before the grid. */
    int8_t global_power;     /* 1 if the global scale multiplies, -1 if it divides, 0 if absent. */
} ffk_extras;

/* Absence is told by the type, never by the pointer: queries plan with NULL data. */
typedef struct ffk_matrix {
    void *data;
    ffk_type type; /* FFK_TYPE_NONE: absent. */
    ffk_layout layout;
    int64_t rows, cols;
    /* From one row to the next. If packed, it is a row's share of its band. In the layouts of
     * words, which only decode, reorder and pack steps meet, it leads to the next row of words. */
    int64_t row_bytes;
    ffk_grid scales;
    ffk_extras extras;
} ffk_matrix;

typedef struct ffk_vector {
    const void *data;
    ffk_type type; /* A float type, or FFK_TYPE_NONE: absent. */
} ffk_vector;

/* Activations and what happens to them before a product, in this order: their own scales, the norm,
 * smoothing, and rounding to 8 bits. Smoothing comes only with rounding. */
typedef struct ffk_input {
    ffk_matrix x;
    ffk_vector norm;
    float norm_epsilon, norm_offset;
    ffk_vector smoothing;
    ffk_type quant_type; /* FFK_TYPE_NONE: no rounding. */
    float quant_scale;   /* Positive: static. Otherwise 0. */
    int64_t quant_group; /* FFK_BLOCK_WHOLE for the whole token, and under a static scale. */
} ffk_input;

/* Indices into the pairs below. A projection without a gate has only FFK_UP. */
enum {
    FFK_UP = 0,
    FFK_GATE = 1
};

/* What happens to the sums: biases, the activation, the residual, and rounding to y's type. */
typedef struct ffk_epilogue {
    ffk_vector bias[2];
    int64_t bias_stride[2]; /* In bytes, from one expert's to the next. */
    bool gated;
    ffk_activation activation; /* Never FFK_ACTIVATION_DEFAULT. */
    float alpha, limit;  /* Of the clamped ones; alpha is 1 for FFK_ACTIVATION_SILU_CLAMPED. */
    ffk_matrix residual; /* May be y itself. */
    /* The streaming kernel can also write f16 in the form of FFK_LOADER_SCALED, and the tiled one
     * codes and their scales, as a prepare step would make them from bf16. */
    ffk_matrix y;
    /* What the next product rounds y to, if under a static scale or in groups of FFK_FP8_BLOCK. */
    ffk_type rounding;
    float rounding_scale; /* As quant_scale. */
} ffk_epilogue;

/* ---- Experts. A pair is one slot of one token, and is row token * slots + slot. -------------- */

/* In bytes, from expert 0's. */
typedef struct ffk_offsets {
    int64_t weights, scales, zeros, global_scale, group_index;
} ffk_offsets;

/* Where the experts of one matrix are. */
typedef struct ffk_bank {
    /* From one to the next. If they are scattered, it only has the alignment that all share. */
    ffk_offsets stride;
    bool scattered;
    const ffk_offsets *table; /* If scattered: one for each expert, in device memory. */
} ffk_bank;

/* The expert of each pair. */
typedef struct ffk_ids {
    const void *data, *map;
    int64_t row_bytes, map_length;
    ffk_type type, map_type; /* i32 or i64, or FFK_TYPE_NONE: absent. */
    int32_t slots, first_expert, experts;
    uint32_t token_factor; /* 2^31 / slots, rounded up: a GPU is slow to divide. */
} ffk_ids;

typedef struct ffk_pair {
    int32_t row, token;
} ffk_pair;

/* Pairs of one expert that are multiplied at once: places `first` on in the sorted order. */
typedef struct ffk_tile {
    int32_t expert; /* -1 for pairs that no expert takes, and in the empty tiles that end a list. */
    int32_t first, rows;
    uint32_t members; /* Where nothing was sorted, in place of `first`: a bit for each pair. */
} ffk_tile;

enum {
    FFK_UNSORTED_PAIRS = 32, /* The most that need no sort: one for each lane of a warp. */
    /* The most in one plan. Their tokens can then be found by multiplying, and a list of their
     * tiles fits a dimension of a grid. */
    FFK_MAX_PAIRS = 1 << 17
};

typedef struct ffk_tile_list {
    ffk_tile *tiles;
    int32_t length, tile_rows;
} ffk_tile_list;

/* Which rows meet which expert. */
typedef struct ffk_work_list {
    /* If there are ids, nothing was sorted, and a streaming or generic kernel makes its tiles
     * from them. The list then has no data, and a place for each pair. */
    ffk_ids ids;
    ffk_tile_list list;
    const ffk_pair *pairs; /* In sorted order. NULL for rows that came in order. */
    int32_t first_expert;  /* Of a staged chunk. The tiles of experts outside it are skipped. */
    bool x_by_token;       /* Otherwise x, like y, has a row for each pair. */
    bool clears;           /* The rows of y that no expert takes become zeros. */
    bool settled;          /* An earlier matmul has waited for all of this to be written. */
} ffk_work_list;

/* ---- Products -------------------------------------------------------------------------------- */

/* y = epilogue(input * weights^T). A linear is one projection, and an ffn is two. */
typedef struct ffk_projection {
    ffk_input input;
    ffk_matrix weights[2];
    bool constant_weights; /* They and their scales may be read before the previous kernel ends. */
    ffk_epilogue epilogue;
    int32_t experts; /* 0 if dense. Otherwise `weights` are expert 0's, and there is no residual. */
    ffk_bank banks[2];
    /* Of i32, for weights whose columns were sorted by their group index: column j of expert e
     * multiplies input orders[e * cols + j]. A permute step applies it, and no matmul kernel. */
    ffk_vector orders[2];
} ffk_projection;

enum {
    FFK_MAX_PRODUCTS = 3, /* Gate and up are two products when they cannot be fused. */
    FFK_MAX_MOVES = 7
};

/* Gate and up have one type. The CPU kernel takes any input and any epilogue. For the others, the
 * planner moves what they cannot do into steps before and after. */
typedef struct ffk_matmul_step {
    ffk_projection projection;
    ffk_config config;
    /* Aligned to 256 bytes, for the CPU and cuBLASLt. Under split-K the pipelined kernel writes no
     * y, but leaves here the f32 parts of an activate step: up's and then gate's, in aligned rows.
     */
    void *scratch;
    size_t scratch_bytes;
    /* Room for config.chunk: dense rows in the type of x, or packed matrices, up's before gate's.
     */
    void *staged;
    ffk_work_list work; /* Unset if the projection is dense. */
} ffk_matmul_step;

/* Writes the input to y. An 8-bit y gets the codes, and its scales are written too: ffk_quantize().
 * A float y gets the values: ffk_normalize(). In a GPU's plan, an f16 y is kept in range by scales,
 * which are written too: f32 for each token, or ue8m0 for every FFK_F16_GROUP columns. */
typedef struct ffk_prepare_step {
    ffk_input input;
    ffk_matrix y;
} ffk_prepare_step;

/* y = source * its scales, of a float type: ffk_dequantize(), and the conversions of a copy. A
 * transposed source, always of a float type, has y's columns as its rows. */
typedef struct ffk_decode_step {
    ffk_matrix source;
    bool transposed;
    ffk_matrix y;
} ffk_decode_step;

/* Copies the codes of one matrix from a layout of words, GPTQ's or AWQ's, to rows. */
typedef struct ffk_reorder_step {
    ffk_matrix from, to;
} ffk_reorder_step;

/* Copies `count` matrices from any layout of a file to the packed one, or from that to rows.
 * Packing takes along the scales and zero points that have slots. */
typedef struct ffk_pack_step {
    ffk_matrix from, to;
    int32_t count;
    ffk_bank from_bank; /* The sources are its experts from `first` on. */
    int32_t first;
    ffk_offsets to_stride;
    const int32_t *order; /* Optional, for packing: the column that goes to each place. */
    bool scales_only;     /* Unpacks those into the planes of `to`, and not the codes. */
} ffk_pack_step;

/* y = the columns of x in the order of ffk_projection.orders. Both have one float type. With
 * experts, y has a row for each pair. GPU plans alone have it. */
typedef struct ffk_permute_step {
    ffk_matrix x, y;
    const int32_t *order;
    bool listed;
    ffk_work_list work;
} ffk_permute_step;

/* The epilogue alone, on sums of a float type. GPU plans may also have int32 sums, which they
 * multiply by the scales of the weights' rows, if any, then by the sums' own, which are one for
 * each token. With int32 sums y may be int32 too, as in ffk_int8_gemv(). */
typedef struct ffk_activate_step {
    ffk_matrix sums[2];
    ffk_grid channel_scales[2];
    int32_t more_parts; /* GPU: split-K left so many more f32 sums, each below the last's rows. */
    ffk_epilogue epilogue;
} ffk_activate_step;

/* ffk_int8_gemv(). Scale blocks are FFK_BLOCK_WHOLE wide, and 1 or FFK_BLOCK_WHOLE high. */
typedef struct ffk_int8_gemv_step {
    ffk_matrix x, weights, y;
    bool constant_weights;
    int32_t split; /* GPU: warps that share out k, from 4 to 16. 0: one for every 256 columns. */
} ffk_int8_gemv_step;

/* As ffk_routing. Without groups, both counts are 0. */
typedef struct ffk_route_rule {
    ffk_scoring scoring;
    bool renormalize;
    float scale;
    int32_t groups, top_groups;
    ffk_vector bias;
} ffk_route_rule;

/* ffk_moe_route(). */
typedef struct ffk_route_step {
    ffk_route_rule rule;
    ffk_matrix logits, ids, weights;
} ffk_route_step;

/* Orders the pairs by expert, and cuts each expert's into tiles of each size that a product wants.
 * The order within an expert is arbitrary, and no result depends on it. */
typedef struct ffk_sort_step {
    ffk_ids ids;
    /* Where there are no ids, the rows are in order already, and are those from `first_row` on. */
    const void *counts;
    ffk_type count_type;
    int64_t first_row;
    int32_t rows;
    bool lists_dropped; /* Pairs that no expert takes get tiles too, after the others. */
    ffk_pair *pairs;
    int32_t list_count;
    ffk_tile_list lists[FFK_MAX_PRODUCTS];
} ffk_sort_step;

/* y = the sum of weights * pairs in the order of the slots, + sigmoid(shared_gate) * shared, +
 * residual. The pairs that no expert takes are not read. The last three may each be absent. */
typedef struct ffk_combine_step {
    ffk_ids ids;
    ffk_matrix weights, pairs, shared, shared_gate, residual, y;
} ffk_combine_step;

/* `rows` runs of `bytes` bytes. */
typedef struct ffk_move {
    void *to;
    const void *from;
    int64_t to_pitch, from_pitch, bytes, rows;
} ffk_move;

/* Small copies between pinned and device memory, by a kernel. GPU plans alone have it. */
typedef struct ffk_move_step {
    int32_t count;
    ffk_move moves[FFK_MAX_MOVES];
} ffk_move_step;

typedef enum ffk_step_kind {
    FFK_STEP_MATMUL,
    FFK_STEP_PREPARE,
    FFK_STEP_DECODE,
    FFK_STEP_ACTIVATE,
    FFK_STEP_INT8_GEMV,
    FFK_STEP_ROUTE,
    FFK_STEP_SORT,
    FFK_STEP_COMBINE,
    FFK_STEP_MOVE,
    FFK_STEP_PACK,
    FFK_STEP_REORDER,
    FFK_STEP_PERMUTE
} ffk_step_kind;

/* No step is empty: every matrix that is present has at least one row and one column. */
typedef struct ffk_step {
    ffk_step_kind kind;
    union {
        ffk_matmul_step matmul;
        ffk_prepare_step prepare;
        ffk_decode_step decode;
        ffk_activate_step activate;
        ffk_int8_gemv_step int8_gemv;
        ffk_route_step route;
        ffk_sort_step sort;
        ffk_combine_step combine;
        ffk_move_step move;
        ffk_pack_step pack;
        ffk_reorder_step reorder;
        ffk_permute_step permute;
    };
} ffk_step;

#endif
