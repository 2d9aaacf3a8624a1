// Runs the example, which is built into the same folder as this program, as a user would.
#include "tests/decoder/tiny_llama.h"
#include "tests/support/fixture.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <sstream>
#include <sys/wait.h>

namespace ffk_test::decoder {
namespace {

// What ffk allows one f32 operation, and one that rounds to bf16, times the square root of the
// nine that follow each other here.
constexpr double f32_tolerance = 3e-5, bf16_tolerance = 3e-2;

struct Generation {
    Tokens tokens; // The prompt, and then what was printed.
    Rows logits;
};

AssertionResult are_close(const Rows &got, const Rows &wanted, double tolerance) {
    if (got.empty() || got.size() != wanted.size())
        return testing::AssertionFailure() << got.size() << " positions, not " << wanted.size();
    for (size_t position = 0; position < got.size(); position++) {
        double difference = 0, size = 0;
        for (size_t i = 0; i < wanted[position].size(); i++) {
            difference = std::hypot(difference, got[position].at(i) - wanted[position][i]);
            size = std::hypot(size, wanted[position][i]);
        }
        if (!(difference <= tolerance * size))
            return testing::AssertionFailure()
                   << "at position " << position << " the error is " << difference / size;
    }
    return testing::AssertionSuccess();
}

class Example : public DeviceTest {
  protected:
    void save(const TinyLlama &model, const std::string &more = "") const {
        folder.write("model/model.safetensors", model.weights.file());
        folder.write("model/config.json", model.config(more));
    }

    // Returns the exit status. A --device among the arguments overrides the one under test.
    int run(const std::string &arguments) const {
        const std::string here = std::filesystem::read_symlink("/proc/self/exe").parent_path();
        const std::string command =
            "cd '" + folder.path + "' && '" + here + "/ffk_decoder' --device " +
            (device.is_gpu() ? "cuda " : "cpu ") + arguments + " >out 2>err";
        // NOLINTNEXTLINE(bugprone-command-processor,concurrency-mt-unsafe)
        const int status = std::system(command.c_str());
        return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    }

    Generation generate(const std::string &arguments, const Tokens &prompt, int count) const {
        std::string words = arguments + text(" --logits logits.safetensors --generate %d", count);
        for (const int token : prompt)
            words += text(" %d", token);
        if (run(words) != 0)
            throw std::runtime_error(folder.read("err"));
        Generation result{prompt};
        std::istringstream printed(folder.read("out"));
        for (int token = 0; printed >> token;)
            result.tokens.push_back(token);
        const checkpoint::Opened file(folder / "logits.safetensors");
        ffk_view view = {FFK_SIZED(ffk_view)};
        require(ffk_checkpoint_get_view(file, "logits", &view));
        for (int64_t row = 0; row < view.rows; row++) {
            const float *values = static_cast<const float *>(view.data) + row * view.cols;
            result.logits.emplace_back(values, values + view.cols);
        }
        return result;
    }

    // There are more positions than twice the kernel's warps.
    void expect_right(const TinyLlama &model, const std::string &arguments,
                      double tolerance) const {
        const Tokens prompt = {0, 100, 7, 7, 42, 13, 58, 91};
        constexpr size_t count = 30;
        const Generation got = generate(arguments, prompt, count);
        ASSERT_EQ(got.tokens.size(), prompt.size() + count);
        const Tokens fed(got.tokens.begin(), got.tokens.end() - 1);
        ASSERT_TRUE(are_close(got.logits, model.logits(fed), tolerance));
        for (size_t i = prompt.size(); i < got.tokens.size(); i++)
            EXPECT_EQ(got.logits[i - 1].at(got.tokens[i]), std::ranges::max(got.logits[i - 1]));
    }

    void expect_right(const Recipe &recipe, const std::string &more = "") const {
        const TinyLlama model(recipe);
        save(model, more);
        expect_right(model, "model", f32_tolerance);
    }

    AssertionResult refuses(const std::string &arguments, const std::string &message) const {
        const int status = run(arguments);
        const std::string err = folder.read("err");
        return AssertionResult(status == 2 && contains(err, message) && folder.read("out").empty())
               << "status " << status << ": " << err;
    }

