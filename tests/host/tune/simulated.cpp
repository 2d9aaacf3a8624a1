#include "tests/host/tune/simulated.h"

extern "C" {
#include "cpu_fallback/scratch.h"
#include "host/tune/table.h"
}

namespace ffk_test {
namespace {

SimulatedGpu &self(void *device) {
    return *static_cast<SimulatedGpu *>(device);
}

} // namespace

SimulatedGpu::SimulatedGpu(const char *name, int processors) : cpu_(device.context()->device) {
    backend_.copy = ffk_cpu_backend.copy;
    backend_.run = [](void *gpu, void *, const ffk_step *list, int count) {
        ffk_status status = FFK_OK;
        for (int i = 0; i < count && status == FFK_OK; i++)
            status = self(gpu).run(list[i]);
        return status;
    };
    backend_.queue_synchronize = [](void *, void *) { return FFK_OK; };
    backend_.queue_time = [](void *gpu, void *, ffk_status (*work)(void *), void *user, int count,
                             double *us) {
        for (int i = 0; i < count; i++) {
            self(gpu).clock_us_ = 0;
            require(work(user));
            us[i] = self(gpu).clock_us_;
        }
        return FFK_OK;
    };
    backend_.open_cublaslt = [](void *gpu) { return self(gpu).cublaslt_version > 0; };
    backend_.cublaslt_version = [](void *gpu) { return self(gpu).cublaslt_version; };

    ffk_context *context = device.context();
    context->backend = &backend_;
    context->device = this;
    context->facts = {.gpu = true,
                      .processors = processors,
                      .block_shared_bytes = 101376,
                      .tiled = true,
                      .cublaslt = true};
    context->info.name = name;
    context->info.cache_bytes = 1 << 19;
    ffk_table_destroy(context);
    require(ffk_table_create(context));
}

SimulatedGpu::~SimulatedGpu() {
    device.context()->backend = &ffk_cpu_backend;
    device.context()->device = cpu_;
}

ffk_status SimulatedGpu::multiply(ffk_matmul_step step) const {
    const ffk_projection *product = &step.projection;
    step.scratch_bytes = product->experts > 0
                             ? ffk_cpu_experts_scratch_bytes(product, 1)
                             : ffk_cpu_matmul_scratch_bytes(product, product->input.x.rows, 1);
    const std::unique_ptr<void, decltype(&std::free)> scratch(
        std::aligned_alloc(256, step.scratch_bytes / 256 * 256 + 256), std::free);
    step.scratch = scratch.get();
    const ffk_step whole{.kind = FFK_STEP_MATMUL, .matmul = step};
    return ffk_cpu_backend.run(cpu_, nullptr, &whole, 1);
}

ffk_status SimulatedGpu::run(const ffk_step &step) {
    // The CPU cannot finish int32 sums. The tuner finds such a plan wrong, and rejects it.
    if (step.kind == FFK_STEP_ACTIVATE && step.activate.sums[FFK_UP].type == I32)
        return FFK_OK;
    if (step.kind != FFK_STEP_MATMUL && step.kind != FFK_STEP_INT8_GEMV)
        return ffk_cpu_backend.run(cpu_, nullptr, &step, 1);
    Step seen{.config = {.kernel = FFK_KERNEL_STREAMING}};
    if (step.kind == FFK_STEP_MATMUL)
        seen = step.matmul;
    else
        seen.config.split = step.int8_gemv.split;
    steps.push_back(seen);
    clock_us_ += cost_us(seen);
    if (writes_nothing && writes_nothing(seen))
        return FFK_OK;
    return step.kind == FFK_STEP_MATMUL ? multiply(seen)
                                        : ffk_cpu_backend.run(cpu_, nullptr, &step, 1);
}

ffk_tune_result SimulatedGpu::tune(const Operation &op, const ffk_args &args) const {
    ffk_tune_result result{FFK_SIZED(ffk_tune_result)};
    require(ffk_op_tune(op.get(), device.stream(), &args, &result));
    return result;
}

std::string SimulatedGpu::exported() const {
    size_t bytes = 0;
    require(ffk_tuning_export(device.context(), nullptr, 0, &bytes));
    std::string lines(bytes, '?');
    require(ffk_tuning_export(device.context(), lines.data(), bytes, &bytes));
    return lines;
}

ffk_tuning_counts SimulatedGpu::import(const std::string &lines) const {
    ffk_tuning_counts counts{FFK_SIZED(ffk_tuning_counts)};
    require(ffk_tuning_import(device.context(), lines.data(), lines.size(), &counts));
    return counts;
}

} // namespace ffk_test
