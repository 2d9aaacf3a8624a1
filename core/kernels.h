/* The matmul kernels, their variants, and what each variant takes of a multiprocessor. The planner
 * chooses by these facts and cuda/ instantiates by them, so each stands once. How a kernel is
 * chosen is its row in host/plan/kernels.c. */
#ifndef FFK_CORE_KERNELS_H
#define FFK_CORE_KERNELS_H

#include "core/packed.h"

/* Tuning caches hold these numbers. */
typedef enum ffk_kernel {
    FFK_KERNEL_CPU,
    FFK_KERNEL_GENERIC,
    FFK_KERNEL_STREAMING,
    FFK_KERNEL_TILED,
    FFK_KERNEL_CUBLASLT,
    FFK_KERNEL_PACKED_STREAMING,
    FFK_KERNEL_PACKED_TILED,
    FFK_KERNEL_PIPELINED,
    FFK_KERNEL_COUNT
} ffk_kernel;

/* The forms in which a streaming kernel reads x, with rows aligned to 16 bytes. */
typedef enum ffk_loader {
    FFK_LOADER_PLAIN,     /* Values as they stand; int8 has a scale for each token. */
    FFK_LOADER_NORMED,    /* With a norm whose weight has x's type, and an offset of 0 or 1. */
    FFK_LOADER_SCALED,    /* f16 with a ue8m0 scale for every FFK_F16_GROUP columns. */
    FFK_LOADER_ROUNDING,  /* bf16, rounded on the way to int8 with a scale for each token. */
    FFK_LOADER_CONVERTING /* For packed weights: any float type, with any norm or rounded. */
} ffk_loader;

/* A matmul kernel and its launch. Fields that a kernel does not use are 0. The kernel, `split` and
 * `cluster` alone fix the order of the sums. */
typedef struct ffk_config {
    ffk_kernel kernel;
    ffk_loader loader;
    ffk_type prepared;  /* The type in which a prepare step leaves x, if one comes first. */
    int32_t token_tile; /* Tokens that a block multiplies at once. */
    int32_t split;      /* Split-K: over a streaming block's warps, and otherwise over blocks. */
    int32_t depth;      /* Steps or stages whose loads are kept in flight. */
    /* If not 0, blocks that work together. A streaming kernel's share out k, with `split` warps
     * each. The tiled kernel's take the same weights for other tokens, by multicast. */
    int32_t cluster;
    int32_t ahead; /* Streaming kernels: further steps that each warp prefetches into L2. */
    /* If not 0, the weights are staged in scratch first, this many rows or experts at a time:
     * decoded for cuBLASLt, or packed for the packed tiled kernel. */
    int32_t chunk;
    int32_t row_tile;  /* Rows of the weights, gate's and up's, that a block multiplies at once. */
    int32_t one_tile;  /* Tiled kernels: 1 if a block takes one tile and is not persistent. */
    int32_t algorithm; /* cuBLASLt: a place in its heuristic's list. Past the end means the last. */
    int32_t x_depth;   /* Packed tiled kernel: stages of x, which has a ring of its own. */
    int32_t resident;  /* Packed tiled kernel: persistent blocks on each multiprocessor. */
} ffk_config;

enum {
    FFK_GENERIC_TOKENS = 4,
    FFK_F16_GROUP = 8,
    FFK_SECTOR_BYTES = 32,
    FFK_CUBLASLT_ALGORITHMS = 8,
    FFK_FP8_BLOCK = 128, /* The one size of block that 8-bit products are scaled in. */

    FFK_RING_MAX_DEPTH = 16,
    FFK_RING_BARRIER_BYTES = 2 * FFK_RING_MAX_DEPTH * 8,
    FFK_SWIZZLE_COLS = 64,   /* 16-bit values in a row of TMA's 128-byte swizzle. */
    FFK_SWIZZLE_BYTES = 1024 /* After which it repeats, and to which its stages are aligned. */
};

static FFK_CONSTEXPR bool ffk_tma_takes_pitch(int64_t bytes) {
    return bytes % 16 == 0 && bytes < INT64_C(1) << 40;
}

/* ---- Streaming: a few tokens, on weights in the file's layout -------------------------------- */

