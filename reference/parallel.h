/* Fork and join, for making data, checking answers and measuring the CPU's floor. */
#ifndef FFK_REFERENCE_PARALLEL_H
#define FFK_REFERENCE_PARALLEL_H

#include <stdint.h>

enum {
    REFERENCE_MAX_THREADS = 1024
};

/* Handles the items [begin, end) on behalf of thread number `thread`. */
typedef void reference_task(void *user, int thread, int64_t begin, int64_t end);

/* Shares `items` out evenly among 1 to REFERENCE_MAX_THREADS threads, which all start together. */
void reference_parallel(int threads, int64_t items, reference_task *task, void *user);

/* How many threads pay for themselves on this many simple operations. */
int reference_threads_for(int64_t operations);

#endif
