/* The steps that plans are made of, and that back ends execute. All of it is plain data, already
 * validated and with every default filled in, so kernels take these structs as their arguments. */
#ifndef FFK_CORE_STEP_H
#define FFK_CORE_STEP_H

#include <ffk/ffk.h>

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

/* Absence is told by the type, never by the pointer: queries plan with NULL data. */
typedef struct ffk_matrix {
    void *data;
    ffk_type type; /* FFK_TYPE_NONE: absent. */
    int64_t rows, cols;
    int64_t row_bytes; /* From one row to the next. */
    ffk_grid scales;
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
    float alpha, limit;
    ffk_matrix residual; /* May be y itself. */
    ffk_matrix y; /* The streaming kernel can also write f16 in the form of FFK_LOADER_SCALED. */
} ffk_epilogue;

/* ---- Experts. A pair is one slot of one token, and is row token * slots + slot. -------------- */

/* In bytes, from expert 0's. */
typedef struct ffk_offsets {
    int64_t weights, scales;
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
    /* If there are ids, nothing was sorted, and the streaming or generic kernel makes its tiles
     * from them. The list then has no data, and a place for each pair. */
    ffk_ids ids;
    ffk_tile_list list;
    const ffk_pair *pairs; /* In sorted order. NULL for rows that came in order. */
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
} ffk_projection;

typedef enum ffk_kernel {
    FFK_KERNEL_CPU,
    FFK_KERNEL_GENERIC,
    FFK_KERNEL_STREAMING,
    FFK_KERNEL_TILED,
    FFK_KERNEL_CUBLASLT
} ffk_kernel;

/* The forms in which the streaming kernel reads x, with rows aligned to 16 bytes. */
typedef enum ffk_loader {
    FFK_LOADER_PLAIN,   /* Values as they stand; int8 has a scale for each token. */
    FFK_LOADER_NORMED,  /* With a norm whose weight has x's type, and an offset of 0 or 1. */
    FFK_LOADER_SCALED,  /* f16 with a ue8m0 scale for every FFK_F16_GROUP columns. */
    FFK_LOADER_ROUNDING /* bf16, rounded on the way to int8 with a scale for each token. */
} ffk_loader;

enum {
    FFK_MAX_PRODUCTS = 3, /* Gate and up are two products when they cannot be fused. */
    FFK_MAX_MOVES = 7,
    FFK_GENERIC_TOKENS = 4,
    FFK_F16_GROUP = 8,
    FFK_SECTOR_BYTES = 32,
    FFK_TILED_MAX_DEPTH = 16,
    FFK_TILED_BARRIER_BYTES = 2 * FFK_TILED_MAX_DEPTH * 8,
    FFK_CUBLASLT_ALGORITHMS = 8,
    FFK_FP8_BLOCK = 128,     /* The one size of block that cuBLASLt scales FP8 in. */
    FFK_STREAMING_ROWS = 16, /* Of a block. With a gate, 8 rows of up and the same 8 of gate. */
    FFK_STREAMING_WARP_GROUP =
        2, /* A block has a multiple of this many warps, or for experts one. */
    FFK_STREAMING_MAX_CLUSTER = 4,
    FFK_STREAMING_MAX_WARPS = 16
};

#ifdef __cplusplus
#define FFK_CONSTEXPR constexpr
#else
#define FFK_CONSTEXPR inline
#endif

/* The registers that a thread of the streaming kernel gets, from those that hold its loads in
 * flight and its sums. 64 let a multiprocessor keep 32 warps, which one group of tokens just
 * allows. With 36 warps, all the blocks of one token's experts are often resident at once. */
static FFK_CONSTEXPR int ffk_streaming_registers(int held, int groups, bool listed) {
    return listed && held <= 28        ? 56
           : held <= 40 && groups == 1 ? 64
           : held <= 42                ? 72
           : held <= 50                ? 80
           : held <= 60                ? 96
                                       : 128;
}

/* The columns of a block format that the streaming kernel takes at once: 136 to 210 bytes. */
static FFK_CONSTEXPR int ffk_block_step_cols(int block_values, int block_bytes) {
    return block_bytes > block_values ? 128 : 256;
}

/* Shared memory for one row of such a step, wherever in a sector it starts. An odd
 * number of 16 bytes puts the rows on different banks. */
static FFK_CONSTEXPR int ffk_block_pitch(int step_bytes) {
    return ((step_bytes + FFK_SECTOR_BYTES + 15) / 16 | 1) * 16;
}

/* A matmul kernel and its launch. Fields that a kernel does not use are 0. The kernel, `split` and
 * `cluster` alone fix the order of the sums. */
typedef struct ffk_config {
    ffk_kernel kernel;
    ffk_loader loader;
    ffk_type prepared;   /* The type in which a prepare step leaves x, if one comes first. */
    int32_t token_tile;  /* Tokens that a block multiplies at once. */
    int32_t split;       /* Warps, or tiled blocks, that share out k. */
    int32_t depth;       /* Steps or stages whose loads are kept in flight. */
    int32_t cluster;     /* Streaming kernel: blocks of `split` warps that share out k, if not 0. */
    int32_t ahead;       /* Streaming kernel: 1 if each warp has L2 fetch one step more. */
    int32_t decode_rows; /* cuBLASLt: rows of quantised weights that are decoded at once. */
    int32_t row_tile;    /* Tiled kernel: rows of the weights that a block multiplies at once. */
    int32_t one_tile;    /* Tiled kernel: 1 if a block takes one tile even where it could go on. */
    int32_t algorithm; /* cuBLASLt: a place in its heuristic's list. Past the end means the last. */
} ffk_config;

/* The ring, which at the end of a tile may hold its sums; room to align it; and the barriers. */
static inline int32_t ffk_tiled_shared_bytes(const ffk_config *config) {
    const int32_t ring = config->depth * (config->token_tile + config->row_tile) * 128;
    const int32_t sums = config->token_tile * (config->row_tile + 8) * 4;
    return (ring > sums ? ring : sums) + 1024 + FFK_TILED_BARRIER_BYTES;
}

/* Gate and up have one type. The CPU kernel takes any input and any epilogue. For the others, the
 * planner moves what they cannot do into steps before and after. */
typedef struct ffk_matmul_step {
    ffk_projection projection;
    ffk_config config;
    void *scratch; /* Aligned to 256 bytes, for the CPU and cuBLASLt. */
    size_t scratch_bytes;
    void *decoded;      /* Room for config.decode_rows dense rows in the type of x. */
    ffk_work_list work; /* Unset if the projection is dense. */
} ffk_matmul_step;

/* Writes the input to y. An 8-bit y gets the codes, and its scales are written too: ffk_quantize().
 * A float y, which only GPU plans ask for, gets the values. An f16 y is kept in range by scales,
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

/* The epilogue alone, on sums of a float type. GPU plans may also have int32 sums, which they
 * multiply by the scales of the weights' rows, if any, then by the sums' own, which are one for
 * each token. With int32 sums y may be int32 too, as in ffk_int8_gemv(). */
typedef struct ffk_activate_step {
    ffk_matrix sums[2];
    ffk_grid channel_scales[2];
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
    FFK_STEP_MOVE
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
    };
} ffk_step;

#endif
