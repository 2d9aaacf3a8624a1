/* The CPU's clock, and its floor: the time to read the weights and do nothing with them. */
#ifndef FFK_BENCH_HARNESS_CPU_FLOOR_H
#define FFK_BENCH_HARNESS_CPU_FLOOR_H

#include "bench/harness/rig.h"

double bench_now_us(void);

/* One sample of the time that the context's threads take to read a copy, in the faster of two
 * orders. It first waits for the threads that a peer has left spinning. */
double bench_cpu_floor_us(bench_rig *rig, const bench_pool *pool);

#endif
