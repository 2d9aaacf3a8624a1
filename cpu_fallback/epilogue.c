#include "cpu_fallback/epilogue.h"

#include "cpu_fallback/rows.h"
#include "cpu_fallback/steps.h"

/* The factor falls faster than x grows, so the limit at minus infinity is 0 and not NaN. */
static float damp(float x, float factor) {
    return factor == 0.0F ? copysignf(0.0F, x) : x * factor;
}

/* The exponential is at most 1, so it never overflows. */
static float sigmoid(float x) {
    const float e = expf(-fabsf(x));
    return (x < 0.0F ? e : 1.0F) / (1.0F + e);
}

/* Comparisons with NaN are false, so these two return it where fminf and fmaxf would drop it. */
static float at_most(float x, float limit) {
    return x > limit ? limit : x;
}

static float at_least(float x, float limit) {
    return x < limit ? limit : x;
}

static float activation(const ffk_epilogue *epilogue, float x) {
    switch (epilogue->activation) {
    case FFK_ACTIVATION_SILU:
        return damp(x, sigmoid(x));
    case FFK_ACTIVATION_GELU_TANH:
        /* (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u. */
        return damp(x, sigmoid(1.5957691216F * (x + 0.044715F * x * x * x)));
    case FFK_ACTIVATION_GELU_ERF:
        return damp(x, 0.5F * erfcf(-0.7071067812F * x));
    case FFK_ACTIVATION_RELU:
        return at_least(x, 0.0F);
    case FFK_ACTIVATION_RELU_SQUARED:
        return at_least(x, 0.0F) * at_least(x, 0.0F);
    case FFK_ACTIVATION_SWIGLU_CLAMPED:
        x = at_most(x, epilogue->limit);
        return damp(x, sigmoid(epilogue->alpha * x));
    default:
        return x;
    }
}

/* Leaves the result in place of up. */
static void activate(const ffk_epilogue *epilogue, int64_t count, ffk_cpu_strip *strip) {
    float *up = strip->sums[FFK_UP];
    if (epilogue->activation == FFK_ACTIVATION_SWIGLU_CLAMPED) {
        for (int64_t i = 0; i < count; i++) {
            up[i] = at_least(at_most(up[i], epilogue->limit), -epilogue->limit) + 1.0F;
        }
    }
    if (epilogue->gated) {
        for (int64_t i = 0; i < count; i++) {
            up[i] *= activation(epilogue, strip->sums[FFK_GATE][i]);
        }
    } else if (epilogue->activation != FFK_ACTIVATION_IDENTITY) {
        for (int64_t i = 0; i < count; i++) {
            up[i] = activation(epilogue, up[i]);
        }
    }
}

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
    activate(epilogue, count, strip);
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
