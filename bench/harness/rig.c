#include "bench/harness/rig.h"

#include "bench/harness/gpu/gpu.h"
#include "bench/harness/status.h"
#include "reference/reference.h"

#include <stdlib.h>

ffk_status bench_rig_open(ffk_context *context, int repeats, bench_rig *rig) {
    *rig =
        (bench_rig){.context = context, .info = {FFK_SIZED(ffk_context_info)}, .repeats = repeats};
    BENCH_TRY(ffk_context_get_info(context, &rig->info));
    BENCH_TRY(ffk_stream_create(context, &rig->stream));
    rig->gpu = rig->info.device == FFK_DEVICE_CUDA;
    return rig->gpu ? bench_gpu_open(rig) : FFK_OK;
}

void bench_rig_close(bench_rig *rig) {
    bench_release_all(rig);
    free(rig->staging);
    ffk_stream_destroy(rig->stream);
}

void *bench_allocate(bench_rig *rig, ffk_memory memory, size_t bytes) {
    /* Operations copy the largest buffers twice more. Linux would grant that much without having
     * it, and kill the process later. */
    if (rig->info.memory_bytes > 0 && bytes > (size_t)rig->info.memory_bytes / 4) {
        bench_fail(FFK_ERROR_OUT_OF_MEMORY,
                   "a buffer of %zu MB is needed; the limit is a quarter of the device's memory",
                   bytes / 1000000);
        return NULL;
    }
    if (rig->buffer_count == BENCH_MAX_BUFFERS) {
        bench_fail(FFK_ERROR_OUT_OF_MEMORY, "more than %d buffers are in use", BENCH_MAX_BUFFERS);
        return NULL;
    }
    ffk_buffer **buffer = &rig->buffers[rig->buffer_count];
    if (ffk_buffer_create(rig->context, memory, bytes, buffer) != FFK_OK)
        return NULL;
    rig->buffer_count++;
    return ffk_buffer_data(*buffer);
}

void bench_release_since(bench_rig *rig, int count) {
    /* If the wait fails, the device has faulted and nothing is running any more. */
    if (rig->buffer_count > count)
        (void)ffk_stream_synchronize(rig->stream);
    while (rig->buffer_count > count)
        ffk_buffer_destroy(rig->buffers[--rig->buffer_count]);
}

void bench_release_all(bench_rig *rig) {
    bench_release_since(rig, 0);
}

char *bench_staging(bench_rig *rig, size_t bytes) {
    if (bytes <= rig->staging_bytes)
        return rig->staging;
    char *grown = realloc(rig->staging, bytes);
    if (!grown) {
        bench_fail(FFK_ERROR_OUT_OF_MEMORY, "no host memory for %zu bytes of weights", bytes);
        return NULL;
    }
    rig->staging_bytes = bytes;
    return rig->staging = grown;
}

ffk_status bench_copy(bench_rig *rig, void *destination, const void *source, size_t bytes) {
    BENCH_TRY(ffk_copy(rig->stream, destination, source, bytes));
    return ffk_stream_synchronize(rig->stream);
}

ffk_status bench_mirror_allocate(bench_rig *rig, size_t bytes, bench_mirror *mirror) {
    mirror->host = bench_allocate(rig, FFK_MEMORY_HOST, bytes);
    mirror->device = bench_allocate(rig, FFK_MEMORY_DEVICE, bytes);
    mirror->bytes = bytes;
    return mirror->host && mirror->device ? FFK_OK : FFK_ERROR_OUT_OF_MEMORY;
}

ffk_status bench_mirror_send(bench_rig *rig, const bench_mirror *mirror) {
    return bench_copy(rig, mirror->device, mirror->host, mirror->bytes);
}

ffk_status bench_mirror_create(bench_rig *rig, ffk_type type, int64_t count, float deviation,
                               uint64_t seed, bench_mirror *mirror) {
    BENCH_TRY(bench_mirror_allocate(rig, reference_bytes(type, count), mirror));
    reference_fill(mirror->host, type, count, deviation, seed);
    return bench_mirror_send(rig, mirror);
}

static size_t cold_bytes(const bench_rig *rig) {
    const size_t assumed_cache = (size_t)64 << 20;
    return 8 * (rig->info.cache_bytes > 0 ? (size_t)rig->info.cache_bytes : assumed_cache);
}

int bench_cold_copies(const bench_rig *rig, size_t bytes) {
    size_t copies = (cold_bytes(rig) + bytes - 1) / bytes;
    return copies < BENCH_MAX_COPIES ? (int)copies : BENCH_MAX_COPIES;
}

int bench_copies_that_fit(const bench_rig *rig, size_t bytes) {
    const int64_t fit = rig->info.memory_bytes / 2 / (int64_t)bytes - 1;
    if (rig->info.memory_bytes == 0 || fit > BENCH_MAX_COPIES)
        return BENCH_MAX_COPIES;
    return fit > 1 ? (int)fit : 1;
}

bool bench_pool_is_cold(const bench_rig *rig, const bench_pool *pool) {
    return pool->bytes * (size_t)pool->copies >= cold_bytes(rig);
}

ffk_status bench_pool_create(bench_rig *rig, size_t bytes, int copies, bench_pool *pool) {
    size_t stride = (size_t)bench_round_up((int64_t)bytes, 256);
    *pool = (bench_pool){.bytes = bytes, .stride = stride, .copies = copies};
    pool->data = bench_allocate(rig, FFK_MEMORY_DEVICE, stride * (size_t)copies);
    return pool->data ? FFK_OK : FFK_ERROR_OUT_OF_MEMORY;
}

/* Repeats the first `filled` bytes until the pool is full. Doubling keeps the copies few. */
static ffk_status repeat_start(bench_rig *rig, const bench_pool *pool, size_t filled) {
    size_t total = pool->stride * (size_t)pool->copies;
    for (; filled < total; filled *= 2)
        BENCH_TRY(ffk_copy(rig->stream, pool->data + filled, pool->data,
                           filled < total - filled ? filled : total - filled));
    return ffk_stream_synchronize(rig->stream);
}

ffk_status bench_pool_fill(bench_rig *rig, const bench_pool *pool, const void *source) {
    if (source != pool->data)
        BENCH_TRY(ffk_copy(rig->stream, pool->data, source, pool->bytes));
    return repeat_start(rig, pool, pool->stride);
}

ffk_status bench_pool_create_random(bench_rig *rig, size_t bytes, int copies, bench_pool *pool) {
    uint16_t pattern[16381];
    reference_fill(pattern, FFK_TYPE_BF16, BENCH_COUNT(pattern), 1, 0);
    BENCH_TRY(bench_pool_create(rig, bytes, copies, pool));
    size_t filled = pool->stride < sizeof pattern ? pool->stride : sizeof pattern;
    BENCH_TRY(bench_copy(rig, pool->data, pattern, filled));
    return repeat_start(rig, pool, filled);
}
