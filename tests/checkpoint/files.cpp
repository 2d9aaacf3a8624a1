#include "tests/checkpoint/files.h"

#include "tests/support/text.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <sstream>

namespace ffk_test::checkpoint {
namespace {

template <class Next>
Tensor generate(const std::string &name, ffk_type type, const Shape &shape, Next next) {
    static const std::map<ffk_type, std::string> dtypes{
        {F32, "F32"}, {F16, "F16"},       {BF16, "BF16"}, {E4M3, "F8_E4M3"},
        {I8, "I8"},   {UE8M0, "F8_E8M0"}, {I32, "I32"}};
    Tensor result{name, dtypes.at(type), shape};
    int64_t count = 1;
    for (int64_t size : shape)
        count *= size;
    for (int64_t i = 0; i < count; i++) {
        const uint32_t bits = encode(type, next());
        result.bytes.append(reinterpret_cast<const char *>(&bits), size_of(type));
        result.values.push_back(decode(type, bits));
    }
    return result;
}

} // namespace

Tensor tensor(const std::string &name, ffk_type type, const Shape &shape) {
    std::seed_seq seed(name.begin(), name.end());
    std::mt19937 random(seed);
    const bool is_scale = contains(name, "scale");
    const double top = is_byte_type(type) ? 100 : is_scale ? 0.01 : 0.5;
    std::uniform_real_distribution<double> values(is_scale ? top / 16 : -top, top);
    return generate(name, type, shape, [&] { return values(random); });
}

Tensor filled(const std::string &name, ffk_type type, const Shape &shape, double value) {
    return generate(name, type, shape, [&] { return value; });
}

Model &Model::set(const Tensor &added) {
    drop(added.name).tensors.push_back(added);
    return *this;
}

Model &Model::drop(const std::string &name) {
    std::erase_if(tensors, [&](const Tensor &item) { return item.name == name; });
    return *this;
}

const Tensor &Model::operator[](const std::string &name) const {
    for (const Tensor &item : tensors)
        if (item.name == name)
            return item;
    throw std::runtime_error("the test's model has no " + name);
}

std::string Model::file(int shift) const {
    std::string header = R"({"__metadata__":{"format":"pt"})", data;
    for (const Tensor &item : tensors) {
        std::string shape;
        for (int64_t size : item.shape)
            shape += text("%s%ld", shape.empty() ? "" : ",", size);
        header += ",\"" + item.name;
        header +=
            text(R"(":{"dtype":"%s","shape":[%s],"data_offsets":[%zu,%zu]})", item.dtype.c_str(),
                 shape.c_str(), data.size(), data.size() + item.bytes.size());
        data += item.bytes;
    }
    header += '}';
    header.resize((header.size() + 7) / 8 * 8 + shift, ' ');
    return raw_file(header, data);
}

std::string raw_file(const std::string &header, const std::string &data) {
    const uint64_t size = header.size();
    return std::string(reinterpret_cast<const char *>(&size), sizeof size) + header + data;
}

Folder::Folder() : path(testing::TempDir() + "ffk-checkpoint-XXXXXX") {
    if (!mkdtemp(path.data()))
        throw std::runtime_error("cannot create " + path);
}

Folder::~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
}

std::string Folder::write(const std::string &name, const std::string &contents) const {
    const std::filesystem::path file = *this / name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << contents;
    return file;
}

std::string Folder::read(const std::string &name) const {
    std::ostringstream contents;
    contents << std::ifstream(*this / name, std::ios::binary).rdbuf();
    return contents.str();
}

std::vector<std::string> Folder::list() const {
    std::vector<std::string> names;
    for (const auto &item : std::filesystem::directory_iterator(path))
        names.push_back(item.path().filename());
    std::sort(names.begin(), names.end());
    return names;
}

Opened::Opened(const std::string &path) {
    status = ffk_checkpoint_open(path.c_str(), &checkpoint_);
}

Opened::Opened(const std::string &file, const std::string &config)
    : memory_(file.begin(), file.end()) {
    status = ffk_checkpoint_open_memory(file.empty() ? "" : memory_.data(), memory_.size(),
                                        config.empty() ? nullptr : config.c_str(), &checkpoint_);
}

Opened::operator const ffk_checkpoint *() const {
    require(status);
    return checkpoint_;
}

ffk_checkpoint_info Opened::info() const {
    ffk_checkpoint_info result{FFK_SIZED(ffk_checkpoint_info)};
    require(ffk_checkpoint_get_info(*this, &result));
    return result;
}

ffk_tensor Opened::find(const std::string &name) const {
    ffk_tensor result{FFK_SIZED(ffk_tensor)};
    require(ffk_checkpoint_find_tensor(*this, name.c_str(), &result));
    return result;
}

ffk_layer_info Opened::describe(int64_t layer, int32_t expert) const {
    return describe_with(layer, {.part = FFK_PART_ONE_EXPERT, .expert = expert});
}

ffk_layer_info Opened::describe_with(int64_t layer, ffk_load_options options) const {
    options.struct_size = sizeof options;
    ffk_layer_info result{FFK_SIZED(ffk_layer_info)};
    require(ffk_checkpoint_get_layer_info(*this, layer, &options, &result));
    return result;
}

testing::AssertionResult refused(ffk_status status, ffk_status expected,
                                 const std::vector<std::string> &words) {
    const std::string message = status == FFK_OK ? "" : ffk_last_error();
    if (status != expected)
        return testing::AssertionFailure() << "got " << ffk_status_name(status) << ", not "
                                           << ffk_status_name(expected) << ": " << message;
    for (const std::string &word : words)
        if (!contains(message, word))
            return testing::AssertionFailure() << "no \"" << word << "\" in: " << message;
    return testing::AssertionSuccess();
}

} // namespace ffk_test::checkpoint
