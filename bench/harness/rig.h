/* What a measurement runs on: a stream, memory, and pools of weights that stay out of the cache. */
#ifndef FFK_BENCH_HARNESS_RIG_H
#define FFK_BENCH_HARNESS_RIG_H

#include <ffk/ffk.h>

enum {
    BENCH_MAX_BUFFERS = 64,
    BENCH_MAX_COPIES = 1024,
    BENCH_DEFAULT_REPEATS = 11,
    BENCH_MAX_REPEATS = 1000
};

typedef enum bench_mode {
    BENCH_CHAINED,  /* Calls follow each other on the stream. */
    BENCH_ISOLATED, /* A small ordinary kernel runs between calls, and its time is subtracted. */
    BENCH_HOST,     /* The time that an uncaptured GPU call takes from the calling thread. */
    BENCH_MODE_COUNT
} bench_mode;

typedef struct bench_rig {
    ffk_context *context;
    ffk_context_info info;
    ffk_stream *stream;
    int repeats;
    bool gpu;
    bool dependent_launch; /* The benchmark's own kernels can overlap on this card. */
    double spacer_us;      /* Of the kernel between isolated calls; 0 until it is needed. */
    int64_t turn;          /* Counts uncaptured calls, so that each takes the coldest copy. */
    struct bench_cublaslt
        *cublaslt; /* The peer opens it on first use; see bench_cublaslt_close(). */
    char *staging;
    size_t staging_bytes;
    int buffer_count;
    ffk_buffer *buffers[BENCH_MAX_BUFFERS];
} bench_rig;

/* Close the rig even if opening failed. The context stays the caller's. */
ffk_status bench_rig_open(ffk_context *context, int repeats, bench_rig *rig);
void bench_rig_close(bench_rig *rig);

/* Memory that lasts until bench_release_all(), or NULL with the reason in ffk_last_error(). */
void *bench_allocate(bench_rig *rig, ffk_memory memory, size_t bytes);
void bench_release_all(bench_rig *rig);
/* Releases what was allocated since rig->buffer_count was `count`. */
void bench_release_since(bench_rig *rig, int count);

/* Host memory for weights on their way to the device. It lasts until the next call, which reuses
 * its pages: touching gigabytes of fresh ones would take longer than the measurements. */
char *bench_staging(bench_rig *rig, size_t bytes);

/* A copy that has ended when it returns. */
ffk_status bench_copy(bench_rig *rig, void *destination, const void *source, size_t bytes);

/* The same values on the host and on the device. */
typedef struct bench_mirror {
    char *host, *device;
    size_t bytes;
} bench_mirror;

ffk_status bench_mirror_allocate(bench_rig *rig, size_t bytes, bench_mirror *mirror);
/* Copies the host's side to the device's. */
ffk_status bench_mirror_send(bench_rig *rig, const bench_mirror *mirror);

/* Seeded values, as from reference_fill(). */
ffk_status bench_mirror_create(bench_rig *rig, ffk_type type, int64_t count, float deviation,
                               uint64_t seed, bench_mirror *mirror);

/* Copies of one block of device memory. Calls take them in turn. */
typedef struct bench_pool {
    char *data;
    size_t bytes, stride;
    int copies;
    double floor_us[BENCH_MODE_COUNT]; /* Kept on a GPU, where it does not drift; 0 until known. */
} bench_pool;

/* Enough copies of `bytes` to fill the last-level cache 8 times, or BENCH_MAX_COPIES. */
int bench_cold_copies(const bench_rig *rig, size_t bytes);
/* How many copies of `bytes` fit, beside their source, in half of the memory. It is at least 1. */
int bench_copies_that_fit(const bench_rig *rig, size_t bytes);
bool bench_pool_is_cold(const bench_rig *rig, const bench_pool *pool);

ffk_status bench_pool_create(bench_rig *rig, size_t bytes, int copies, bench_pool *pool);

/* Sets every copy to the block at `source`, which may be the first copy itself. */
ffk_status bench_pool_fill(bench_rig *rig, const bench_pool *pool, const void *source);

/* A pool of random bf16 values, for work that only moves bytes. */
ffk_status bench_pool_create_random(bench_rig *rig, size_t bytes, int copies, bench_pool *pool);

static inline int64_t bench_round_up(int64_t value, int64_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

static inline char *bench_pool_copy(const bench_pool *pool, int copy) {
    return pool->data + (size_t)copy * pool->stride;
}

/* Something to time. call() queues it once, on copy number `copy` of its weights. */
typedef struct bench_work {
    ffk_status (*call)(const void *self, int copy);
    const void *self;
    int copies;
} bench_work;

#endif