enum {
    FFK_STREAMING_ROWS = 16, /* Of a block. With a gate, 8 rows of up and the same 8 of gate. */
    FFK_STREAMING_WARP_GROUP = 2, /* A block has a multiple of this many warps; or one, in MoE. */
    FFK_STREAMING_MAX_CLUSTER = 4,
    FFK_STREAMING_MAX_WARPS = 16
};

typedef struct ffk_streaming_variant {
    ffk_type weights, x;
    ffk_loader loader;
    int token_tile, depth;
    bool listed; /* It takes its tiles from a work list. */
} ffk_streaming_variant;

/* Each pair of a format and a loader is built in all these variants. Others would spill. */
static FFK_CONSTEXPR bool ffk_streaming_has(ffk_streaming_variant variant) {
    const bool plain = variant.loader == FFK_LOADER_PLAIN || variant.loader == FFK_LOADER_SCALED;
    if (variant.token_tile > (variant.weights == FFK_TYPE_F32 ? 8 : 16))
        return false;
    if (variant.listed)
        return plain && variant.depth == 1;
    const bool deep = ffk_is_float(variant.weights) && (plain || variant.token_tile == 8);
    return variant.depth <= (deep ? 2 : 1);
}

/* The columns that a warp takes at once: 128 bytes of a row, or 84 to 210 of a block format. */
static FFK_CONSTEXPR int ffk_streaming_step_cols(ffk_type weights) {
    if (!ffk_is_block(weights))
        return 128 / ffk_block_bytes(weights);
    return ffk_code_bits(weights) == 8 ? 128 : 256;
}

/* Shared memory for one row of a step of a block format, wherever in a sector it starts. An odd
 * number of 16 bytes puts the rows on different banks. */
static FFK_CONSTEXPR int ffk_streaming_pitch(ffk_type weights) {
    const int blocks = ffk_streaming_step_cols(weights) / ffk_block_values(weights);
    return ((blocks * ffk_block_bytes(weights) + FFK_SECTOR_BYTES + 15) / 16 | 1) * 16;
}

/* The registers that a thread gets, from those that hold its loads in flight and its sums. 64 let a
 * multiprocessor keep 32 warps, which one group of 8 tokens just allows. With 36 warps, all the
 * blocks of one token's experts are often resident at once. */
static FFK_CONSTEXPR int ffk_streaming_registers(ffk_streaming_variant variant) {
    const ffk_type type = variant.weights;
    const int groups = variant.token_tile / 8;
    const int x_row = ffk_streaming_step_cols(type) * ffk_block_bytes(variant.x) / 16;
    const int weights = ffk_is_block(type)   ? (ffk_block_values(type) == 256 ? 22 : 14)
                        : ffk_is_float(type) ? 16
                                             : 20;
    const int beside_x = variant.loader == FFK_LOADER_NORMED   ? x_row
                         : variant.loader == FFK_LOADER_SCALED ? 4
                                                               : 0;
    const int converting = variant.loader == FFK_LOADER_PLAIN ? 0
                           : variant.x == FFK_TYPE_F16        ? 5 * groups
                                                              : 4 * groups - 4;
    const int held = variant.depth * (weights + groups * x_row + beside_x) + converting +
                     (type == FFK_TYPE_F32 ? 16 : 4 * groups);
    return variant.listed && held <= 28 ? 56
           : held <= 40 && groups == 1  ? 64
           : held <= 42                 ? 72
           : held <= 50                 ? 80
           : held <= 60                 ? 96
                                        : 128;
}

/* ---- Tiled: bf16, f16, and e4m3 and int8 times their like, on Hopper ------------------------- */

/* X(token tile, row tile) */
/* clang-format off */
#define FFK_TILED_VARIANTS(X)                                                                      \
    X(64, 32) X(64, 64) X(64, 128) X(64, 256) X(128, 32) X(128, 64) X(128, 128) X(128, 256)
/* clang-format on */

static FFK_CONSTEXPR int ffk_tiled_stage_bytes(int token_tile, int row_tile) {
    return (token_tile + row_tile) * FFK_SWIZZLE_COLS * 2;
}

/* Sums that pass through the ring are padded, to put a warp's rows on different banks. */
static FFK_CONSTEXPR int ffk_tiled_spill_pitch(int row_tile) {
    return row_tile + 8;
}

/* e4m3 has scales for each stage: one for each token, and one for each half of the rows. */
static FFK_CONSTEXPR int ffk_tiled_scale_bytes(ffk_type type, int token_tile) {
    return type == FFK_TYPE_E4M3 ? (token_tile + 2) * 4 : 0;
}

