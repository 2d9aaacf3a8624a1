// ffk_moe_route().
#include "tests/host/streams/recording.h"
#include "tests/moe/fixture.h"
#include "tests/support/random.h"

#include <cmath>

namespace ffk_test {
namespace {

using Ids = std::vector<int64_t>;

struct RouteCase {
    int64_t top_k = 2;
    Routing routing;
    Matrix bias;
    ffk_type id_type = I32, weight_type = F32;
    Layout layout;
};

// Valid as it stands, and tests may change it.
struct RouteCall {
    RouteCall(const Device &device, const Matrix &values, const RouteCase &recipe)
        : stream(device.stream()), logits(device, values, recipe.layout),
          bias(device, recipe.bias, recipe.layout.of_companions()),
          ids(device, poisoned(recipe.id_type, values.rows, recipe.top_k), recipe.layout),
          weights(device, poisoned(recipe.weight_type, values.rows, recipe.top_k), recipe.layout),
          routing(describe_routing(recipe.routing, recipe.bias ? &bias.view : nullptr)) {}

    ffk_status queue() const {
        return ffk_moe_route(stream, &routing, &logits.view, &ids.view, &weights.view);
    }

    ffk_stream *stream;
    PlacedMatrix logits, bias, ids, weights;
    ffk_routing routing;
};

Matrix row_of(const std::vector<double> &values) {
    Matrix row(F32, 1, std::ssize(values));
    for (int64_t i = 0; i < row.cols; i++)
        row.set(0, i, values[i]);
    return row;
}

Ids row_of(const Indices &ids, int64_t row) {
    return {ids.values.begin() + row * ids.cols, ids.values.begin() + (row + 1) * ids.cols};
}

AssertionResult are_valid_and_distinct(const Indices &ids, int64_t experts) {
    for (int64_t row = 0; row < ids.rows; row++) {
        const Ids chosen = row_of(ids, row);
        const std::set<int64_t> distinct(chosen.begin(), chosen.end());
        if (distinct.size() != chosen.size() || *distinct.begin() < 0 ||
            *distinct.rbegin() >= experts)
            return testing::AssertionFailure()
                   << "token " << row << " has the ids " << testing::PrintToString(chosen);
    }
    return testing::AssertionSuccess();
}

class RouteTest : public DeviceTest {
  protected:
    // Tokens whose ranking f32 could change have only their ids' range checked. They must be few.
    void check(const Matrix &logits, const RouteCase &recipe) {
        SCOPED_TRACE(text("top %ld of %ld in %s, %ld tokens, scoring %d, %d groups, bias %s",
                          recipe.top_k, logits.cols, name_of(logits.type), logits.rows,
                          recipe.routing.scoring, recipe.routing.groups,
                          name_of(recipe.bias.type)));
        const RouteCall call(device, logits, recipe);
        require(call.queue());
        const Indices ids = as_indices(call.ids.read());
        const Matrix weights = call.weights.read();
        ASSERT_TRUE(are_valid_and_distinct(ids, logits.cols));
        const Batch tokens = load_tokens(logits);
        int64_t doubtful = 0;
        for (int64_t row = 0; row < logits.rows; row++) {
            const Choice choice = route(tokens[row], recipe.routing, recipe.bias, recipe.top_k);
            if (!choice.order_is_certain) {
                doubtful++;
                continue;
            }
            ASSERT_EQ(row_of(ids, row), choice.ids) << "token " << row;
            ASSERT_TRUE(within_bounds(weights.slice(row, 1),
                                      as_output({choice.weights}, recipe.top_k, {}, weights.type)))
                << "token " << row;
        }
        EXPECT_LE(doubtful, logits.rows / 4);
        EXPECT_EQ(call.logits.read().bytes, logits.bytes);
    }

    Ids choose(const std::vector<double> &logits, const RouteCase &recipe) {
        const RouteCall call(device, row_of(logits), recipe);
        require(call.queue());
        return as_indices(call.ids.read()).values;
    }

    void expect_refusal(const char *words, void (*spoil)(RouteCall &)) {
        RouteCall call(device, random.gaussian(F32, 3, 12),
                       {.top_k = 4,
                        .routing = {.groups = 4, .top_groups = 2},
                        .bias = random.gaussian(F32, 1, 12)});
        spoil(call);
        EXPECT_TRUE(refused(call.queue(), FFK_ERROR_INVALID, words)) << words;
        EXPECT_EQ(call.ids.read().bytes, poisoned(I32, 3, 4).bytes) << words;
        EXPECT_EQ(call.weights.read().bytes, poisoned(F32, 3, 4).bytes) << words;
    }

