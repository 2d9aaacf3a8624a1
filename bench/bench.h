/* What the ffk program takes from the benchmarks: the `ffk bench` command and a timer. Failures
 * leave their message in ffk_last_error(). */
#ifndef FFK_BENCH_BENCH_H
#define FFK_BENCH_BENCH_H

#include <ffk/ffk.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `ffk bench`. argv[0] is the command's name, and every flag, --device and --threads included, is
 * still in place. Returns the exit status: 2 for bad input, 1 for a wrong answer or a failure. */
int ffk_bench_main(int argc, char **argv);

typedef struct ffk_bench_timing {
    double median_us; /* Of one call in a chain of calls. */
    double floor_us;  /* Of a plain read of as many bytes as the weights and their scales. */
    int copies;       /* Of the layer, which the calls took in turn. */
    int cold_copies;  /* As many as keep it out of the cache, if memory had allowed. */
} ffk_bench_timing;

/* Times the layer as a model would meet it, with its weights out of the cache. `desc` and `x`, of a
 * float type, are in host memory; the layer is copied to the device as often as that takes. The
 * copies get half of a GPU's memory, or a quarter of a CPU's and at most 768 MiB. */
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
