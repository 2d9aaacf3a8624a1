// How much memory `ffk run` takes to time a layer.
#include "tests/cli/program.h"

#include <gmock/gmock.h>

namespace ffk_test::cli {
namespace {

using testing::ContainsRegex;

constexpr int64_t megabyte = 1000000, model_bytes = 25 * megabyte;

class Timing : public Program {
  protected:
    // A token reads 2 of the experts, so it takes very many copies of them to fill a cache.
    void write_experts(int64_t experts) const {
        const int64_t width = model_bytes / (experts * 3 * 64 * 2);
        const std::string block = "model.layers.0.mlp.";
        const auto zeros = [&](const std::string &name, const Shape &shape) {
            return Tensor{block + name, "BF16", shape,
                          std::string(2 * shape[0] * shape[1] * shape[2], '\0')};
        };
        write_model({{tensor(block + "gate.weight", BF16, {experts, 64}),
                      zeros("experts.gate_up_proj", {experts, 2 * width, 64}),
                      zeros("experts.down_proj", {experts, 64, width})}});
        folder.write("model/config.json", R"({"model_type": "mixtral", "num_experts_per_tok": 2})");
    }

    Outcome run(const std::string &tokens) const {
        return ffk({"run", "model", "--tokens", tokens, "--device", "cpu", "--threads", "2"});
    }

    static int copies(const Outcome &outcome) {
        const std::string words = "memory allowed ";
        return std::stoi(outcome.out.substr(outcome.out.find(words) + words.size()));
    }
};

TEST_F(Timing, TakesAtMostTheLayerAndAGigabyte) {
    for (const auto &[experts, tokens] : {std::pair{128, "1"}, {4096, "512"}}) {
        write_experts(experts);
        const Outcome timed = run(tokens);
        EXPECT_EQ(timed, 0);
        EXPECT_THAT(timed.out, ContainsRegex("us a call"));
        EXPECT_LT(timed.peak_bytes, model_bytes + 1000 * megabyte) << experts;
    }
}

TEST_F(Timing, MakesFewerCopiesUnderALimitAndSaysSo) {
    write_experts(128);
    for (const auto &[megabytes, most] : {std::pair{400, 4}, {80, 1}}) {
        limits[RLIMIT_DATA] = megabytes * megabyte;
        const Outcome timed = run("1");
        ASSERT_EQ(timed, 0);
        ASSERT_THAT(timed.out, ContainsRegex("us a call.*memory allowed"));
        EXPECT_LE(copies(timed), most);
    }
}

} // namespace
} // namespace ffk_test::cli
