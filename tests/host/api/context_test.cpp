// What the library says of itself, of a device and of an operation, and the options of a context.
#include "tests/support/fixture.h"

#include <set>

namespace ffk_test {
namespace {

ffk_context_info info_of(const ffk_context *context) {
    ffk_context_info info{FFK_SIZED(ffk_context_info)};
    require(ffk_context_get_info(context, &info));
    return info;
}

TEST(Library, HasTheVersionOfItsHeader) {
    EXPECT_EQ(ffk_version(),
              text("%d.%d.%d", FFK_VERSION_MAJOR, FFK_VERSION_MINOR, FFK_VERSION_PATCH));
}

// These also fail when the library gains a type or an activation that the tests do not walk.
TEST(Library, DescribesEachType) {
    const std::vector<ffk_type> types = types_with();
    ASSERT_GE(types.size(), size_t{I64});
    for (const ffk_type type : types) {
        SCOPED_TRACE(name_of(type));
        const ffk_type_info *info = ffk_type_describe(type);
        EXPECT_STREQ(info->name, name_of(type));
        EXPECT_EQ(info->block_values, block_values(type));
        EXPECT_EQ(info->block_bytes, size_of(type));
        EXPECT_EQ(info->alignment, alignment_of(type));
        EXPECT_EQ(info->is_float, is_float_type(type));
        EXPECT_EQ(info->is_weight, info->is_float || info->needs_scales || is_block_type(type));
        EXPECT_EQ(info->needs_scales, is_byte_type(type) || is_grouped_type(type));
        EXPECT_EQ(info->is_block, is_block_type(type));
    }
    EXPECT_FALSE(ffk_type_describe(NONE));
    EXPECT_FALSE(ffk_type_describe(out_of_range<ffk_type>(-1)));
}

TEST(Library, NamesEachActivation) {
    std::set<std::string> names;
    for (const ffk_activation activation : activations)
        names.insert(ffk_activation_name(activation));
    EXPECT_EQ(names.size(), activations.size());
    EXPECT_STREQ(ffk_activation_name(FFK_ACTIVATION_GELU_TANH), "gelu_tanh");
    EXPECT_FALSE(ffk_activation_name(out_of_range<ffk_activation>(int(activations.size()))));
}

TEST(Library, NamesEachStatus) {
    std::set<std::string> names;
    for (int status = FFK_OK; status <= FFK_ERROR_NOT_FOUND + 1; status++)
        names.insert(ffk_status_name(static_cast<ffk_status>(status)));
    EXPECT_EQ(names.size(), FFK_ERROR_NOT_FOUND + 2U);
}

TEST(Library, KeepsItsOwnCopyOfAMessage) {
    std::string message(100000, 'a');
    EXPECT_EQ(ffk_set_last_error(FFK_ERROR_IO, message.c_str()), FFK_ERROR_IO);
    message.assign(message.size(), 'b');
    EXPECT_EQ(std::string(ffk_last_error()).substr(0, 100), std::string(100, 'a'));
}

TEST(Library, TakesAGpuByDefaultIfThereIsOne) {
    ffk_context *context = nullptr;
    ASSERT_EQ(ffk_context_create(nullptr, &context), FFK_OK) << ffk_last_error();
    EXPECT_EQ(info_of(context).device, ffk_cuda_device_count() ? FFK_DEVICE_CUDA : FFK_DEVICE_CPU);
    ffk_context_destroy(context);
}

TEST(Library, FallsBackToTheCpuOnlyIfAllowed) {
    ffk_context_desc desc{FFK_SIZED(ffk_context_desc), .device = FFK_DEVICE_CUDA,
                          .ordinal = ffk_cuda_device_count()};
    ffk_context *context = nullptr;
    const ffk_status status = ffk_context_create(&desc, &context);
    const std::string reason = ffk_last_error();
    EXPECT_TRUE(refused(status, FFK_ERROR_NO_DEVICE, "CUDA"));
    ffk_set_last_error(FFK_OK, "an earlier message");
    desc.device = FFK_DEVICE_AUTO;
    const Device fallback(desc);
    EXPECT_EQ(info_of(fallback.context()).device, FFK_DEVICE_CPU);
    EXPECT_STREQ(info_of(fallback.context()).fallback_reason, reason.c_str());
    EXPECT_STREQ(ffk_last_error(), "an earlier message");
}

FFK_DEVICE_SUITE(Contexts);

TEST_P(Contexts, DescribeTheirDevice) {
    const ffk_context_info info = info_of(device.context());
    EXPECT_EQ(info.device, GetParam());
    EXPECT_STRNE(info.name, "");
    EXPECT_TRUE(info.name && info.features);
    EXPECT_EQ(info.fallback_reason, nullptr);
    EXPECT_GE(info.processors, 1);
    EXPECT_EQ(info.compute_capability >= 80, device.is_gpu());
    EXPECT_EQ(info.runtime_version >= 12000, device.is_gpu());
    EXPECT_EQ(ffk_stream_get_native(device.stream()) != nullptr, device.is_gpu());
}

TEST_P(Contexts, CoexistWithOptionsOfTheirOwn) {
    const Case recipe{.tokens = 40, .inputs = 576, .intermediate = 320};
    const Device shared = device;
    device = open({.threads = 3, .no_dependent_launch = true, .no_cublaslt = true});
    const Problem problem = make_problem(recipe);
    const Expected expected = reference(problem, Pipeline::fused);
    walk(recipe, problem, [&](const Matrix &y, const ffk_plan_info &plan) {
        EXPECT_FALSE(includes(pipeline_of(plan), Pipeline::cublaslt)) << plan.kernels;
        return within_bounds(y, expected);
    });
    expect_reached(streaming | generic);
    device = shared;
    check(recipe);
    expect_reached(all_kernels);
}

TEST_P(Contexts, OperationsDescribeThemselves) {
    const Case recipe{.inputs = 256,
                      .intermediate = 64,
                      .outputs = 10,
                      .type = F32,
                      .gate_type = E4M3,
                      .options = {.copy_type = F16}};
    ffk_op_info info{FFK_SIZED(ffk_op_info)};
    require(ffk_op_get_info(Operation(device, make_problem(recipe).layer).get(), &info));
    EXPECT_EQ(text("%s %ld %ld %ld", info.name, info.inputs, info.intermediate, info.outputs),
              "ffn 256 64 10");
    EXPECT_EQ((std::array{info.gate_type, info.up_type, info.down_type}),
              (std::array{E4M3, F16, F16}));
    EXPECT_EQ(info.activation, FFK_ACTIVATION_SILU);
    EXPECT_EQ(info.weight_bytes, 64 * 256 + 2 * 4 + 64 * 256 * 2 + 10 * 64 * 2);
    EXPECT_GE(info.owned_bytes, info.weight_bytes);

    require(ffk_op_get_info(Operation(device, make_problem({.gated = false}).layer).get(), &info));
    EXPECT_EQ(text("%s %ld %ld %ld", info.name, info.inputs, info.intermediate, info.outputs),
              "linear 128 0 40");
    EXPECT_EQ((std::array{info.gate_type, info.up_type, info.down_type}),
              (std::array{NONE, BF16, NONE}));
    EXPECT_EQ(info.activation, FFK_ACTIVATION_IDENTITY);
}

TEST_P(Contexts, AnswerQueriesWithoutData) {
    ffk_weights up{FFK_SIZED(ffk_weights), .type = BF16, .rows = 14336, .cols = 4096};
    const ffk_weights down{FFK_SIZED(ffk_weights), .type = BF16, .rows = 4096, .cols = 14336};
    const ffk_ffn_desc ffn{FFK_SIZED(ffk_ffn_desc), .gate = &up, .up = &up, .down = &down};
    ffk_support support = FFK_SUPPORT_NONE;
    require(ffk_ffn_query(device.context(), &ffn, &support));
    EXPECT_GE(support, device.is_gpu() ? FFK_SUPPORT_FAST : FFK_SUPPORT_GENERIC);

    up.cols = 4097;
    const ffk_linear_desc linear{FFK_SIZED(ffk_linear_desc), .up = &up};
    support = FFK_SUPPORT_NONE;
    require(ffk_linear_query(device.context(), &linear, &support));
    EXPECT_TRUE(device.is_gpu() ? support == FFK_SUPPORT_GENERIC : support != FFK_SUPPORT_NONE);
}

FFK_GPU_SUITE(SmallerCard);

// The shared memory of sm_86 and sm_89.
TEST_P(SmallerCard, StreamsEveryType) {
    device = open({.shared_memory_limit = 101376, .no_cublaslt = true});
    for (const ffk_type type : weight_types) {
        SCOPED_TRACE(name_of(type));
        check({.tokens = 17,
               .inputs = 4160,
               .outputs = 139,
               .type = type,
               .x_type = F32,
               .norm_type = BF16});
        expect_reached(streaming);
    }
}

} // namespace
} // namespace ffk_test
