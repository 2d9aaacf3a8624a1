// On a real GPU, with a library that has no code for it: see CMakeLists.txt.
#include "tests/support/fixture.h"

namespace ffk_test {
namespace {

// The usual fixture would open the device.
class NoCodeTest : public DeviceTest {
    void SetUp() override { skip_without_device(); }
};

FFK_SUITE_ON(NoCodeForTheCard, NoCodeTest, FFK_DEVICE_CUDA);

TEST_P(NoCodeForTheCard, IsRefusedWhenTheContextIsCreated) {
    const ffk_context_desc desc{FFK_SIZED(ffk_context_desc), .device = FFK_DEVICE_CUDA};
    ffk_context *context = nullptr;
    EXPECT_TRUE(refused(ffk_context_create(&desc, &context), FFK_ERROR_NO_DEVICE,
                        "code FFK_CUDA_ARCHITECTURES"));
}

TEST_P(NoCodeForTheCard, IsTheReasonForTakingTheCpu) {
    const Device fallback({.device = FFK_DEVICE_AUTO});
    ffk_context_info info{FFK_SIZED(ffk_context_info)};
    require(ffk_context_get_info(fallback.context(), &info));
    ASSERT_EQ(info.device, FFK_DEVICE_CPU);
    EXPECT_TRUE(contains(info.fallback_reason, "no code")) << info.fallback_reason;
}

} // namespace
} // namespace ffk_test
