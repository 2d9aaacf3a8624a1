// Every test runs on the stand-in and, if FFK_GGML_CUDA names a libggml-cuda.so, on the GPU.
#ifndef FFK_TESTS_LLAMA_FIXTURE_H
#define FFK_TESTS_LLAMA_FIXTURE_H

#include "calls.h"
#include "net.h"

#include <gmock/gmock.h>

#include <functional>

constexpr int64_t kHidden = 256, kWide = 512;

// Relative L2 errors against the reference. On a CPU, ffk only sums in another order.
constexpr double kExact = 1e-5;
// Rounding x to 8 bits, as ggml does, costs each product 7e-3 of Gaussian data. bf16 costs less.
constexpr double kRounded = 2e-2;

using Calls = std::vector<std::string>;
using Builder = std::function<ggml_tensor *(Net &)>;

class Llama : public testing::TestWithParam<const char *> {
  protected:
    void SetUp() override;

    void expect_close(const std::vector<float> &got, const std::vector<float> &wanted,
                      double bound = kExact) const;

    // Checks the result against the reference and ffk's calls against the list. Then it runs the
    // graph until ggml has captured and replayed it.
    void expect(const Builder &build, const Calls &calls, double bound = kExact) const;

    ggml_backend_dev_t device = nullptr;
};

// x + down(silu(gate(n)) * up(n)), where n is the norm of x, with nodes in llama.cpp's order.
struct Ffn {
    explicit Ffn(Net &net);
    ggml_tensor *operator()(Net &net, ggml_tensor *x);

    ggml_tensor *norm, *gate, *up, *down;
    ggml_tensor *normed = nullptr, *gated = nullptr, *activated = nullptr, *projected = nullptr;
};

#endif
