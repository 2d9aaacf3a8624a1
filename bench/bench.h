/* What the ffk program takes from the benchmarks: the `ffk bench` command, seeded data, a float64
 * reference and a timer. Failures leave their message in ffk_last_error(). */
#ifndef FFK_BENCH_BENCH_H
#define FFK_BENCH_BENCH_H

#include <ffk/ffk.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `ffk bench`. argv[0] is the command's name, and every flag, --device and --threads included, is
 * still in place. Returns the exit status: 2 for bad input, 1 for a wrong answer or a failure. */
int ffk_bench_main(int argc, char **argv);

/* Fills host memory with `count` values of a type of weights. They have mean 0, are close to
 * Gaussian unless they come in blocks, and depend only on the seed and their index. A deviation of
 * 1 / sqrt(inputs) gives weights that keep the size of their input. */
void ffk_bench_fill(void *data, ffk_type type, int64_t count, float deviation, uint64_t seed);

/* Value `index` of an array of any type in host memory, exactly and without its ffk_scales. */
double ffk_bench_value(const void *data, ffk_type type, int64_t index);

/* The layer in float64 on its decoded weights, written to `y` as dense [tokens, outputs]. It
 * follows scales, strides, biases, the activation and the norm, and shares no arithmetic with the
 * library. It leaves out copy_type and the rounding of activations, so their cost shows as error.
 * Every pointer is to host memory, `residual` may be NULL, and the descriptor is one that
 * ffk_ffn_create() accepts. */
ffk_status ffk_bench_reference(const ffk_ffn_desc *desc, const ffk_view *x,
                               const ffk_view *residual, double *y);

/* The largest relative L2 error of a row of `y`, in host memory, against the dense `reference`.
 * It is NaN if either holds NaN, so test it as `error <= tolerance`. Against a row of zeros the
 * error is absolute. */
double ffk_bench_error(const ffk_view *y, const double *reference);

typedef struct ffk_bench_timing {
    double median_us; /* Of one call in a chain of calls. */
    double floor_us;  /* Of a plain read of as many bytes as the weights and their scales. */
} ffk_bench_timing;

/* Times the layer as a model would meet it, with its weights out of the cache. `desc` and `x`, of a
 * float type, are in host memory; the layer is copied to the device as often as that takes. */
ffk_status ffk_bench_time_ffn(ffk_context *context, const ffk_ffn_desc *desc, const ffk_view *x,
                              ffk_bench_timing *timing);

/* The same for a mixture with a router. `bytes_read`, those of the weights that x hits, is what the
 * floor reads and what must stay out of the cache. */
ffk_status ffk_bench_time_moe(ffk_context *context, const ffk_moe_desc *desc, const ffk_view *x,
                              int64_t bytes_read, ffk_bench_timing *timing);

#ifdef __cplusplus
}
#endif

#endif
