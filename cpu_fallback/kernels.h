/* The inner loops. simd/body.h defines them once, and is built for each instruction set.
 *
 *     word     four bytes of an operand: one f32, two bf16 or four int8
 *     group    32 weights of a block format, or 32 int8 inputs, that share a scale
 *     step     what one iteration of a kernel's main loop consumes along k
 *     block    FFK_CPU_BLOCK_STEPS steps, unless it is a block of a format
 *     run      columns that share a separate scale: a power of two of them, from half a step on
 *     tile     one call of a micro-kernel: a few rows of the weights by some tokens, for one block
 *     panel    a block of some rows of the weights, decoded into a buffer for tiles to reuse
 *     strip    up to FFK_CPU_STRIP outputs of one token, which pass through the epilogue together
 */
#ifndef FFK_CPU_FALLBACK_KERNELS_H
#define FFK_CPU_FALLBACK_KERNELS_H

#include "core/step.h"

enum {
    FFK_CPU_STRIP = 64, /* The most outputs of a token that are finished at once. */
    FFK_CPU_TILE_ROWS = 4,
    FFK_CPU_MAX_TILE_TOKENS = 6,
    FFK_CPU_WIDE_TOKENS = 6,
    FFK_GROUP = 32, /* Every block format is made of groups of this many values. */
    FFK_HALF_GROUP = FFK_GROUP / 2,
    FFK_CPU_MAX_GROUP_BYTES = FFK_GROUP + 2, /* In any format, with its share of the scales. */
    FFK_GROUP_WORDS = FFK_GROUP / 4,
    /* A tile takes whole steps along the inputs. A step is a group of int8, or this many words that
     * each hold an f32 or a pair of bf16: two vectors of the widest instruction set. */
    FFK_CPU_STEP_WORDS = 32,
    /* Steps that are summed in f32 before they join a total in f64. */
    FFK_CPU_BLOCK_STEPS = 16,
    FFK_CPU_BLOCK_COLS = FFK_CPU_BLOCK_STEPS * FFK_CPU_STEP_WORDS,
    FFK_CPU_PREFETCHES_IN_A_STEP = 8, /* Of a float tile. */
    FFK_CPU_CACHE_LINE = 64,
    /* The words of a block with a cache line more, so that rows of them use different sets. */
    FFK_CPU_PADDED_BLOCK = FFK_CPU_BLOCK_COLS + FFK_CPU_CACHE_LINE / 4,
    FFK_CPU_MAX_LANES = 16
};

/* A float tile folds the power of two of e4m3's decoder into its scales, so they must stay below
 * this. */
#define FFK_CPU_TILE_SCALE_LIMIT 0x1p120F

/* Memory that is needed next. A tile prefetches it bit by bit as it works, and moves `at` on. */
typedef struct ffk_cpu_ahead {
    uintptr_t at, stride;
} ffk_cpu_ahead;

/* The activations of a tile: one block of some tokens, contiguous. Its products with the rows of
 * the weights are added to totals[token][row], whose tokens are FFK_CPU_STRIP apart. */
typedef struct ffk_cpu_tokens {
    const void *x;
    int64_t count, steps;
    double *totals;
} ffk_cpu_tokens;

/* For each run of a row from some column on. Only the formats that have zero points read those. */
typedef struct ffk_cpu_factors {
    const float *scales, *zeros;
} ffk_cpu_factors;

/* A few tokens by rows as they are stored. Vectors lie along the inputs, so a product has the same
 * bits wherever it is in a tile, and however many tokens the tile has. */
typedef struct ffk_cpu_float_tile {
    ffk_type type;
    const void *rows[FFK_CPU_TILE_ROWS]; /* From the start of the block. */
    /* For the types that need scales. Runs are whole steps unless ffk_cpu_scales_half_steps(). */
    ffk_cpu_factors factors[FFK_CPU_TILE_ROWS];
    int64_t run_cols;
    ffk_cpu_ahead ahead;
} ffk_cpu_float_tile;

/* Any number of tokens by a transposed panel. Vectors lie across rows, which needs no sums across
 * lanes and fewer loads. It adds in the order of a float tile, and so gives the same bits. */
typedef struct ffk_cpu_wide_tile {
    ffk_type type; /* Of the words: FFK_TYPE_F32, or FFK_TYPE_BF16 for pairs. */
    const float *panel;
    /* The stored rows of the next panel, to prefetch. */
    uintptr_t next;
    int64_t next_rows, next_row_bytes, next_bytes;
} ffk_cpu_wide_tile;