    Random random{1};
};

FFK_DEVICE_SUITE_OF(Route, RouteTest);

constexpr Routing sigmoid_scores{.scoring = FFK_SCORING_SIGMOID};

TEST_P(Route, QuickPlainAndInGroups) {
    const Layout exact{.exact = true};
    check(random.gaussian(BF16, 5, 37), {.top_k = 3, .layout = exact});
    check(random.gaussian(F32, 2, 1100), {.top_k = 40, .id_type = I64, .layout = exact});
    check(random.gaussian(F32, 5, 66), {.top_k = 4,
                                        .routing = {FFK_SCORING_SIGMOID, true, 2.5F, 6, 2},
                                        .bias = random.gaussian(F32, 1, 66, 0.1),
                                        .weight_type = BF16,
                                        .layout = exact});
}

TEST_P(Route, ValuesKnownOnPaper) {
    const Matrix logits = row_of({0, std::log(4.0), std::log(2.0), 0});
    const std::pair<Routing, std::array<double, 2>> cases[] = {
        {{}, {1.0 / 2, 1.0 / 4}},
        {{.renormalize = true, .scale = 3}, {2, 1}},
        {sigmoid_scores, {4.0 / 5, 2.0 / 3}},
        {{FFK_SCORING_SIGMOID, true}, {6.0 / 11, 5.0 / 11}},
        {{FFK_SCORING_SQRT_SOFTPLUS}, {std::sqrt(std::log(5.0)), std::sqrt(std::log(3.0))}},
    };
    for (const auto &[routing, want] : cases) {
        const RouteCall call(device, logits, {.routing = routing});
        require(call.queue());
        EXPECT_EQ(as_indices(call.ids.read()).values, (Ids{1, 2}));
        for (int slot = 0; slot < 2; slot++)
            EXPECT_NEAR(call.weights.read().at(0, slot), want[slot], 1e-6);
    }
}

TEST_P(Route, EachNumberOfExperts) {
    for (const int64_t experts :
         {1, 2, 7, 8, 31, 32, 33, 60, 64, 128, 129, 256, 257, 384, 1024, 1025, 4095, 4096})
        for (const int64_t top_k : {int64_t{1}, std::min<int64_t>(8, experts), experts})
            for (const Routing &routing : {Routing{}, Routing{FFK_SCORING_SIGMOID, true}})
                check(random.gaussian(F32, top_k > 8 ? 2 : 9, experts, 2), {top_k, routing});
}

TEST_P(Route, EachNumberOfTokens) {
    for (const int64_t tokens : {1, 2, 33, 600, 70000})
        check(random.gaussian(BF16, tokens, tokens > 600 ? 3 : 16), {});
}

// In 16 bits many logits are equal.
TEST_P(Route, EachTypeAndLayout) {
    for (const ffk_type type : float_types)
        for (const ffk_type other : float_types)
            for (const ffk_type id_type : {I32, I64}) {
                const Layout layout = id_type == I32 ? awkward : Layout{.padding = 8};
                RouteCase recipe{8, {.renormalize = true}, {}, id_type, other, layout};
                check(random.gaussian(type, 12, 130), recipe);
                recipe.bias = random.gaussian(other, 1, 130, 0.02);
                check(random.gaussian(type, 12, 130), recipe);
            }
}

TEST_P(Route, GroupsBiasAndScale) {
    // Experts, groups, the groups that are kept, and top_k.
    constexpr int32_t shapes[][4] = {{256, 8, 4, 8},  {160, 8, 3, 6},     {4, 2, 1, 2},
                                     {12, 1, 1, 3},   {21, 7, 7, 5},      {130, 65, 33, 9},
                                     {4096, 2, 1, 8}, {4096, 2048, 5, 10}};
    for (const auto &[experts, groups, top_groups, top_k] : shapes)
        for (const ffk_scoring scoring :
             {FFK_SCORING_SOFTMAX, FFK_SCORING_SIGMOID, FFK_SCORING_SQRT_SOFTPLUS})
            for (const ffk_type bias_type : {NONE, F32}) {
                const double sway = scoring == FFK_SCORING_SOFTMAX ? 1.0 / experts : 0.1;
                check(random.gaussian(F32, 12, experts),
                      {top_k,
                       {scoring, bias_type == F32, -2.5F, groups, top_groups},
                       random.gaussian(bias_type, 1, experts, sway)});
            }
}

// A masked score of zero would beat these, as it does in some libraries.
TEST_P(Route, ANegativeBiasDoesNotBringBackADroppedGroup) {
    EXPECT_EQ(
        choose({0, 0, 1, 2}, {2, {FFK_SCORING_SIGMOID, false, 0, 2, 1}, Matrix(F32, 1, 4, -5)}),
        (Ids{3, 2}));
}

TEST_P(Route, AGroupScoresItsTwoBest) {
    // The first group has the best expert, and the last has the greatest total.
    EXPECT_EQ(
        choose({9, -9, -9, 1, -9, 2, 0.5, 0.6, 0.7}, {2, {FFK_SCORING_SIGMOID, false, 0, 3, 1}}),
        (Ids{5, 3}));
}

TEST_P(Route, TiesGoToTheLowerIndex) {
    for (const int64_t experts : {8, 200, 4096})
        for (const Routing &routing : {Routing{}, sigmoid_scores, Routing{{}, false, 0, 4, 2}}) {
            check(Matrix(F32, 2, experts, 0.5), {4, routing});
            check(Matrix(F32, 2, experts, 0.5), {4, routing, Matrix(F32, 1, experts, 1)});
        }
    EXPECT_EQ(choose({1, 3, 2, 3, 2, 3}, {5}), (Ids{1, 3, 5, 2, 4}));
    EXPECT_EQ(choose({-1, -0.0, 0.0, -0.0}, {3}), (Ids{1, 2, 3}));
}

// Their scores are all 1 or all 0 in f32.
TEST_P(Route, LogitsRankWhereScoresWouldTie) {
    EXPECT_EQ(choose({30, 50, 40, 20}, {3, sigmoid_scores}), (Ids{1, 2, 0}));
    EXPECT_EQ(choose({-400, -200, 0, -300}, {3}), (Ids{2, 1, 3}));
}

TEST_P(Route, HugeAndInfiniteLogits) {
    for (const Routing &routing : {Routing{}, Routing{.renormalize = true}, sigmoid_scores}) {
        check(row_of({1e4, 1e4 + 1, -1e4, 1e4 - 2}), {3, routing});
        check(row_of({-3e38, 3e38, 0, 1}), {4, routing});
        check(row_of({-INFINITY, 1, -INFINITY, 0}), {4, routing});
    }
    check(row_of({1, INFINITY, -INFINITY, INFINITY}), {4, sigmoid_scores});
    check(row_of({-200, -300, -INFINITY}), {2, {FFK_SCORING_SIGMOID, true}});
    EXPECT_EQ(choose({1, INFINITY, -INFINITY, INFINITY}, {4}), (Ids{1, 3, 0, 2}));
}

TEST_P(Route, NaNRanksLast) {
    for (const Routing &routing : {Routing{}, sigmoid_scores}) {
        EXPECT_EQ(choose({NAN, -INFINITY, -NAN, 1, 2}, {5, routing}), (Ids{4, 3, 1, 0, 2}));
        EXPECT_EQ(choose(std::vector<double>(100, NAN), {3, routing}), (Ids{0, 1, 2}));
    }
    EXPECT_EQ(choose({NAN, 1, 3, 2}, {4, sigmoid_scores, row_of({0, -9, NAN, 0})}),
              (Ids{3, 1, 0, 2}));
}

TEST_P(Route, AnyBitsGiveValidIdsAndLeaveOtherTokensAlone) {
    for (const int64_t experts : {8, 256, 4096})
        for (const ffk_scoring scoring :
             {FFK_SCORING_SOFTMAX, FFK_SCORING_SIGMOID, FFK_SCORING_SQRT_SOFTPLUS})
            for (const int32_t groups : {0, 4}) {
                const Matrix clean = random.gaussian(F16, 9, experts);
                Matrix logits = random.bytes(F16, 9, experts);
                logits.fill_row(0, NAN);
                logits.fill_row(1, -INFINITY);
                logits.fill_row(2, INFINITY);
                logits.copy_row(3, clean, 3);
                const RouteCase recipe{4, {scoring, true, 0, groups, groups / 2}};
                const RouteCall call(device, logits, recipe), clean_call(device, clean, recipe);
                require(call.queue());
                require(clean_call.queue());
                EXPECT_TRUE(are_valid_and_distinct(as_indices(call.ids.read()), experts));
                EXPECT_TRUE(
                    same_bits(call.ids.read().slice(3, 1), clean_call.ids.read().slice(3, 1)));
                EXPECT_TRUE(same_bits(call.weights.read().slice(3, 1),
                                      clean_call.weights.read().slice(3, 1)));
            }
}

TEST_P(Route, ReplaysInAGraphWithTheDefaults) {
    RouteCall call(device, row_of({1, 2, 3}), {});
    const OwnedGraph graph = record(device, [&] {
        require(ffk_moe_route(call.stream, nullptr, &call.logits.view, &call.ids.view,
                              &call.weights.view));
    });
    call.logits.write(row_of({0, -INFINITY, 0}));
    require(ffk_graph_launch(graph.get(), device.stream()));
    EXPECT_EQ(as_indices(call.ids.read()).values, (Ids{0, 2}));
    EXPECT_TRUE(all_near(call.weights.read(), 0.5, 1e-6));
}

TEST_P(Route, NoTokensIsASuccessThatWritesNothing) {
    RouteCall call(device, row_of({1, 2, 3}), {});
    call.logits.view.rows = call.ids.view.rows = call.weights.view.rows = 0;
    EXPECT_EQ(call.queue(), FFK_OK) << ffk_last_error();
    EXPECT_EQ(call.ids.read().bytes, poisoned(I32, 1, 2).bytes);
}

TEST_P(Route, RefusesBadViews) {
    expect_refusal("logits.type i32", [](auto &c) { c.logits.view.type = I32; });
    expect_refusal("ids.type f32", [](auto &c) { c.ids.view.type = F32; });
    expect_refusal("weights.type i32", [](auto &c) { c.weights.view.type = I32; });
    expect_refusal("ids.data NULL", [](auto &c) { c.ids.view.data = nullptr; });
    expect_refusal("ids 2 3", [](auto &c) { c.ids.view.rows = 2; });
    expect_refusal("weights 3 4", [](auto &c) { c.weights.view.cols = 3; });
    expect_refusal("bias 11 12", [](auto &c) { c.bias.view.cols = 11; });
    expect_refusal("4 3", [](auto &c) {
        c.routing = {FFK_SIZED(ffk_routing)};
        c.logits.view.cols = 3;
    });
    expect_refusal("4097 4096", [](auto &c) {
        c.routing = {FFK_SIZED(ffk_routing)};
        c.logits.view.cols = FFK_MAX_EXPERTS + 1;
    });
    expect_refusal("weights overlaps logits",
                   [](auto &c) { c.weights.view.data = c.logits.view.data; });
    expect_refusal("ids overlaps bias", [](auto &c) { c.ids.view.data = c.bias.view.data; });
    expect_refusal("overlaps ids weights", [](auto &c) { c.weights.view.data = c.ids.view.data; });
    expect_refusal("stream NULL", [](auto &c) { c.stream = nullptr; });
}

TEST_P(Route, RefusesBadRouting) {
    expect_refusal("routing.struct_size", [](auto &c) { c.routing.struct_size = 0; });
    expect_refusal("scoring 3", [](auto &c) { c.routing.scoring = out_of_range<ffk_scoring>(3); });
    expect_refusal("scale", [](auto &c) { c.routing.scale = NAN; });
    expect_refusal("groups 5 12", [](auto &c) { c.routing.groups = 5; });
    expect_refusal("groups 12", [](auto &c) { c.routing.groups = c.routing.top_groups = 12; });
    expect_refusal("groups -1", [](auto &c) { c.routing.groups = -1; });
    expect_refusal("top_groups 5", [](auto &c) { c.routing.top_groups = 5; });
    expect_refusal("top_groups 0", [](auto &c) { c.routing.top_groups = 0; });
    // One group of three cannot give four experts.
    expect_refusal("top_groups 4", [](auto &c) { c.routing.top_groups = 1; });
}

} // namespace
} // namespace ffk_test
