// The other ways in which ggml runs a graph, the log, and the environment.
#include "fixture.h"

#include "integrations/llama.cpp/hooks.h"

#include <ggml-alloc.h>

namespace {

using ffk_llama::Mode;
using testing::HasSubstr;

class Log {
  public:
    Log() {
        ggml_log_set(
            [](ggml_log_level, const char *text, void *log) {
                if (std::string_view(text).starts_with("ffk"))
                    static_cast<Log *>(log)->lines.emplace_back(text);
            },
            this);
    }
    ~Log() { ggml_log_set(nullptr, nullptr); }

    std::vector<std::string> lines;
};

// llama-imatrix collects the input of every product in this way.
TEST_P(Llama, AnEvaluationCallbackSeesTheInputOfEveryProduct) {
    const auto watch = [](ggml_tensor *node, bool ask, void *seen) {
        if (!ask)
            static_cast<std::vector<std::vector<float>> *>(seen)->push_back(
                read<float>(node->src[1]));
        return !ask || node->op == GGML_OP_MUL_MAT;
    };
    Net net(device), reference;
    std::vector<std::vector<float>> seen[2];
    for (Net *side : {&net, &reference}) {
        Ffn ffn(*side);
        ggml_tensor *x = ffn(*side, side->input(kHidden, 2));
        x = ggml_mul(*side, ggml_rms_norm(*side, x, 1e-5F), ffn.norm);
        ggml_backend_sched_set_eval_callback(side->scheduler(), watch, &seen[side == &reference]);
        side->plan(ggml_mul_mat(*side, side->weights(GGML_TYPE_Q8_0, kHidden, 64), x));
        side->run();
    }
    EXPECT_EQ(take_calls(), Calls(4, "linear"));
    ASSERT_EQ(seen[0].size(), 4);
    for (size_t i = 0; i < 4; i++)
        expect_close(seen[0][i], seen[1][i]);
}

// The allocator alone reuses x's memory at once, which a fused call is still reading.
TEST_P(Llama, WithoutTheSchedulerAnOutputMayOverlapAnInput) {
    const auto build = [](Net &net) {
        ggml_tensor *x = ggml_scale(net, net.input(kHidden, 40), 2);
        x = ggml_mul(net, ggml_rms_norm(net, x, 1e-5F), net.parameter(kHidden));
        ggml_tensor *gate = ggml_mul_mat(net, net.weights(GGML_TYPE_Q8_0, kHidden, 128), x);
        ggml_tensor *up = ggml_mul_mat(net, net.weights(GGML_TYPE_Q8_0, kHidden, 128), x);
        return ggml_mul_mat(net, net.weights(GGML_TYPE_Q8_0, 128, 64),
                            ggml_swiglu_split(net, gate, up));
    };
    const auto overlaps_x = [](const ggml_tensor *y) {
        const ggml_tensor *x = y->src[1]->src[0]->src[1]->src[0]->src[0];
        const auto *from = static_cast<char *>(x->data), *to = static_cast<char *>(y->data);
        return from < to + ggml_nbytes(y) && to < from + ggml_nbytes(x);
    };
    Net net(device), scheduled(device), reference;
    reference.plan(build(reference));
    ggml_tensor *y = build(net);
    ggml_cgraph *graph = ggml_new_graph(net);
    ggml_build_forward_expand(graph, y);
    const ggml_gallocr_ptr allocator(
        ggml_gallocr_new(ggml_backend_get_default_buffer_type(net.backend())));
    ASSERT_TRUE(ggml_gallocr_alloc_graph(allocator.get(), graph));
    ASSERT_TRUE(overlaps_x(y));
    ASSERT_EQ(ggml_backend_graph_compute(net.backend(), graph), GGML_STATUS_SUCCESS);
    EXPECT_EQ(take_calls(), Calls{"norm ffn silu"});
    expect_close(read<float>(y), reference.run());

    scheduled.plan(y = build(scheduled));
    EXPECT_FALSE(overlaps_x(y));
}

TEST_P(Llama, ARealStepOfTheOptimiserStillRuns) {
    expect(
        [](Net &net) {
            // A copy, so that every run starts from the same values.
            ggml_tensor *trained = ggml_scale(net, net.input(kHidden, 2), 1);
            ggml_tensor *gradient = net.input(kHidden, 2);
            trained->flags |= GGML_TENSOR_FLAG_PARAM;
            return ggml_opt_step_sgd(net, trained, gradient, ggml_abs(net, net.input(2, 1)));
        },
        {});
}

TEST_P(Llama, OneLineSaysWhatFfkTookFromAllSplits) {
    Log log;
    {
        Net net(device);
        Ffn first(net), second(net);
        ggml_tensor *x = first(net, net.input(kHidden, 2));
        ggml_tensor *head = net.weights(GGML_TYPE_Q8_0, kHidden, 1024);
        net.on_host = true;
        x = ggml_mul_mat(net, net.weights(GGML_TYPE_F32, kHidden, kHidden), x);
        net.plan(ggml_mul_mat(net, head, second(net, x)));
        for (int i = 0; i < 3; i++)
            net.run();
        EXPECT_EQ(log.lines.size(), 1);
    }
    EXPECT_THAT(log.lines, testing::ElementsAre(HasSubstr(
                               "took 2 FFNs, 0 routed blocks and 1 other products, with 0.8 MiB")));
}

TEST(LlamaEnvironment, ItChoosesTheModeAndSaysWhyFfkIsOff) {
    const struct {
        const char *name, *value;
        Mode mode;
        const char *reason;
    } cases[] = {{"GGML_CUDA_FFK", "1", Mode::weights},
                 {"GGML_CUDA_FFK", "all", Mode::all},
                 {"GGML_CUDA_FFK", "0", Mode::off, "GGML_CUDA_FFK is 0"},
                 {"GGML_CUDA_FFK", "yes", Mode::off, "'yes'; it must be 0, 1 or all"},
                 {"GGML_CUDA_GRAPH_OPT", "1", Mode::off, "GGML_CUDA_GRAPH_OPT=1"}};
    for (const auto &test : cases) {
        Log log;
        setenv(test.name, test.value, 1);
        EXPECT_EQ(ffk_llama::mode_from_environment(), test.mode);
        unsetenv(test.name);
        if (test.reason)
            EXPECT_THAT(log.lines, testing::ElementsAre(HasSubstr(test.reason)));
        else
            EXPECT_THAT(log.lines, testing::IsEmpty());
    }
}

} // namespace
