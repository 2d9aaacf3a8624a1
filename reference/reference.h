/* The float64 reference that `ffk run --check` and `ffk bench` hold answers against, and the seeded
 * data that they run on. It shares no arithmetic with the library. Every pointer is to host memory,
 * descriptors are ones that the library accepts, and failures leave a message in ffk_last_error().
 */
#ifndef FFK_REFERENCE_REFERENCE_H
#define FFK_REFERENCE_REFERENCE_H

#include <ffk/ffk.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Values ---------------------------------------------------------------------------------- */

enum {
    REFERENCE_NAN_BYTE = 0xFF /* Memory that is full of it holds NaN in every float type. */
};

/* Fails for a type that has no decoder here. The functions that return a status check this
 * themselves, and the others read such a type as NaN. */
ffk_status reference_require_decoder(ffk_type type);

/* Value `index` of an array, exactly and without its ffk_scales. A code of U4 or U8 has the
 * default zero point. */
double reference_value(const void *data, ffk_type type, int64_t index);

/* Reads `count` values, `stride` apart, starting at index `first`. A block format is read in whole
 * blocks, with a stride of 1. */
void reference_read_values(const void *data, ffk_type type, int64_t first, int64_t stride,
                           int64_t count, double *values);

/* Rounds to nearest. The type is one of weights, and no block format. */
void reference_store(void *data, ffk_type type, int64_t index, float value);

/* What `value` becomes when it is stored as a float type or as int32, which truncates. */
double reference_round(ffk_type type, float value);

static inline size_t reference_bytes(ffk_type type, int64_t count) {
    const ffk_type_info *info = ffk_type_describe(type);
    return (size_t)(count / info->block_values * info->block_bytes);
}

/* ---- Seeded data ----------------------------------------------------------------------------- */
/* Every value depends only on the seed and its index. */

/* Writes `count` values of a type of weights. They have mean 0, and are close to Gaussian unless
 * they come in blocks. A deviation of 1 / sqrt(inputs) gives weights that keep the size of their
 * input. */
void reference_fill(void *data, ffk_type type, int64_t count, float deviation, uint64_t seed);

/* Scales from 0.5 to 1.5 times `mean`, short enough that their product with 8 bits is exact. */
void reference_fill_scales(float *scales, int64_t count, float mean, uint64_t seed);

/* Between 0 and 1, and neither. */
double reference_uniform(uint64_t seed, int64_t index);

/* Writes the numbers from 0 to count - 1 in a random order. */
void reference_shuffle(uint64_t seed, int count, int32_t *order);

/* ---- Dense layers ---------------------------------------------------------------------------- */

/* One row of weights in any layout of a file, with its zero points and all its scales. */
void reference_decode_row(const ffk_weights *weights, int64_t row, double *values);

/* One token of x, times its scales and after the norm, which may be NULL. */
void reference_read_token(const ffk_view *x, int64_t token, const ffk_rms_norm *norm,
                          double *values);

/* y[tokens, rows] = x[tokens, cols] * weights^T + bias, with dense x and y. */
ffk_status reference_project(const ffk_weights *weights, const double *x, int64_t tokens,
                             double *y);

/* The layer on its decoded weights, written to `y` as dense [tokens, outputs]. It follows scales,
 * strides, biases, the activation and the norm. It leaves out copy_type and the rounding of
 * activations, so their cost shows as error. `residual` may be NULL. */
ffk_status reference_ffn(const ffk_ffn_desc *desc, const ffk_view *x, const ffk_view *residual,
                         double *y);

/* ---- Routed layers --------------------------------------------------------------------------- */

/* Chooses one token's `top_k` experts, best first, by the rules of ffk_routing. `routing` may be
 * NULL. */
void reference_route(const ffk_routing *routing, const double *logits, int32_t experts,
                     int32_t top_k, int32_t *ids, double *weights);

/* The mixture with its shared expert, as reference_ffn() computes each. x has a float type, and
 * `ids` and `weights` are dense [tokens, top_k]. */
ffk_status reference_moe(const ffk_moe_desc *desc, const ffk_view *x, const int32_t *ids,
                         const double *weights, double *y);

/* How many experts no token of x chooses through the router. */
ffk_status reference_idle_experts(const ffk_moe_desc *desc, const ffk_view *x, int32_t *idle);

/* ---- Errors ---------------------------------------------------------------------------------- */
/* An error is the largest relative L2 error of a row. Against a row of zeros it is absolute. It is
 * NaN if either side holds NaN, so test it as `error <= tolerance`. */

/* Of y against dense right answers. */
double reference_error(const ffk_view *y, const double *expected);

/* Of y as the layer's answer to x. */
ffk_status reference_ffn_error(const ffk_ffn_desc *desc, const ffk_view *x, const ffk_view *y,
                               double *error);

/* The same for a mixture with a router. Where the router nearly ties, the rounding of x decides,
 * and either choice is right. So a token that is off by more than `limit` is also compared with
 * the choices that slightly different logits would make. */
ffk_status reference_moe_error(const ffk_moe_desc *desc, const ffk_view *x, const ffk_view *y,
                               double limit, double *error);

/* The larger of two errors. Unlike fmax(), it keeps a NaN. */
static inline double reference_worse(double a, double b) {
    return a != a || a > b ? a : b;
}

#ifdef __cplusplus
}
#endif

#endif
