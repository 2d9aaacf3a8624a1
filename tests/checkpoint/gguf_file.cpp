#include "tests/checkpoint/gguf_file.h"

namespace ffk_test::checkpoint {
namespace {

struct GgmlType {
    uint32_t id;
    int64_t values, bytes;
};

GgmlType ggml_type(const std::string &dtype) {
    static const std::map<std::string, GgmlType> types{
        {"F32", {0, 1, 4}},         {"F16", {1, 1, 2}},       {"BF16", {30, 1, 2}},
        {"Q4_0", {2, 32, 18}},      {"Q4_1", {3, 32, 20}},    {"Q5_0", {6, 32, 22}},
        {"Q5_1", {7, 32, 24}},      {"Q8_0", {8, 32, 34}},    {"Q4_K", {12, 256, 144}},
        {"Q5_K", {13, 256, 176}},   {"Q6_K", {14, 256, 210}}, {"MXFP4", {39, 32, 17}},
        {"Q2_K", {10, 256, 84}},    {"Q3_K", {11, 256, 110}}, {"IQ4_NL", {20, 32, 18}},
        {"IQ4_XS", {23, 256, 136}}, {"NVFP4", {40, 64, 36}},  {"IQ2_XS", {17, 256, 74}},
        {"Q2_0", {42, 64, 18}},     {"I8", {24, 1, 1}},       {"type 999", {999, 32, 7}}};
    return types.at(dtype);
}

} // namespace

Tensor blocks(const std::string &name, const std::string &dtype, const Shape &shape) {
    int64_t count = 1;
    for (const int64_t size : shape)
        count *= size;
    Tensor result{name, dtype, shape};
    const GgmlType type = ggml_type(dtype);
    for (int64_t i = 0; i < count / type.values * type.bytes; i++)
        result.bytes += static_cast<char>((i + std::ssize(name)) % 37);
    return result;
}

Gguf::Gguf(const std::string &architecture) {
    if (!architecture.empty())
        key("general.architecture", str(architecture));
}

Gguf &Gguf::key(const std::string &name, const std::string &value) {
    keys.emplace_back(name, value);
    return *this;
}

std::string Gguf::file() const {
    const auto pad = [&](std::string &bytes) {
        bytes.resize((bytes.size() + alignment - 1) / alignment * alignment);
    };
    std::string header = "GGUF" + raw(version), data;
    header += raw<uint64_t>(model.tensors.size()) + raw<uint64_t>(keys.size());
    for (const auto &[name, value] : keys)
        header += counted(name) + value;
    for (const Tensor &item : model.tensors) {
        pad(data);
        header += counted(item.name) + raw(static_cast<uint32_t>(item.shape.size()));
        for (size_t i = item.shape.size(); i-- > 0;)
            header += raw(item.shape[i]);
        header += raw(ggml_type(item.dtype).id);
        header += raw<uint64_t>(offsets.contains(item.name) ? offsets.at(item.name) : data.size());
        data += item.bytes;
    }
    if (!data.empty())
        pad(header);
    return header + data;
}

} // namespace ffk_test::checkpoint