/* Scaling 8-bit products takes up to half as many registers again. The widest tile gets them from a
 * whole warpgroup of feeders. */
static FFK_CONSTEXPR bool ffk_tiled_trades_registers(ffk_type type, int token_tile, int row_tile) {
    return ffk_code_bits(type) == 8 && token_tile == 128 && row_tile == 256;
}

/* Whether they leave room for a second block on a multiprocessor. */
static FFK_CONSTEXPR bool ffk_tiled_fits_twice(ffk_type type, int token_tile, int row_tile) {
    const int most = token_tile == 128 ? 64 : 128;
    return row_tile <= (type == FFK_TYPE_E4M3 ? most / 2 : type == FFK_TYPE_I8 ? most : 128);
}

/* Whether they hold two products of e4m3, so that one is scaled while the next is multiplied. */
static FFK_CONSTEXPR bool ffk_tiled_overlaps_scaling(int token_tile, int row_tile) {
    return token_tile * row_tile <= 64 * 128;
}

/* Whether a tile of so many outputs can be written as codes, under a static scale or in groups. */
static FFK_CONSTEXPR bool ffk_tiled_can_round(int outputs, bool is_static) {
    return is_static ? outputs >= 32 : outputs == FFK_FP8_BLOCK;
}

/* The widest tile has room left beside its ring, through which half of its outputs pass at once. */
static FFK_CONSTEXPR int ffk_tiled_box_bytes(int token_tile, int row_tile) {
    return token_tile == 128 && row_tile == 256 ? token_tile * row_tile : 0;
}

/* Those, the ring, which at the end of a tile may hold its sums, and the barriers. */
static inline int32_t ffk_tiled_shared_bytes(ffk_type type, const ffk_config *config) {
    const int32_t ring =
        config->depth * (ffk_tiled_stage_bytes(config->token_tile, config->row_tile) +
                         ffk_tiled_scale_bytes(type, config->token_tile));
    const int32_t sums = config->token_tile * ffk_tiled_spill_pitch(config->row_tile) * 4;
    return ffk_tiled_box_bytes(config->token_tile, config->row_tile) + (ring > sums ? ring : sums) +
           2 * FFK_RING_BARRIER_BYTES;
}

/* ---- Packed streaming: a few tokens, on packed weights --------------------------------------- */

/* X(token tile, row tile, has the converting loader) */
/* clang-format off */
#define FFK_PACKED_STREAMING_VARIANTS(X)                                                           \
    X(8, 16, false) X(8, 32, false) X(16, 16, false) X(16, 32, false) X(8, 16, true) X(8, 32, true)
/* clang-format on */

enum {
    /* A token's step in shared memory, padded so that ldmatrix meets no bank conflict. */
    FFK_PACKED_X_PITCH = FFK_PACKED_COLS * 2 + 16,
    FFK_CONVERTING_TOKENS = 8,
    FFK_CONVERTING_GROUP = 32 /* The one size of group that the loader rounds, to int8. */
};

/* The converting loader also has a sum of squares for each token and lane. */
static FFK_CONSTEXPR int ffk_packed_streaming_warp_bytes(int token_tile, bool converts) {
    return token_tile * (FFK_PACKED_X_PITCH + (converts ? 32 * 4 : 0));
}

/* Whether a strip's step is only four words and a small header. */
static FFK_CONSTEXPR bool ffk_packed_is_lean(ffk_type weights) {
    return ffk_code_bits(weights) == 4 && ffk_block_values(weights) <= 64;
}

/* The compiler is held to these, so a plan can count on them. */
static FFK_CONSTEXPR int ffk_packed_streaming_registers(ffk_type weights, int token_tile,
                                                        int row_tile) {
    if (row_tile == 16)
        return token_tile == 8 ? 64 : 72;
    const bool narrow =
        (ffk_code_bits(weights) <= 4 && weights != FFK_TYPE_IQ4_XS) || weights == FFK_TYPE_Q5_0;
    return token_tile == 8 ? (narrow ? 80 : 96) : (narrow ? 96 : 128);
}

/* ---- Packed tiled: every larger batch, on Hopper --------------------------------------------- */

