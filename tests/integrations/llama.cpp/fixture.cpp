#include "fixture.h"

#include "stand_in.h"

#include <cmath>
#include <dlfcn.h>

void Llama::SetUp() {
    ggml_log_set(
        [](ggml_log_level level, const char *text, void *) {
            if (level == GGML_LOG_LEVEL_WARN || level == GGML_LOG_LEVEL_ERROR)
                std::cerr << text;
        },
        nullptr);
    take_calls();
    device = stand_in_device();
    if (std::string(GetParam()) == "cpu")
        return;
    device = nullptr;
    if (const char *path = std::getenv("FFK_GGML_CUDA")) {
        void *library = dlopen(path, RTLD_LAZY);
        ASSERT_TRUE(library) << dlerror();
        auto *get =
            reinterpret_cast<ggml_backend_reg_t (*)()>(dlsym(library, "ggml_backend_cuda_reg"));
        ASSERT_TRUE(get) << dlerror();
        if (ggml_backend_reg_dev_count(get()) > 0)
            device = ggml_backend_reg_dev_get(get(), 0);
    }
    ASSERT_TRUE(device || !std::getenv("FFK_REQUIRE_GPU")) << "no GPU, or no FFK_GGML_CUDA";
    if (!device)
        GTEST_SKIP() << "no GPU, or no FFK_GGML_CUDA";
}

void Llama::expect_close(const std::vector<float> &got, const std::vector<float> &wanted,
                         double bound) const {
    ASSERT_EQ(got.size(), wanted.size());
    double error = 0, size = 0;
    for (size_t i = 0; i < got.size(); i++) {
        error += std::pow(got[i] - wanted[i], 2);
        size += std::pow(wanted[i], 2);
    }
    // A GPU rounds x and the weights to bf16.
    EXPECT_LE(std::sqrt(error), (device == stand_in_device() ? bound : kRounded) * std::sqrt(size));
}

void Llama::expect(const Builder &build, const Calls &calls, double bound) const {
    Net reference, net(device);
    reference.plan(build(reference));
    net.plan(build(net));
    take_calls();
    const std::vector<float> first = net.run();
    EXPECT_EQ(take_calls(), calls);
    expect_close(first, reference.run(), bound);
    for (int again = 0; again < 2; again++)
        EXPECT_TRUE(net.run() == first);
}

Ffn::Ffn(Net &net)
    : norm(net.parameter(kHidden)), gate(net.weights(GGML_TYPE_Q4_K, kHidden, kWide)),
      up(net.weights(GGML_TYPE_Q4_K, kHidden, kWide)),
      down(net.weights(GGML_TYPE_Q6_K, kWide, kHidden)) {}

ggml_tensor *Ffn::operator()(Net &net, ggml_tensor *x) {
    normed = ggml_mul(net, ggml_rms_norm(net, x, 0.25F), norm);
    gated = ggml_mul_mat(net, gate, normed);
    activated = ggml_swiglu_split(net, gated, ggml_mul_mat(net, up, normed));
    projected = ggml_mul_mat(net, down, activated);
    return ggml_add(net, projected, x);
}

INSTANTIATE_TEST_SUITE_P(On, Llama, testing::Values("cpu", "gpu"),
                         [](const auto &test) { return test.param; });
