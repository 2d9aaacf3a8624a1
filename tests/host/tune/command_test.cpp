// `ffk tune`.
#include "tests/cli/program.h"

#include <gmock/gmock.h>

#include <cstdlib>

namespace ffk_test::cli {
namespace {

using testing::HasSubstr;
using testing::Not;
using TuneCommand = Program;

TEST_F(TuneCommand, ACpuHasNothingToTune) {
    write_model(dense_model(2));
    for (const Words &words :
         {Words{"tune", "--device", "cpu"}, Words{"tune", "model", "--device", "cpu"}}) {
        const Outcome outcome = ffk(words);
        EXPECT_EQ(outcome, 0);
        EXPECT_THAT(outcome.out, HasSubstr("nothing to tune"));
    }
}

TEST_F(TuneCommand, NamesBadInput) {
    for (const char *list : {"0", "1,", "1,,2", "4x", "-1", "99999999999999999999"})
        EXPECT_TRUE(refuses({"tune", "--tokens", list}, {"--tokens", list}));
    EXPECT_TRUE(refuses({"tune", "absent"}, {"absent"}));
}

TEST_F(TuneCommand, AGpuMeasuresEachShapeOnce) {
    if (ffk_cuda_device_count() == 0) {
        ASSERT_STRNE(std::getenv("FFK_REQUIRE_GPU"), "1") << "There is no GPU.";
        GTEST_SKIP() << "There is no GPU, or the build has no CUDA.";
    }
    write_model(dense_model(2));
    const Words words{"tune", "model", "--device", "cuda", "--tokens", "2", "--cache", "cache"};
    const Outcome first = ffk(words), second = ffk(words);
    EXPECT_EQ(first, 0);
    EXPECT_THAT(first.out, Not(HasSubstr("from the cache")));
    EXPECT_EQ(second, 0);
    EXPECT_THAT(second.out, testing::AllOf(HasSubstr("1 usable"), HasSubstr("from the cache")));
}

} // namespace
} // namespace ffk_test::cli
