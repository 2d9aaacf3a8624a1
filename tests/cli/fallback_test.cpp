// What the program says when it cannot use a GPU.
#include "tests/cli/program.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <optional>

namespace ffk_test::cli {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// Hides the machine's cards, if it has any, from the programs that it starts.
class WithoutGpu : public Program {
  protected:
    WithoutGpu() {
        if (const char *value = std::getenv(variable))
            before_ = value;
        setenv(variable, "", 1);
    }
    ~WithoutGpu() override { before_ ? setenv(variable, before_->c_str(), 1) : unsetenv(variable); }

  private:
    static constexpr const char *variable = "CUDA_VISIBLE_DEVICES";
    std::optional<std::string> before_;
};

TEST_F(WithoutGpu, RunAndInfoSayWhy) {
    write_model(dense_model(1));
    const Outcome run = ffk({"run", "model"});
    ASSERT_EQ(run, 0);
    EXPECT_THAT(run.out, ContainsRegex("no GPU +[^\n]*CUDA device 0[^\n]*: [a-z]"));
    EXPECT_THAT(ffk({"info"}).out, ContainsRegex("cuda +none[^\n]*CUDA device 0[^\n]*: [a-z]"));
    EXPECT_THAT(ffk({"run", "model", "--device", "cpu"}).out, Not(HasSubstr("no GPU")));
}

} // namespace
} // namespace ffk_test::cli
