#include "bench/peers/openblas.h"

#include "bench/harness/status.h"
#include "reference/reference.h"

#include <dlfcn.h>
#include <math.h>
#include <string.h>

/* From the CBLAS standard. */
enum {
    ROW_MAJOR = 101,
    NO_TRANSPOSE = 111,
    TRANSPOSE = 112
};

/* ISO C has no cast from dlsym()'s result to a function pointer. */
static bool find(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

ffk_status bench_openblas_open(int threads, bench_openblas *self) {
    *self = (bench_openblas){.library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL)};
    void (*set_threads)(int);
    const char *(*describe)(void);
    if (!self->library || !find(self->library, "cblas_sgemm", &self->sgemm) ||
        !find(self->library, "openblas_set_num_threads", &set_threads) ||
        !find(self->library, "openblas_get_config", &describe))
        /* NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread. */
        return bench_fail(FFK_ERROR_UNSUPPORTED, "%s", dlerror());
    set_threads(threads);
    self->name = describe();
    return FFK_OK;
}

void bench_openblas_close(bench_openblas *self) {
    if (self->library)
        dlclose(self->library);
}

static void multiply(const bench_openblas *self, const bench_matrix *matrix, int copy,
                     const void *x, int64_t x_stride, float *y) {
    const void *weights = bench_pool_copy(&self->layer->weights.pool, copy) + matrix->offset;
    int rows = (int)(matrix->parts * matrix->rows), cols = (int)matrix->cols;
    self->sgemm(ROW_MAJOR, NO_TRANSPOSE, TRANSPOSE, self->tokens, rows, cols, 1, x, (int)x_stride,
                weights, cols, 0, y, rows);
}

static ffk_status call_openblas(const void *user, int copy) {
    const bench_openblas *self = user;
    const bench_layer *layer = self->layer;
    int64_t width = layer->intermediate;
    multiply(self, &layer->weights.gate_up, copy, layer->x.device, layer->hidden, self->sums);
    for (int64_t token = 0; token < self->tokens; token++) {
        float *gate = self->sums + 2 * width * token, *up = gate + width;
        for (int64_t i = 0; i < width; i++)
            gate[i] *= up[i] / (1 + expf(-gate[i]));
    }
    multiply(self, &layer->weights.down, copy, self->sums, 2 * width, layer->y);
    return FFK_OK;
}

static ffk_status call_products(const void *user, int copy) {
    const bench_openblas *self = user;
    const bench_layer *layer = self->layer;
    multiply(self, &layer->weights.gate_up, copy, layer->x.device, layer->hidden, self->sums);
    multiply(self, &layer->weights.down, copy, self->sums, 2 * layer->intermediate, layer->y);
    return FFK_OK;
}

void bench_openblas_add_products(const bench_openblas *self, bench_case *target) {
    if (self->sums)
        bench_case_add(target, BENCH_YARDSTICK, "sgemm", "",
                       (bench_work){call_products, self, self->layer->weights.pool.copies},
                       (bench_answer){0});
}

void bench_openblas_add(bench_openblas *self, const bench_layer *layer, bench_case *target) {
    self->layer = layer;
    self->tokens = (int)target->tokens;
    if (!self->sums)
        self->sums = bench_allocate(
            layer->rig, FFK_MEMORY_HOST,
            reference_bytes(FFK_TYPE_F32, 2 * layer->intermediate * layer->capacity));
    bench_trial *trial =
        bench_case_add(target, BENCH_PEER, "openblas", "",
                       (bench_work){call_openblas, self, layer->weights.pool.copies},
                       bench_layer_answer(layer, target->tokens, false, false));
    bench_trial_set_status(trial, self->sums ? FFK_OK : FFK_ERROR_OUT_OF_MEMORY);
    snprintf(trial->kernels, sizeof trial->kernels, "%s", self->name);
}