/* sums[token][row] = the exact dot product, of any length up to FFK_INT8_MAX_COLS. */
typedef struct ffk_cpu_int8_tile {
    const int8_t *rows[FFK_CPU_TILE_ROWS];
    int64_t cols, tokens;
    const int8_t *x;
    int64_t x_stride;
    ffk_cpu_ahead ahead; /* It prefetches once for each cache line that it reads. */
    /* Subtracted from each sum, to undo a bias on the weights. */
    int32_t excess[FFK_CPU_MAX_TILE_TOKENS];
    int32_t sums[FFK_CPU_MAX_TILE_TOKENS][FFK_CPU_TILE_ROWS];
} ffk_cpu_int8_tile;

/* A group of int8 inputs, with the terms that one block format needs of it. */
typedef struct ffk_cpu_group {
    int8_t codes[FFK_GROUP];
    float scale;
    /* The second of each is for formats with two scales in a group. */
    union {
        float sums[2]; /* If the weights have offsets: of the codes, which those multiply. */
        /* Otherwise the initial value of each dot product, which cancels the weights' zero point.
         */
        int32_t starts[2];
    };
} ffk_cpu_group;

/* Any number of tokens of int8 groups by rows of a block format, as they are stored. It writes the
 * totals of whole vectors, however few `rows` are. */
typedef struct ffk_cpu_group_tile {
    ffk_type type;
    const uint8_t *weights; /* From the start of the block. */
    int64_t rows, row_bytes;
    int64_t bytes_left; /* To the end of a row. */
    uintptr_t ahead;    /* From here on it prefetches as many bytes as it reads. 0: nothing. */
} ffk_cpu_group_tile;

typedef struct ffk_cpu_strip {
    float sums[2][FFK_CPU_STRIP]; /* Indexed by FFK_UP and FFK_GATE. */
} ffk_cpu_strip;

/* A row is passed as its start and a column, since the column's address depends on the format. */
typedef struct ffk_cpu_kernels {
    const char *features;
    int64_t tile_tokens; /* The most that a float tile or an int8 tile takes. */
    bool pairs_bf16;     /* Tiles multiply bf16 weights by pairs of bf16, and not by f32. */
    void (*decode)(ffk_type type, const void *row, int64_t col, int64_t count, float scale,
                   float *values);
    /* Of a format that needs scales, from the start of a run. It may read the factors of one run
     * more than it uses. */
    void (*decode_runs)(ffk_type type, const void *codes, int64_t count, int64_t run_cols,
                        ffk_cpu_factors factors, float *values);
    /* Of a block format: whole blocks, and at most FFK_CPU_BLOCK_COLS values. */
    void (*decode_blocks)(ffk_type type, const void *row, int64_t col, int64_t count,
                          float *values);
    void (*encode)(ffk_type type, void *row, int64_t col, int64_t count, const float *values);
    /* The bits of the largest magnitude. NaN counts as larger than infinity. */
    uint32_t (*largest)(const float *values, int64_t count);
    void (*narrow)(const double *totals, int64_t count, float *values);
    /* The result overwrites the sums of up. */
    void (*activate)(const ffk_epilogue *epilogue, int64_t count, ffk_cpu_strip *strip);
    void (*float_tile)(ffk_cpu_float_tile *tile, const ffk_cpu_tokens *tokens);
    void (*begin_int8_tiles)(ffk_cpu_int8_tile *tile); /* Once for all the tiles of one x. */
    void (*int8_tile)(ffk_cpu_int8_tile *tile);

    /* The rest are absent from the portable build. */
    int64_t lanes, wide_rows;
    /* A float tile of a format for which ffk_cpu_has_block_tile() holds. */
    void (*block_tile)(ffk_cpu_float_tile *tile, const ffk_cpu_tokens *tokens);
    /* Moves `lanes` rows of words to rows `first` on of a panel, which has room for `wide_rows`
     * times FFK_CPU_PADDED_BLOCK words. */
    void (*transpose)(const void *rows, int64_t row_bytes, int64_t steps, int64_t first,
                      float *panel);
    void (*wide_tile)(const ffk_cpu_wide_tile *tile, const ffk_cpu_tokens *tokens);
    /* Sets all but the scales of `count` groups, for weights of that type. */
    void (*fill_groups)(ffk_type type, const int8_t *codes, int64_t count, ffk_cpu_group *groups);
    /* It takes up to `lanes` rows for one token, and twice as many for more. */
    void (*group_tile)(const ffk_cpu_group_tile *tile, const ffk_cpu_tokens *tokens);
} ffk_cpu_kernels;

/* A build has the portable kernels, and those of its own architecture. */
extern const ffk_cpu_kernels ffk_cpu_portable;
extern const ffk_cpu_kernels ffk_cpu_avx2, ffk_cpu_avx512, ffk_cpu_avx512_vnni, ffk_cpu_avx512_bf16;
extern const ffk_cpu_kernels ffk_cpu_neon, ffk_cpu_neon_dot;

/* The best kernels within `limit` that both the processor and the operating system support. */
const ffk_cpu_kernels *ffk_cpu_choose_kernels(ffk_isa limit);

#endif
