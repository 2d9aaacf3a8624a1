/* The inner loops. simd/body.h defines them once, and is built for each instruction set. */
#ifndef FFK_CPU_FALLBACK_KERNELS_H
#define FFK_CPU_FALLBACK_KERNELS_H

#include "host/step.h"

enum {
    FFK_CPU_TILE_ROWS = 4,
    FFK_CPU_MAX_TILE_TOKENS = 6,
    /* Float tiles are a whole number of these wide: two vectors of the widest instruction set. */
    FFK_CPU_STEP_COLS = 32,
    /* Columns that are summed in f32 before they join a total, and that a buffer of a row holds. */
    FFK_CPU_BLOCK_COLS = 512,
    FFK_CPU_COLS_PER_PREFETCH = 8,
    FFK_GROUP = 32, /* Every block format is made of groups of this many values. */
    FFK_GROUP_WORDS = FFK_GROUP / 4,
    FFK_CPU_GROUP_TOKENS = 64 /* The most that share the unpacking of a group tile. */
};

/* A float tile folds a decoder's power of two into its scales, so they must stay below this. */
#define FFK_CPU_TILE_SCALE_LIMIT 0x1p120F

/* totals[token][row] += the dot product of a row of weights and a row of x. Vectors lie along k,
 * so a product has the same bits wherever it is in a tile, and however many tokens the tile has. */
typedef struct ffk_cpu_float_tile {
    ffk_type type;
    const void *rows[FFK_CPU_TILE_ROWS];
    int64_t first_col, cols;
    /* For the types that need them: the scale of each row, for each `run_cols` columns. */
    const float *scales;
    int64_t run_cols;
    int64_t tokens;
    const float *x; /* [tokens, cols] without gaps. */
    double *totals;
    int64_t totals_stride;
    /* Weights that are needed next. The tile prefetches them as it goes, and moves `ahead` on. */
    uintptr_t ahead, ahead_stride;
} ffk_cpu_float_tile;

/* sums[token][row] = the exact dot product, of any length up to FFK_INT8_MAX_COLS. */
typedef struct ffk_cpu_int8_tile {
    const int8_t *rows[FFK_CPU_TILE_ROWS];
    int64_t cols, tokens;
    const int8_t *x;
    int64_t x_stride;
    int32_t sums[FFK_CPU_MAX_TILE_TOKENS][FFK_CPU_TILE_ROWS];
} ffk_cpu_int8_tile;

/* A group of int8 inputs. The sum of the codes is what a weight's offset multiplies. */
typedef struct ffk_cpu_group {
    int8_t codes[FFK_GROUP];
    float scale, sum;
} ffk_cpu_group;

/* totals[token][row] += the dot product of `bytes` bytes of a row of blocks and a token's groups.
 * It writes the totals of a full tile, however few `rows` are. */
typedef struct ffk_cpu_group_tile {
    ffk_type type;
    const uint8_t *weights;
    int64_t rows, row_bytes, bytes;
    const ffk_cpu_group *x; /* [groups, tokens] */
    int64_t tokens, x_stride;
    double *totals;
    int64_t totals_stride;
    uintptr_t ahead; /* From here on it prefetches as many bytes as a full tile reads. */
} ffk_cpu_group_tile;

/* Rows are addressed by their start and a column, since only a format knows where its values are.
 */
typedef struct ffk_cpu_kernels {
    const char *features;
    int64_t tile_tokens; /* The most tokens whose sums fit in registers. */
    void (*decode)(ffk_type type, const void *row, int64_t col, int64_t count, float scale,
                   float *values);
    /* Of a block format: whole blocks, and at most FFK_CPU_BLOCK_COLS values. */
    void (*decode_blocks)(ffk_type type, const void *row, int64_t col, int64_t count,
                          float *values);
    void (*encode)(ffk_type type, void *row, int64_t col, int64_t count, const float *values);
    void (*float_tile)(ffk_cpu_float_tile *tile);
    void (*int8_tile)(ffk_cpu_int8_tile *tile);
    void (*group_tile)(const ffk_cpu_group_tile *tile); /* NULL in the portable build. */
    int64_t group_rows;                                 /* Of a full group tile. */
} ffk_cpu_kernels;

/* A build has the portable kernels, and those of its own architecture. */
extern const ffk_cpu_kernels ffk_cpu_portable;
extern const ffk_cpu_kernels ffk_cpu_avx2, ffk_cpu_avx512, ffk_cpu_avx512_vnni;
extern const ffk_cpu_kernels ffk_cpu_neon, ffk_cpu_neon_dot;

/* The best kernels within `limit` that both the processor and the operating system support. */
const ffk_cpu_kernels *ffk_cpu_choose_kernels(ffk_isa limit);

#endif
