#include "cpu_fallback/epilogue.h"

#include "cpu_fallback/rows.h"
#include "cpu_fallback/steps.h"

static void add(float *sums, const float *terms, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        sums[i] += terms[i];
    }
}

void ffk_cpu_finish(const ffk_cpu_kernels *kernels, const ffk_epilogue *epilogue, int64_t token,
                    int64_t col, int64_t count, ffk_cpu_strip *strip) {
    float terms[FFK_CPU_STRIP];
    for (int m = 0; m < ffk_cpu_matrix_count(epilogue); m++) {
        const ffk_vector *bias = &epilogue->bias[m];
        if (bias->type != FFK_TYPE_NONE) {
            kernels->decode(bias->type, bias->data, col, count, 1.0F, terms);
            add(strip->sums[m], terms, count);
        }
    }
    kernels->activate(epilogue, count, strip);
    if (epilogue->residual.type != FFK_TYPE_NONE) {
        ffk_cpu_read(kernels, &epilogue->residual, token, col, count, terms);
        add(strip->sums[FFK_UP], terms, count);
    }
    ffk_cpu_write(kernels, &epilogue->y, token, col, count, strip->sums[FFK_UP]);
}

typedef struct activate_job {
    const ffk_cpu_kernels *kernels;
    const ffk_activate_step *step;
} activate_job;

static void activate_token(const void *argument, int64_t token, int32_t slot) {
    (void)slot;
    const activate_job *job = argument;
    const ffk_epilogue *epilogue = &job->step->epilogue;
    ffk_cpu_strip strip;
    for (int64_t col = 0; col < epilogue->y.cols; col += FFK_CPU_STRIP) {
        const int64_t count = ffk_min(FFK_CPU_STRIP, epilogue->y.cols - col);
        for (int m = 0; m < ffk_cpu_matrix_count(epilogue); m++) {
            ffk_cpu_read(job->kernels, &job->step->sums[m], token, col, count, strip.sums[m]);
        }
        ffk_cpu_finish(job->kernels, epilogue, token, col, count, &strip);
    }
}

void ffk_cpu_activate(const ffk_cpu *cpu, const ffk_activate_step *step) {
    const ffk_matrix *y = &step->epilogue.y;
    const activate_job job = {cpu->kernels, step};
    ffk_cpu_pool_run(cpu->pool, &(ffk_cpu_job){activate_token, &job, y->rows, y->rows * y->cols});
}
