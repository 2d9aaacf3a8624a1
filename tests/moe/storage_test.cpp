// Where the experts' matrices lie, and who holds them.
#include "tests/moe/fixture.h"

namespace ffk_test {
namespace {

constexpr std::array storages{FFK_STORAGE_COPY, FFK_STORAGE_BORROW, FFK_STORAGE_BORROW_CONSTANT};

class MoeStorageTest : public MoeTest {
  protected:
    // One token skips the sort, and the other count reaches the tiled kernel.
    void check_placed(ffk_type type, const Placement &placement, const Mix &mix) {
        for (const int64_t tokens : {1, 40}) {
            Case recipe = with({.inputs = 144, .intermediate = 48, .outputs = 24}, tokens, type);
            recipe.blocks = {16, 128};
            recipe.bias_type = F32;
            recipe.placement = placement;
            check(recipe, mix);
        }
    }
};

FFK_DEVICE_SUITE_OF(MoeStorage, MoeStorageTest);

TEST_P(MoeStorage, StackedAtAnyStride) {
    for (const ffk_storage storage : storages)
        for (const ffk_type type : {BF16, E4M3, Q4_0}) {
            check_placed(type, {storage}, {});
            check_placed(type, {storage, {}, {.padding = 16}, {.padding = 1}},
                         {.weights = {.gap = 48}, .scales = {.gap = 5}});
            // The first expert is aligned, and the next is not.
            check_placed(type, {storage}, {.weights = {.gap = 1}});
            check_placed(type, {storage, {}, awkward, awkward}, {.weights = {.gap = 7}});
        }
    expect_reached(streaming | generic | tiled);
}

TEST_P(MoeStorage, GateAndUpInOneTensor) {
    for (const ffk_storage storage : {FFK_STORAGE_COPY, FFK_STORAGE_BORROW})
        for (const Pairing pairing : {Pairing::stacked, Pairing::interleaved})
            for (const ffk_type type : {BF16, I8, MXFP4})
                for (const Spacing spacing : {Spacing::stacked, Spacing::scattered})
                    check_placed(type, {storage, pairing}, {.weights = {spacing}});
    expect_reached(streaming | generic | tiled);
}

TEST_P(MoeStorage, SeparateExperts) {
    const Stacking stackings[] = {{Spacing::even},         {Spacing::even, 3},
                                  {Spacing::reversed},     {Spacing::scattered},
                                  {Spacing::scattered, 1}, {Spacing::apart}};
    for (const ffk_storage storage : {FFK_STORAGE_COPY, FFK_STORAGE_BORROW})
        for (const Stacking &stacking : stackings)
            for (const ffk_type type : {BF16, E4M3, Q8_0})
                check_placed(type, {storage}, {.weights = stacking, .scales = stacking});
    expect_reached(streaming | generic | tiled);
}

TEST_P(MoeStorage, ScalesLieApartFromTheirWeights) {
    for (const ffk_storage storage : {FFK_STORAGE_COPY, FFK_STORAGE_BORROW}) {
        check_placed(E4M3, {storage}, {.scales = {Spacing::scattered, 1}});
        check_placed(I8, {storage}, {.weights = {Spacing::apart}});
        check_placed(E4M3, {storage, {}, {}, {.transposed = true}}, {});
    }
}

TEST_P(MoeStorage, Transposed) {
    for (const Spacing spacing : {Spacing::stacked, Spacing::apart}) {
        check_placed(BF16, {.layout = {.transposed = true}}, {.weights = {spacing}});
        check_placed(F32, {{}, Pairing::stacked, {1, 3, true, FFK_MEMORY_HOST}},
                     {.form = Form::routed, .weights = {spacing, 5}});
    }
    check_placed(F16, {{}, Pairing::stacked, {.transposed = true}}, {});
}

TEST_P(MoeStorage, CopiedFromTheHost) {
    for (const ffk_memory memory : {FFK_MEMORY_HOST, FFK_MEMORY_PINNED})
        for (const Spacing spacing : {Spacing::stacked, Spacing::scattered})
            for (const ffk_type type : {BF16, E4M3, Q4_0})
                check_placed(type, {.layout = {.memory = memory}},
                             {.form = Form::routed,
                              .routing_bias_type = F32,
                              .shared_intermediate = 32,
                              .shared_gate_type = F16,
                              .weights = {spacing},
                              .scales = {spacing}});
}

TEST_P(MoeStorage, ConvertedWhenCopied) {
    for (const Spacing spacing : {Spacing::stacked, Spacing::apart}) {
        Case recipe = with(aligned_expert, 9, F32);
        recipe.options.copy_type = BF16;
        recipe.y_type = F32;
        check(recipe, {.shared_intermediate = 32, .weights = {spacing}});
    }
}

TEST_P(MoeStorage, BorrowedExpertsMayBeRewritten) {
    Case recipe = with(aligned_expert, 40);
    recipe.placement.storage = FFK_STORAGE_BORROW;
    const Mix mix{.weights = {Spacing::scattered}};
    MoeProblem problem = make_problem(recipe, mix);
    PlacedMixture placed(device, problem.mixture, placement_of(recipe, mix));
    ffk_op *created = nullptr;
    require(placed.create(device.stream(), &created));
    const OwnedOp borrower(device, created);
    MoeCall call(device, problem);
    const Matrix before = call.run(borrower);

    Matrix &down = problem.mixture.experts[3].down.matrix = problem.mixture.experts[0].down.matrix;
    require(ffk_copy(device.stream(), const_cast<void *>(placed.common.down.expert_data[3]),
                     down.bytes.data(), down.bytes.size()));
    const Matrix after = call.run(borrower);
    EXPECT_FALSE(same_bits(after, before));
    EXPECT_TRUE(is_right(after, problem, borrower.explain(call.args)));
}

TEST_P(MoeStorage, TheOperationDescribesItself) {
    const Case recipe{.inputs = 144, .intermediate = 80, .outputs = 40, .down_type = E4M3};
    const Mix mix{.form = Form::routed, .top_k = 3, .all_experts = 9, .shared_intermediate = 32};
    const Mixture mixture = make_problem(recipe, mix).mixture;
    for (const ffk_storage storage : {FFK_STORAGE_COPY, FFK_STORAGE_BORROW}) {
        const MoeOperation op(device, mixture, {{storage}});
        ffk_op_info info{FFK_SIZED(ffk_op_info)};
        require(ffk_op_get_info(op.get(), &info));
        EXPECT_STREQ(info.name, "moe");
        EXPECT_EQ(std::tuple(info.inputs, info.intermediate, info.outputs),
                  std::tuple(144, 80, 40));
        EXPECT_EQ(std::tuple(info.gate_type, info.down_type), std::tuple(BF16, E4M3));
        EXPECT_EQ(std::tuple(info.experts, info.top_k), std::tuple(5, 3));
        EXPECT_EQ(std::tuple(info.router_experts, info.shared_intermediate), std::tuple(9, 32));
        const auto bytes_at = [](int64_t width) { return 2 * 2 * width * 144 + 40 * width + 4; };
        EXPECT_EQ(info.expert_bytes, bytes_at(80));
        EXPECT_EQ(info.weight_bytes, 5 * bytes_at(80) + bytes_at(32) + 2 * 9 * 144);
        EXPECT_EQ(info.owned_bytes >= info.weight_bytes, storage == FFK_STORAGE_COPY);
        EXPECT_EQ(info.owned_bytes == 0, storage == FFK_STORAGE_BORROW);
    }
}

TEST_P(MoeStorage, AQueryNeedsNoData) {
    for (const Case &recipe : {aligned_expert, ragged_expert}) {
        PlacedMixture placed(device, make_problem(recipe, {}).mixture, {{FFK_STORAGE_BORROW}});
        placed.common.gate.data = placed.common.up.data = placed.common.down.data = nullptr;
        ffk_support support = FFK_SUPPORT_NONE;
        require(placed.query(&support));
        const bool is_ragged = recipe.inputs == ragged_expert.inputs;
        EXPECT_NE(support, FFK_SUPPORT_NONE);
        if (device.is_gpu()) {
            EXPECT_EQ(support, is_ragged ? FFK_SUPPORT_GENERIC : FFK_SUPPORT_FAST);
        }
    }
}

} // namespace
} // namespace ffk_test