    checkpoint::Folder folder;
};

FFK_DEVICE_SUITE_OF(Decoder, Example);
FFK_SUITE_ON(DecoderOnGpu, Example, FFK_DEVICE_CUDA);
FFK_SUITE_ON(DecoderInput, Example, FFK_DEVICE_CPU);

TEST_P(Decoder, MatchesFloat64) {
    expect_right({});
}

TEST_P(Decoder, TakesQwen2WithBiasesAndTiedEmbeddings) {
    expect_right({.family = "qwen2", .tied = true},
                 R"("sliding_window": 4, "use_sliding_window": false)");
}

TEST_P(Decoder, TakesHeadsOfAnySize) {
    expect_right({.heads = 2, .kv_heads = 2, .head_size = 2});
    expect_right({.heads = 2, .kv_heads = 1, .head_size = 322});
    expect_right({.heads = 1, .kv_heads = 1, .head_size = 512});
}

TEST_P(Decoder, RunsWithBf16Activations) {
    const TinyLlama model({.type = BF16});
    save(model);
    expect_right(model, "model --activations bf16", bf16_tolerance);
}

TEST_P(Decoder, TakesGgufWithAndWithoutPermutedRows) {
    for (const char *family : {"llama", "qwen2"}) {
        const TinyLlama model({.family = family});
        model.save_gguf(folder / "model.gguf");
        expect_right(model, "model.gguf", f32_tolerance);
    }
}

TEST_P(Decoder, TakesQuantizedGgufWithTiedEmbeddings) {
    for (const ffk_type type : {FFK_TYPE_Q4_0, FFK_TYPE_Q8_0}) {
        const TinyLlama model({.type = type, .tied = true});
        model.save_gguf(folder / "model.gguf");
        expect_right(model, "model.gguf", device.is_gpu() ? bf16_tolerance : f32_tolerance);
    }
}

// Rounding costs each of the nine operations about 1e-2, as bf16 may.
TEST_P(Decoder, RoundsTheActivationsOfBlockFormatsOnRequest) {
    const TinyLlama model({.type = FFK_TYPE_Q8_0});
    model.save_gguf(folder / "model.gguf");
    const std::string plain = "model.gguf --activations f32";
    expect_right(model, plain + " --quantize-activations", bf16_tolerance);
    EXPECT_FALSE(are_close(generate(plain + " --quantize-activations", {1, 2}, 1).logits,
                           generate(plain, {1, 2}, 1).logits, 1e-3));
}

TEST_P(DecoderInput, GivesTheSameLogitsOnAnyNumberOfThreads) {
    save(TinyLlama({}));
    EXPECT_EQ(generate("model --threads 1", {1, 2}, 4).logits,
              generate("model --threads 3", {1, 2}, 4).logits);
}

TEST_P(DecoderOnGpu, GivesTheLogitsOfTheCpu) {
    Tokens prompt;
    for (int i = 0; i < 70; i++)
        prompt.push_back(i * 37 % TinyLlama::vocabulary);
    for (const ffk_type type : {F32, BF16}) {
        save(TinyLlama({.type = type, .heads = 8, .kv_heads = 4, .head_size = 320}));
        EXPECT_TRUE(are_close(generate("model", prompt, 1).logits,
                              generate("model --device cpu", prompt, 1).logits,
                              type == F32 ? f32_tolerance : bf16_tolerance))
            << name_of(type);
    }
}

TEST_P(DecoderInput, ReadsSettingsAsTransformersWritesThem) {
    expect_right({}, R"("rope_parameters": {"rope_theta": 500, "rope_type": "default"})");
    expect_right({.family = "mistral"}, R"("rope_scaling": null, "sliding_window": 37)");
}

TEST_P(DecoderInput, NamesWhatItDoesNotImplement) {
    const char *const cases[][2] = {
        {R"("rope_scaling": {"rope_type": "llama3"})", R"(rope_scaling.rope_type is "llama3")"},
        {R"("rope_scaling": {"type": "linear"})", R"(rope_scaling.type is "linear")"},
        {R"("rope_parameters": {"rope_type": "yarn"})", R"(rope_parameters.rope_type is "yarn")"},
        {R"("partial_rotary_factor": 0.5)", "partial_rotary_factor is 0.5"},
        {R"("sliding_window": 31)", "sliding_window is 31"},
    };
    for (const auto &[setting, message] : cases) {
        save(TinyLlama({}), setting);
        EXPECT_TRUE(refuses("model 1", message));
    }
    save(TinyLlama({.family = "qwen3"}));
    EXPECT_TRUE(refuses("model 1", "\"qwen3\""));
    save(TinyLlama({.heads = 1, .kv_heads = 1, .head_size = 514}));
    EXPECT_TRUE(refuses("model 1", "head_dim is 514"));

    TinyLlama llama3({});
    llama3.weights.set(checkpoint::filled("rope_freqs.weight", F32, {8}, 1));
    llama3.save_gguf(folder / "model.gguf");
    EXPECT_TRUE(refuses("model.gguf 1", "rope_freqs.weight"));
}

TEST_P(DecoderInput, NamesWhatIsWrongWithAModel) {
    const auto spoil = [&](const std::function<void(TinyLlama &)> &change) {
        TinyLlama model({});
        change(model);
        save(model);
    };
    spoil([](TinyLlama &model) { model.recipe.kv_heads = 4; });
    EXPECT_TRUE(refuses("model 1", "num_key_value_heads is 4"));
    spoil([](TinyLlama &model) { model.recipe.heads = 0; });
    EXPECT_TRUE(refuses("model 1", "num_attention_heads is 0"));
    spoil([](TinyLlama &model) { model.recipe.kv_heads = 3; });
    EXPECT_TRUE(refuses("model 1", "model.layers.0.self_attn.k_proj.weight is 32 x 64"));
    spoil([](TinyLlama &model) { model.weights.drop("lm_head.weight"); });
    EXPECT_TRUE(refuses("model 1", "lm_head.weight"));
    spoil([](TinyLlama &model) {
        model.weights.set(checkpoint::filled("model.norm.weight", F32, {TinyLlama::hidden}, NAN));
    });
    EXPECT_TRUE(refuses("model 1", "NaN"));
    std::filesystem::remove(folder / "model/config.json");
    EXPECT_TRUE(refuses("model 1", "config.json"));
}

TEST_P(DecoderInput, NamesBadArguments) {
    save(TinyLlama({}));
    const char *const cases[][2] = {
        {"", "a model and"},
        {"model", "a model and"},
        {"absent 1", "absent"},
        {"model 1 101", "a token is '101'"},
        {"model hello", "a token is 'hello'"},
        {"model 1 --generate 0", "--generate is '0'"},
        {"model 1 --device tpu", "--device is 'tpu'"},
        {"model 1 --activations f8", "--activations is 'f8'"},
        {"model 1 --threads 0", "--threads is '0'"},
        {"model 1 --logits no/such/file", "no/such/file"},
        {"model 1 --bogus", "--bogus"},
    };
    for (const auto &[arguments, message] : cases)
        EXPECT_TRUE(refuses(arguments, message)) << arguments;
}

} // namespace
} // namespace ffk_test::decoder
