#include "tests/fuzz/exercise.h"

#include "tests/fuzz/fuzzer.h"
#include "tests/support/device.h"

#include <ffk/checkpoint.h>

#include <cstring>

namespace ffk_test::fuzz {
namespace {

// Inputs are small, so one that uses up memory has had a size believed that it only stated.
bool succeeds(ffk_status status) {
    FFK_DEMAND(status != FFK_ERROR_OUT_OF_MEMORY);
    FFK_DEMAND(status == FFK_OK || *ffk_last_error());
    return status == FFK_OK;
}

// Here ASan checks strlen().
void read_text(const char *text) {
    [[maybe_unused]] const volatile size_t bytes = text ? std::strlen(text) : 0;
}

void read_listing(const ffk_checkpoint *opened, const ffk_checkpoint_info &info,
                  const std::vector<char> &file) {
    for (const char *text : {info.architecture, info.config, info.quantization})
        read_text(text);
    for (int64_t i = 0; i < info.metadata; i++) {
        const char *key = nullptr, *value = nullptr;
        double number = 0;
        require(ffk_checkpoint_get_metadata(opened, i, &key, &value));
        read_text(value);
        succeeds(ffk_checkpoint_get_number(opened, key, &number));
    }
    const char *end = file.data();
    for (int64_t i = 0; i < info.tensors; i++) {
        ffk_tensor listed{FFK_SIZED(ffk_tensor)}, found = listed;
        require(ffk_checkpoint_get_tensor(opened, i, &listed));
        require(ffk_checkpoint_find_tensor(opened, listed.name, &found));
        FFK_DEMAND(found.shape == listed.shape);
        FFK_DEMAND(listed.data >= end && listed.bytes >= 0);
        end = static_cast<const char *>(listed.data) + listed.bytes;
        FFK_DEMAND(end <= file.data() + file.size());
        ffk_view view{FFK_SIZED(ffk_view)};
        ffk_weights weights{FFK_SIZED(ffk_weights)};
        ffk_scales scales{FFK_SIZED(ffk_scales)};
        succeeds(ffk_checkpoint_get_view(opened, listed.name, &view));
        succeeds(ffk_checkpoint_get_weights(opened, listed.name, &weights, &scales));
    }
}

void run(const ffk_op *op, ffk_stream *stream, const ffk_layer_info &layer, bool needs_ids) {
    std::vector<float> input(layer.inputs, 1), output(layer.outputs);
    int32_t id = layer.experts - 1;
    const auto row = [](void *data, ffk_type type, int64_t cols) {
        return ffk_view{FFK_SIZED(ffk_view), .data = data, .type = type, .rows = 1, .cols = cols};
    };
    const ffk_view x = row(input.data(), FFK_TYPE_F32, layer.inputs),
                   y = row(output.data(), FFK_TYPE_F32, layer.outputs),
                   ids = row(&id, FFK_TYPE_I32, 1);
    const ffk_args args{FFK_SIZED(ffk_args), .x = &x, .y = &y,
                        .expert_ids = needs_ids ? &ids : nullptr};
    require(ffk_run(op, stream, &args));
}

// A descriptor that creation refuses as invalid would give a message that names no tensor.
bool load_and_run(const ffk_checkpoint *opened, int64_t index, ffk_load_options options) {
    static const Device cpu({.device = FFK_DEVICE_CPU, .threads = 1});
    options.struct_size = sizeof options;
    ffk_layer_info layer{FFK_SIZED(ffk_layer_info)};
    const ffk_layer_desc *desc = nullptr;
    const bool described = succeeds(ffk_checkpoint_get_layer_info(opened, index, &options, &layer));
    for (const char *name : {layer.gate_name, layer.up_name, layer.down_name, layer.norm_name})
        read_text(name);
    ffk_support support = FFK_SUPPORT_NONE;
    succeeds(ffk_checkpoint_query_layer(opened, cpu.context(), index, &options, &support));
    if (!succeeds(ffk_checkpoint_get_layer_desc(opened, index, &options, &desc)))
        return false;
    FFK_DEMAND(described);
    ffk_op *op = nullptr;
    const bool needs_ids = desc->moe && !desc->moe->router;
    const ffk_status created = desc->moe ? ffk_moe_create(cpu.stream(), desc->moe, &op)
                                         : ffk_ffn_create(cpu.stream(), desc->ffn, &op);
    ffk_checkpoint_release_layer_desc(desc);
    FFK_DEMAND(created == FFK_OK || created == FFK_ERROR_UNSUPPORTED);
    FFK_DEMAND(created != FFK_OK || support != FFK_SUPPORT_NONE);
    if (op)
        run(op, cpu.stream(), layer, needs_ids);
    ffk_op_destroy(op);
    return created == FFK_OK;
}

constexpr ffk_load_options choices[] = {
    {},
    {.norm = true, .quantize_activations = true},
    {.storage = FFK_STORAGE_BORROW},
    {.part = FFK_PART_ROUTED_EXPERTS, .activation = FFK_ACTIVATION_RELU, .top_k = 1},
    {.part = FFK_PART_ONE_EXPERT, .expert = 1, .quantize_activations = true},
    {.part = FFK_PART_SHARED_EXPERT, .copy_type = FFK_TYPE_F16},
    {.experts = {.rank = 1, .ranks = 3}},
    {.intermediate = {.rank = 1, .ranks = 2}, .storage = FFK_STORAGE_BORROW},
    {.intermediate = {.first = 8, .count = 24}},
    {.intermediate = {.first = 1, .count = 2}, .quantize_activations = true},
};

constexpr ffk_load_options plainest{.part = FFK_PART_ONE_EXPERT, .activation = FFK_ACTIVATION_RELU};

} // namespace

bool exercise(const std::string &file, const std::string &config) {
    const std::vector<char> exact(file.begin(), file.end()); // So that ASan sees an overrun.
    ffk_checkpoint *opened = nullptr;
    if (!succeeds(ffk_checkpoint_open_memory(exact.data(), exact.size(),
                                             config.empty() ? nullptr : config.c_str(), &opened)))
        return false;
    ffk_checkpoint_info info{FFK_SIZED(ffk_checkpoint_info)};
    require(ffk_checkpoint_get_info(opened, &info));
    read_listing(opened, info, exact);

    // Loading is the slow part, so each input gets one of the choices, the same one every time.
    const std::hash<std::string> hash;
    const size_t dice = hash(config) ^ hash(file.substr(0, 8192));
    const int64_t layer = dice / 16 % 2 ? info.layers - 1 : 0;
    const bool ran = load_and_run(opened, layer, choices[dice % std::size(choices)]) ||
                     load_and_run(opened, layer, plainest);
    ffk_checkpoint_close(opened);
    return ran;
}

} // namespace ffk_test::fuzz
