/* One layer across the ranks of MPI_COMM_WORLD. MPI's own errors end the job, as is its default. */
#ifndef SHARDED_SHARDED_H
#define SHARDED_SHARDED_H

#include <ffk/checkpoint.h>

typedef struct sharded_job {
    const ffk_checkpoint *model;
    int64_t layer, tokens;
    bool by_experts; /* Otherwise by the intermediate dimension. */
    ffk_context *context;
} sharded_job;

/* Every rank calls it. Rank 0 also runs the whole layer, and sets `error` to the largest relative
 * L2 error of a token of the sum against that. The others set it to 0. */
ffk_status sharded_run(const sharded_job *job, double *error);

#endif
