// A context that the planner and the tuner take for a GPU. The CPU does its steps, and its clock
// advances by what the test says they cost.
#pragma once

#include "core/backend.h"
#include "tests/support/fixture.h"

namespace ffk_test {

class SimulatedGpu {
  public:
    explicit SimulatedGpu(const char *name = "Simulated", int processors = 132);
    SimulatedGpu(const SimulatedGpu &) = delete;
    ~SimulatedGpu();

    // Of each matmul or int8 GEMV. A GEMV shows as a streaming matmul with its split.
    using Step = ffk_matmul_step;
    std::function<double(const Step &)> cost_us = [](const Step &) { return 1000; };
    std::function<bool(const Step &)> writes_nothing;
    std::vector<Step> steps;      // That were run, oldest first.
    int64_t cublaslt_version = 1; // 0: it is missing.

    ffk_tune_result tune(const Operation &op, const ffk_args &args) const;
    std::string exported() const;
    ffk_tuning_counts import(const std::string &lines) const;

    Device device{{.device = FFK_DEVICE_CPU, .threads = 1}};

  private:
    ffk_status run(const ffk_step &step);
    ffk_status multiply(ffk_matmul_step step) const;

    ffk_backend backend_{};
    void *cpu_;
    double clock_us_ = 0;
};

// Both products have several splits of k, and cuBLASLt is a candidate.
inline constexpr Case tunable{.tokens = 24, .inputs = 1024, .intermediate = 512, .outputs = 24};

inline bool is_down(const ffk_matmul_step &step) {
    return step.projection.input.x.cols == tunable.intermediate;
}

inline bool streams_with(const ffk_matmul_step &step, int split) {
    return step.config.kernel == FFK_KERNEL_STREAMING && step.config.split == split;
}

inline bool is_cublaslt(const ffk_matmul_step &step) {
    return step.config.kernel == FFK_KERNEL_CUBLASLT;
}

inline double cublaslt_wins(const ffk_matmul_step &step) {
    return is_cublaslt(step) ? 100 : 1000;
}

} // namespace ffk_test
