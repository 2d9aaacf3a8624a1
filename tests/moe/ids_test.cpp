// Ids, maps and counts, and those that name nothing.
#include "tests/host/streams/recording.h"
#include "tests/moe/fixture.h"

#include <cmath>

namespace ffk_test {
namespace {

FFK_MOE_SUITE(MoeIds);

// None is from 0 to 15. Most of the 64-bit ones would be, if they were cut to 32 bits.
std::vector<int64_t> wild_values(ffk_type type) {
    std::vector<int64_t> values{-1, -2, 16, FFK_MAX_EXPERTS, 65537, INT32_MAX, INT32_MIN};
    if (type == I64)
        values.insert(values.end(), {INT64_MIN, INT64_MIN + 1, INT64_MAX, (int64_t{1} << 32) + 1,
                                     -(int64_t{1} << 32) + 2, int64_t{1} << 62});
    return values;
}

// Makes every other id wild. What belongs to it alone becomes NaN, which must go unnoticed.
void spoil_ids(MoeProblem &problem, size_t first_wild) {
    Indices &ids = problem.given.ids;
    const std::vector<int64_t> wild = wild_values(ids.type);
    for (int64_t i = 0; i < std::ssize(ids.values); i += 2) {
        ids.values[i] = wild[(first_wild + i / 2) % wild.size()];
        if (problem.given.weights)
            problem.given.weights.set(i / ids.cols, i % ids.cols, NAN);
        if (problem.x.rows > ids.rows)
            problem.x.fill_row(i, NAN);
    }
}

Case exact_with_biases(int64_t tokens) {
    Case recipe{
        .tokens = tokens, .inputs = 48, .intermediate = 32, .outputs = 24, .bias_type = F32};
    recipe.placement.storage = FFK_STORAGE_BORROW;
    recipe.make_exact();
    return recipe;
}

TEST_P(MoeIds, QuickWildIds) {
    plans = Plans::few;
    for (const ffk_type type : {I32, I64})
        for (const ffk_type map_type : {NONE, type})
            for (const auto &[tokens, top_k] : {std::pair{1, 27}, {9, 3}}) {
                const Mix mix{.top_k = top_k,
                              .id_type = type,
                              .map_type = map_type,
                              .first_expert = map_type ? 0 : 2,
                              .all_experts = 9,
                              .assignment = {.exact = true}};
                MoeProblem problem = make_problem(exact_with_biases(tokens), mix);
                spoil_ids(problem, 0);
                check(exact_with_biases(tokens), mix, problem);
            }
}

TEST_P(MoeIds, QuickWildCounts) {
    plans = Plans::few;
    const int64_t past_32_bits = (int64_t{1} << 32) + 1;
    const std::pair<ffk_type, std::vector<int64_t>> cases[] = {
        {I32, {0, 0, 0, 0, 0}},
        {I32, {-1, 3, INT32_MIN, 2, -40}},
        {I32, {30, 0, 30, 1, 1}},
        {I32, {2, INT32_MAX, INT32_MAX, INT32_MAX, 7}},
        {I64, {1, past_32_bits, 2, 2, 2}},
        {I64, {INT64_MIN, 2 - past_32_bits, 5, INT64_MAX, INT64_MAX}},
    };
    for (const auto &[type, counts] : cases)
        for (const int64_t rows : {1, 40})
            check(exact_with_biases(rows), {.form = Form::grouped,
                                            .loads = counts,
                                            .id_type = type,
                                            .assignment = {.exact = true}});
}

TEST_P(MoeIds, WildIdsInEachForm) {
    size_t first_wild = 0;
    for (const Form form :
         {Form::summed, Form::unsummed, Form::summed_per_id, Form::unsummed_per_id})
        for (const ffk_type type : {I32, I64})
            for (const int64_t tokens : {1, 2, 70})
                for (const bool is_linear : {false, true}) {
                    Case recipe = exact_with_biases(tokens);
                    recipe.intermediate = is_linear ? 0 : recipe.intermediate;
                    const Mix mix{.form = form, .top_k = 3, .id_type = type};
                    MoeProblem problem = make_problem(recipe, mix);
                    spoil_ids(problem, first_wild++);
                    check(recipe, mix, problem);
                }
    expect_reached(streaming | generic | tiled);
}

TEST_P(MoeIds, WildEntriesInTheMap) {
    for (const ffk_type type : {I32, I64})
        for (const int64_t tokens : {1, 40}) {
            const std::vector<int64_t> wild = wild_values(type);
            const auto entries = static_cast<int32_t>(wild.size() + 3);
            const Mix mix{.top_k = entries + 1, .map_type = type, .assignment = {.exact = true}};
            MoeProblem problem = make_problem(exact_with_biases(tokens), mix);
            Indices &map = problem.given.map = {type, 1, entries, wild};
            map.values.insert(map.values.end(), {4, 5, 4});
            // Each token names every entry, and the one after the last.
            for (size_t i = 0; i < problem.given.ids.values.size(); i++)
                problem.given.ids.values[i] = static_cast<int64_t>(i) % mix.top_k;
            check(exact_with_biases(tokens), mix, problem);
        }
}

TEST_P(MoeIds, RowsOfNoExpertAreZeroWhateverTheyHold) {
    for (const Form form : {Form::unsummed, Form::grouped, Form::summed})
        for (const int64_t tokens : {1, 70}) {
            const Mix mix{.form = form, .loads = {0}};
            MoeProblem problem = make_problem(exact_with_biases(tokens), mix);
            problem.x = poisoned(BF16, tokens, problem.x.cols);
            walk(exact_with_biases(tokens), mix, problem,
                 [](const Matrix &y, const ffk_plan_info &) { return all_near(y, 0, 0); });
        }
}

TEST_P(MoeIds, StridedIdsOfEitherType) {
    for (const ffk_type type : {I32, I64})
        for (const Form form : {Form::summed, Form::unsummed, Form::grouped})
            check_sizes({.intermediate = 1}, {.form = form,
                                              .top_k = 3,
                                              .id_type = type,
                                              .weight_type = BF16,
                                              .assignment = awkward});
}

TEST_P(MoeIds, FewerSlotsThanTopK) {
    for (const Form form : {Form::summed, Form::unsummed, Form::unsummed_per_id})
        for (const int64_t slots : {1, 3})
            check_sizes({.intermediate = 1}, {.form = form, .top_k = 4, .slots = slots});
}

TEST_P(MoeIds, AShardTakesItsOwnIds) {
    for (const Form form : {Form::summed, Form::routed, Form::unsummed}) {
        Mix mix{.form = form, .top_k = 4, .first_expert = 4, .all_experts = 12};
        check_sizes({.intermediate = 1}, mix);
        mix.map_type = form == Form::summed ? I64 : I32; // It takes the place of first_expert.
        check_sizes({.intermediate = 1}, mix);
    }
    check(with(aligned_expert, 9), {.form = Form::grouped, .first_expert = 4});
    check_sizes({}, {.form = Form::unsummed, .map_type = I32, .all_experts = 7});
}

TEST_P(MoeIds, ExpertsThatAreNotHitMayBeNaN) {
    for (const ffk_type type : {BF16, F16, E4M3, Q4_0})
        for (const int64_t tokens : {1, 9, 70}) {
            // No width is a whole tile, so a kernel that reads on runs into the next expert.
            Case recipe = with(aligned_expert, tokens, type);
            recipe.bias_type = F32;
            recipe.placement.storage = FFK_STORAGE_BORROW;
            const Mix mix{.loads = {0, tokens, 0, tokens, 0}};
            MoeProblem problem = make_problem(recipe, mix);
            for (const int expert : {0, 2, 4})
                for (Weights Layer::*const part : {&Layer::gate, &Layer::up, &Layer::down}) {
                    auto &[matrix, bias] = problem.mixture.experts[expert].*part;
                    for (Matrix *spoilt : {&matrix, &bias, matrix.scales.get()})
                        if (spoilt)
                            spoilt->bytes.assign(spoilt->bytes.size(), Buffer::poison);
                }
            check(recipe, mix, problem);
        }
}

TEST_P(MoeIds, QuickAGraphReplaysWithOtherIds) {
    for (const Form form : {Form::summed, Form::routed, Form::unsummed, Form::grouped})
        for (const int64_t tokens : {1, 70}) {
            device = device.with_new_stream();
            const Case recipe{.tokens = tokens, .inputs = 48, .intermediate = 32, .outputs = 24};
            Mix mix{.form = form, .map_type = I32, .all_experts = 6, .shared_intermediate = 16};
            SCOPED_TRACE(describe(recipe, mix));
            MoeProblem problem = make_problem(recipe, mix);
            const MoeOperation op(device, problem.mixture);
            MoeCall call(device, problem);
            require(ffk_op_prepare(op.get(), device.stream(), tokens));
            const OwnedGraph graph =
                record(device, [&] { require(ffk_run(op.get(), device.stream(), &call.args)); });
            for (const std::vector<int64_t> &loads :
                 {std::vector<int64_t>{}, {0, 0, 0, tokens}, {0}}) {
                mix.loads = loads;
                problem.given = make_assignment(recipe, mix, 7 + loads.size());
                call.write(problem.given);
                call.reset();
                require(ffk_graph_launch(graph.get(), device.stream()));
                ASSERT_TRUE(is_right(call.y().read(), problem, op.explain(call.args)));
            }
        }
}

TEST_P(MoeIds, OnlyUnevenExpertsCannotBeBorrowedDuringCapture) {
    device = device.with_new_stream();
    const MoeProblem problem = make_problem(aligned_expert, {});
    for (const Spacing spacing : {Spacing::stacked, Spacing::even, Spacing::scattered}) {
        const PlacedMixture placed(device, problem.mixture, {{FFK_STORAGE_BORROW}, {spacing}});
        MoeCall call(device, problem);
        const Buffer workspace(device, MoeOperation(device, problem.mixture).workspace_bytes(3));
        call.args.workspace = workspace.data();
        call.args.workspace_bytes = workspace.size();
        ffk_op *op = nullptr;
        ffk_status status = FFK_OK;
        const OwnedGraph graph = record(device, [&] {
            status = placed.create(device.stream(), &op);
            if (status == FFK_OK)
                require(ffk_run(op, device.stream(), &call.args));
        });
        const OwnedOp owner(device, op);
        if (spacing == Spacing::scattered && device.is_gpu()) {
            EXPECT_TRUE(refused(status, FFK_ERROR_INVALID, "capture"));
        } else if (spacing != Spacing::scattered || status == FFK_OK) {
            ASSERT_EQ(status, FFK_OK) << ffk_last_error();
            require(ffk_graph_launch(graph.get(), device.stream()));
            EXPECT_TRUE(within_bounds(call.y().read(), reference(problem, Pipeline::fused)));
        }
    }
}

} // namespace
} // namespace ffk_test
