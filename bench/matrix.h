/* The formats that are measured, and seeded weights in them, laid out in one block of memory. */
#ifndef FFK_BENCH_MATRIX_H
#define FFK_BENCH_MATRIX_H

#include <ffk/ffk.h>

typedef enum bench_format_id {
    BENCH_BF16,
    BENCH_F16,
    BENCH_F32,
    BENCH_FP8,
    BENCH_W8A16,
    BENCH_W8A8,
    BENCH_Q4_0,
    BENCH_Q8_0,
    BENCH_Q4_1,
    BENCH_Q5_0,
    BENCH_Q5_1,
    BENCH_Q4_K,
    BENCH_Q5_K,
    BENCH_Q6_K,
    BENCH_MXFP4,
    BENCH_FP8_A8,
    BENCH_Q4_0_A8,
    BENCH_Q8_0_A8,
    BENCH_Q4_K_A8,
    BENCH_FORMAT_COUNT
} bench_format_id;

/* Up to `tokens` tokens, a GPU call should take at most factor * floor + extra_us. */
typedef struct bench_floor_target {
    int64_t tokens;
    double factor, extra_us;
} bench_floor_target;

typedef struct bench_format {
    const char *name;
    ffk_type weight_type, x_type;
    bool by_default;                /* Measured when no format is named. */
    bench_floor_target targets[2];  /* The first that covers a batch holds. */
    int64_t block_rows, block_cols; /* Of the scales, which are f32; 0 if there are none. */
    float deviation;                /* Of 8-bit codes, so that they use their whole range. */
    bool rounds_activations;
    int64_t group_size; /* Of rounded activations, as in ffk_quantization. */
} bench_format;

extern const bench_format bench_formats[BENCH_FORMAT_COUNT];

static inline bool bench_is_quantized(const bench_format *format) {
    return !ffk_type_describe(format->weight_type)->is_float;
}

/* Whether to measure a format on rows of `cols` values. `named` is the set given to --formats. A
 * default format is left out where its blocks do not fit. */
bool bench_wants_format(unsigned named, bench_format_id id, int64_t cols);

/* Refuses a width that is not whole blocks. */
ffk_status bench_check_width(const bench_format *format, int64_t cols);

/* The relative error that a layer's answer may have against the float64 reference. */
double bench_tolerance(const bench_format *format, int64_t hidden, int64_t intermediate,
                       bool rounds_activations);

/* How the format rounds activations, if it does. */
ffk_quantization bench_quantization(const bench_format *format);

/* In microseconds, or 0 if the floor sets no target for such a batch. */
double bench_target_from_floor(const bench_format *format, int64_t tokens, double floor_us);

/* `parts` matrices of one shape, one above the other as gate and up are, and then their scales. */
typedef struct bench_matrix {
    const bench_format *format;
    int64_t rows, cols;
    int parts;
    int64_t scale_rows, scale_cols, scale_stride;
    size_t offset, scale_offset, end; /* Bytes from the start of the block. */
} bench_matrix;

/* Places the matrix at the first aligned offset from `start` on. */
bench_matrix bench_matrix_place(const bench_format *format, int64_t rows, int64_t cols, int parts,
                                size_t start);

/* Writes weights that keep the size of their input into a block of host memory. */
void bench_matrix_fill(const bench_matrix *matrix, char *block, uint64_t seed);

/* The same for any number of rows, and for the scales of every part, each in memory of its own. */
void bench_matrix_fill_rows(const bench_matrix *matrix, int64_t rows, char *values, char *scales,
                            uint64_t seed);

typedef struct bench_weights {
    ffk_weights weights;
    ffk_scales scales;
} bench_weights;

/* Describes `parts` parts, from `first` on, as one matrix. The result points into `storage`. */
const ffk_weights *bench_matrix_describe(const bench_matrix *matrix, const char *block, int first,
                                         int parts, bench_weights *storage);

static inline ffk_view bench_view(void *data, ffk_type type, int64_t rows, int64_t cols) {
    return (ffk_view){FFK_SIZED(ffk_view), .data = data, .type = type, .rows = rows, .cols = cols};
}

#endif