/* X(token tile, most warpgroups, warps that gather x, registers, columns in a stage of x) */
/* clang-format off */
#define FFK_PACKED_TILED_NARROW(X)                                                                 \
    X(16,  4, 1, 80,  128)                                                                         \
    X(32,  4, 1, 80,  128)                                                                         \
    X(48,  4, 1, 96,  128)
#define FFK_PACKED_TILED_MIDDLE(X)                                                                 \
    X(64,  4, 1, 96,  128)                                                                         \
    X(96,  3, 2, 128, 128)                                                                         \
    X(128, 3, 2, 128, 128)
#define FFK_PACKED_TILED_WIDE(X)                                                                   \
    X(144, 3, 3, 128, 64)                                                                          \
    X(192, 2, 3, 168, 64)                                                                          \
    X(256, 2, 2, 168, 64)
#define FFK_PACKED_TILED_VARIANTS(X)                                                               \
    FFK_PACKED_TILED_NARROW(X) FFK_PACKED_TILED_MIDDLE(X) FFK_PACKED_TILED_WIDE(X)
/* clang-format on */

enum {
    FFK_WARPGROUP_ROWS = 64,
    FFK_PACKED_TILED_MAX_SPLIT = 8
};

typedef struct ffk_packed_tiled_variant {
    int token_tile, most_warpgroups, gatherers, registers, x_cols;
} ffk_packed_tiled_variant;

/* The narrowest variant that holds the tokens, or else the widest. */
static FFK_CONSTEXPR ffk_packed_tiled_variant ffk_packed_tiled_variant_for(int64_t tokens) {
    ffk_packed_tiled_variant variant = {0, 0, 0, 0, 0};
#define FFK_ROW(...)                                                                               \
    if (variant.token_tile < tokens) {                                                             \
        const ffk_packed_tiled_variant next = {__VA_ARGS__};                                       \
        variant = next;                                                                            \
    }
    FFK_PACKED_TILED_VARIANTS(FFK_ROW)
#undef FFK_ROW
    return variant;
}

/* Beside the warpgroups, one warp feeds the weights and the others x. Registers can be traded only
 * between whole warpgroups. */
static FFK_CONSTEXPR int ffk_packed_tiled_warps(ffk_packed_tiled_variant variant, int warpgroups) {
    return 4 * warpgroups + (variant.gatherers == 1 ? 2 : 4);
}

static inline int32_t ffk_packed_tiled_x_stage_bytes(int32_t token_tile) {
    return token_tile * ffk_packed_tiled_variant_for(token_tile).x_cols * 2;
}

static inline int32_t ffk_packed_tiled_weight_stage_bytes(int32_t window_bytes, int32_t row_tile) {
    return row_tile / FFK_PACKED_ROWS * window_bytes;
}

/* The two rings, which under split-K hold the sums in the end; room to align them; the barriers. */
static inline int32_t ffk_packed_tiled_shared_bytes(int32_t window_bytes,
                                                    const ffk_config *config) {
    const int32_t rings =
        config->x_depth * ffk_packed_tiled_x_stage_bytes(config->token_tile) +
        config->depth * ffk_packed_tiled_weight_stage_bytes(window_bytes, config->row_tile);
    const int32_t sums = config->split > 1 ? config->token_tile * config->row_tile * 4 : 0;
    return (rings > sums ? rings : sums) + FFK_SWIZZLE_BYTES + 2 * FFK_RING_BARRIER_BYTES;
}

/* ---- Pipelined: middle and large batches, on cards without wgmma ------------------------------
 */

/* X(token tile) */
#define FFK_PIPELINED_VARIANTS(X) X(32) X(64) X(128)

enum {
    FFK_PIPELINED_WARP_ROWS = 32,
    FFK_PIPELINED_MAX_WARPS = 8,
    FFK_PIPELINED_STAGES = 3,
    FFK_PIPELINED_PARTS_BYTES = 32 << 20 /* The most sums that split-K may leave in scratch. */
};

static FFK_CONSTEXPR int ffk_pipelined_registers(int token_tile) {
    return token_tile == 32 ? 128 : token_tile == 64 ? 168 : 255;
}

/* The stages of x, and the row of each token. */
static FFK_CONSTEXPR int ffk_pipelined_shared_bytes(int token_tile) {
    return token_tile * FFK_PIPELINED_STAGES * FFK_PACKED_COLS * 2 + token_tile * 4;
}

#endif
