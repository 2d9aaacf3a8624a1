/* The steps of core/step.h on a CPU. Each has finished when it returns, and none can fail. */
#ifndef FFK_CPU_FALLBACK_STEPS_H
#define FFK_CPU_FALLBACK_STEPS_H

#include "cpu_fallback/kernels.h"
#include "cpu_fallback/pool.h"

typedef struct ffk_cpu {
    const ffk_cpu_kernels *kernels;
    ffk_cpu_pool *pool;
} ffk_cpu;

void ffk_cpu_matmul(const ffk_cpu *cpu, const ffk_matmul_step *step);
void ffk_cpu_prepare(const ffk_cpu *cpu, const ffk_prepare_step *step);
void ffk_cpu_reorder(const ffk_cpu *cpu, const ffk_reorder_step *step);
/* Only of one matrix, into bands, with its columns in order. */
void ffk_cpu_pack_bands(const ffk_cpu *cpu, const ffk_pack_step *step);
void ffk_cpu_decode(const ffk_cpu *cpu, const ffk_decode_step *step);
void ffk_cpu_activate(const ffk_cpu *cpu, const ffk_activate_step *step);
void ffk_cpu_int8_gemv(const ffk_cpu *cpu, const ffk_int8_gemv_step *step);
void ffk_cpu_route(const ffk_cpu *cpu, const ffk_route_step *step);
void ffk_cpu_sort(const ffk_sort_step *step);
void ffk_cpu_experts_matmul(const ffk_cpu *cpu, const ffk_matmul_step *step);
void ffk_cpu_combine(const ffk_cpu *cpu, const ffk_combine_step *step);

#endif
