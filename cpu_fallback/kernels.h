/* The inner loops. simd/body.h defines them once, and is built for each instruction set.
 *
 *     word     four bytes of an operand: one f32, two bf16 or four int8
 *     group    32 weights, or 32 inputs as int8 or int16, that share a scale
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
    /* A tile takes whole steps along the inputs. A step is a group of inputs, or this many words
     * that each hold an f32 or a pair of bf16: two vectors of the widest instruction set. */
    FFK_CPU_STEP_WORDS = 32,
    /* Steps that are summed in f32 before they join a total in f64. */
    FFK_CPU_BLOCK_STEPS = 16,
    FFK_CPU_BLOCK_COLS = FFK_CPU_BLOCK_STEPS * FFK_CPU_STEP_WORDS,
    FFK_CPU_PREFETCHES_IN_A_STEP = 8, /* Of a float tile. */
    FFK_CPU_CACHE_LINE = 64,
    /* The words of a block with a cache line more, so that rows of them use different sets. */
    FFK_CPU_PADDED_BLOCK = FFK_CPU_BLOCK_COLS + FFK_CPU_CACHE_LINE / 4,
    FFK_CPU_MAX_LANES = 16,
    FFK_CPU_STEP_OUTLIERS = 8 /* A block has room for this many for each of its steps. */
};

/* A float tile folds the power of two of e4m3's decoder into its scales, so they must stay below
 * this. */
#define FFK_CPU_TILE_SCALE_LIMIT 0x1p120F

/* Memory that is needed next. A tile prefetches it bit by bit as it works, and moves `at` on. */
typedef struct ffk_cpu_ahead {
    uintptr_t at, stride;
} ffk_cpu_ahead;

/* An input that is too large for the others of its block, and so is multiplied in f32. */
typedef struct ffk_cpu_outlier {
    int32_t place; /* In the block, in the order in which the weights' codes are decoded. */
    float value;
} ffk_cpu_outlier;

/* The activations of a tile: one block of some tokens, contiguous. Its products with the rows of
 * the weights are added to totals[token][row], whose tokens are FFK_CPU_STRIP apart. */
typedef struct ffk_cpu_tokens {
    const void *x;
    int64_t count, steps;
    double *totals;
    const ffk_cpu_outlier *outliers; /* Only for groups of int16. */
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
    /* For the types that need scales. Runs are whole steps. */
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

/* A group of inputs, with the terms that one format of weights needs of it. */
typedef struct ffk_cpu_group {
    float scale;
    /* The second of each is for formats with two scales in a group. */
    union {
        float sums[2];     /* If the weights have offsets: of the codes, which those multiply. */
        int32_t starts[2]; /* Otherwise what cancels the weights' zero in each dot product. */
    };
    /* The first group of a block has these three for all of it. */
    uint16_t outliers;
    bool unrounded; /* It is kept as f32, and its scales are zero so that tiles add nothing. */
    bool lowered;   /* The scales fall short by FFK_CPU_LOWERING. */
    _Alignas(int32_t) int8_t codes[]; /* FFK_GROUP of int8, or if it is wide of int16. */
} ffk_cpu_group;

/* A step that is not rounded has its first half in place of the codes, and its second in the room
 * for outliers. */
#define FFK_CPU_HALF_STEP_BYTES (FFK_HALF_GROUP * sizeof(float))
_Static_assert(FFK_CPU_STEP_OUTLIERS * sizeof(ffk_cpu_outlier) == FFK_CPU_HALF_STEP_BYTES,
               "the room for outliers holds half a step of f32");

/* A dot product times its group's scale must stay finite until the weights' scale is applied. */
#define FFK_CPU_LOWERING 0x1p32F

static inline int64_t ffk_cpu_group_bytes(bool wide) {
    return (int64_t)sizeof(ffk_cpu_group) + (wide ? 2 * FFK_GROUP : FFK_GROUP);
}

/* Where the separate scales and zero points of a tile's rows start, in bytes. */
typedef struct ffk_cpu_grid_rows {
    int64_t scales[2 * FFK_CPU_MAX_LANES], zeros[2 * FFK_CPU_MAX_LANES];
    uint32_t zero_shifts[2 * FFK_CPU_MAX_LANES]; /* Of each one's field in its word. */
} ffk_cpu_grid_rows;

/* Any number of tokens of groups by rows as they are stored. It writes the totals of whole vectors,
 * however few `rows` are. */
typedef struct ffk_cpu_group_tile {
    ffk_type type;
    bool wide, packed;
    const uint8_t *weights; /* From the start of the block. */
    int64_t rows, row_bytes;
    int64_t bytes;      /* Of one row in this block. */
    int64_t bytes_left; /* To the end of a row. */
    uintptr_t ahead;    /* From here on it prefetches as many bytes as it reads. 0: nothing. */
    /* The rest is for separate scales. */
    const ffk_matrix *matrix;
    const ffk_cpu_grid_rows *grid_rows; /* Unless the weights are packed. */
    int64_t scales_at, zeros_at;        /* If they are, as in ffk_cpu_segment. */
    int64_t col;
    int run_shift; /* A run is 2 to this power. */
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
    /* Moves `lanes` rows of words to rows `first` on of a panel, which has room for `wide_rows`
     * times FFK_CPU_PADDED_BLOCK words. */
    void (*transpose)(const void *rows, int64_t row_bytes, int64_t steps, int64_t first,
                      float *panel);
    void (*wide_tile)(const ffk_cpu_wide_tile *tile, const ffk_cpu_tokens *tokens);
    /* Whether weights of that type need wide groups even for int8 inputs. */
    bool (*needs_wide)(ffk_type type);
    /* These two write a block of groups for weights of that type. One takes int8 inputs with a
     * scale for each step. The other rounds floats, which it overwrites, to wide groups. */
    void (*fill_groups)(ffk_type type, const int8_t *codes, const float *scales, int64_t steps,
                        void *groups);
    void (*round_groups)(ffk_type type, bool activated, float *values, int64_t steps, void *groups,
                         ffk_cpu_outlier *outliers);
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
