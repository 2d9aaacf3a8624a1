#include "tests/checkpoint/grouped_model.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace ffk_test::checkpoint {
namespace {

// A tensor of two dimensions whose values are made of fields.
class Fields {
  public:
    Fields(const std::string &name, const std::string &dtype, int64_t rows, int64_t cols, int bits)
        : tensor{name, dtype, {rows, cols}}, bits_(bits), size_(dtype == "I32" ? 4 : 1) {
        tensor.bytes.assign(rows * cols * size_, '\0');
    }

    void put(int64_t row, int64_t col, int64_t field, unsigned value) {
        char &byte = tensor.bytes[(row * tensor.shape[1] + col) * size_ + field * bits_ / 8];
        byte = static_cast<char>(byte | value << field * bits_ % 8);
    }

    Tensor tensor;

  private:
    int64_t bits_, size_;
};

int64_t blocks_in(int64_t size, int64_t block) {
    return (size + block - 1) / block;
}

// Draws each of a module's numbers once, and puts it where the format has it.
class Builder {
  public:
    Builder(const GroupedFormat &format, Model &model, const std::string &module, int64_t rows,
            int64_t cols)
        : format_(format), model_(model), module_(module), rows_(rows), cols_(cols),
          group_(format.group ? format.group : cols), groups_(blocks_in(cols, group_)),
          per_word_(32 / format.bits), random_(std::hash<std::string>()(module)) {}

    Linear build() {
        const std::vector<int32_t> index = add_index();
        const Vector scales = add_scales(), zeros = add_zeros(), codes = add_codes();
        Linear result{rows_, cols_};
        for (int64_t i = 0; i < rows_ * cols_; i++) {
            const int64_t at = i / cols_ * groups_ + index[i % cols_];
            result.values.push_back((codes[i] - zeros[at]) * scales[at]);
        }
        return result;
    }

  private:
    bool is(GroupedFormat::Packing packing) const { return format_.packing == packing; }
    bool transposed() const { return is(GroupedFormat::gptq) || is(GroupedFormat::awq); }

    int64_t field_of_row(int64_t row) const {
        constexpr int awq[] = {0, 4, 1, 5, 2, 6, 3, 7};
        return is(GroupedFormat::awq) ? awq[row % 8] : row % per_word_;
    }

    std::vector<int32_t> add_index() {
        std::vector<int32_t> index(cols_);
        for (int64_t c = 0; c < cols_; c++)
            index[c] = static_cast<int32_t>(c / group_);
        if (format_.scattered)
            std::shuffle(index.begin(), index.end(), random_);
        if (format_.scattered || is(GroupedFormat::gptq))
            model_.set(integers(module_ + (transposed() ? "g_idx" : "weight_g_idx"), index));
        return index;
    }

    // A power of two, so that every weight is exact in f32.
    double add_global() {
        if (format_.global.empty())
            return 1;
        const double factor = std::ldexp(1, -4 - static_cast<int>(random_() % 4));
        const bool divides = format_.global == "weight_global_scale";
        model_.set(filled(module_ + format_.global, F32, divides ? Shape{1} : Shape{},
                          divides ? 1 / factor : factor));
        return factor;
    }

    Vector add_scales() {
        const ffk_type type = !is(GroupedFormat::fp4) ? F16 : format_.global.empty() ? UE8M0 : E4M3;
        const double global = add_global(),
                     least = type == E4M3 ? 1 : std::ldexp(1, -2 - format_.bits);
        Tensor grid = filled(module_ + format_.scales, type,
                             transposed() ? Shape{groups_, rows_} : Shape{rows_, groups_}, 1);
        Vector scales;
        for (int64_t i = 0; i < rows_ * groups_; i++) {
            const uint32_t bits =
                encode(type, least * (1 + static_cast<double>(random_() % 24) / 8));
            const int64_t at = transposed() ? i % groups_ * rows_ + i / groups_ : i;
            grid.bytes.replace(at * size_of(type), size_of(type),
                               reinterpret_cast<const char *>(&bits), size_of(type));
            scales.push_back(decode(type, bits) * global);
        }
        if (type == UE8M0 && format_.scales != "scale")
            grid.dtype = "U8";
        model_.set(grid);
        return scales;
    }

    Vector add_zeros() {
        const unsigned middle = 1U << (format_.bits - 1);
        Vector zeros(rows_ * groups_, is(GroupedFormat::fp4) ? 0 : middle);
        if (!format_.zeros && !transposed())
            return zeros;
        const int64_t words = blocks_in(rows_, per_word_);
        Fields stored =
            transposed()
                ? Fields(module_ + "qzeros", "I32", groups_, words, format_.bits)
                : Fields(module_ + "weight_zero_point", "I32", words, groups_, format_.bits);
        for (int64_t i = 0; i < rows_ * groups_; i++) {
            const unsigned zero = format_.zeros ? middle - 3 + random_() % 6 : middle;
            const int64_t row = i / groups_, group = i % groups_;
            stored.put(transposed() ? group : row / per_word_,
                       transposed() ? row / per_word_ : group, field_of_row(row),
                       zero - format_.zero_shortfall);
            zeros[i] = zero;
        }
        model_.set(stored.tensor);
        return zeros;
    }

    Fields empty_codes() const {
        const std::string name = module_ + format_.codes;
        if (is(GroupedFormat::gptq))
            return {name, "I32", cols_ / per_word_, rows_, format_.bits};
        if (is(GroupedFormat::awq))
            return {name, "I32", cols_, rows_ / 8, 4};
        if (is(GroupedFormat::fp4))
            return {name, format_.scales == "scale" ? "I8" : "U8", rows_, cols_ / 2, 4};
        return {name, "I32", rows_, blocks_in(cols_, per_word_), format_.bits};
    }

    Vector add_codes() {
        constexpr double magnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
        Fields stored = empty_codes();
        const int64_t in_value = is(GroupedFormat::fp4) ? 2 : per_word_;
        Vector codes;
        for (int64_t i = 0; i < rows_ * cols_; i++) {
            const unsigned code = random_() % (1U << format_.bits);
            const int64_t row = i / cols_, col = i % cols_;
            if (is(GroupedFormat::gptq))
                stored.put(col / in_value, row, col % in_value, code);
            else if (is(GroupedFormat::awq))
                stored.put(col, row / 8, field_of_row(row), code);
            else
                stored.put(row, col / in_value, col % in_value, code);
            codes.push_back(is(GroupedFormat::fp4) ? magnitudes[code % 8] * (code < 8 ? 1 : -1)
                                                   : code);
        }
        model_.set(stored.tensor);
        if (is(GroupedFormat::compressed))
            model_.set(integers(module_ + "weight_shape", {int32_t(rows_), int32_t(cols_)}));
        return codes;
    }

    const GroupedFormat &format_;
    Model &model_;
    std::string module_;
    int64_t rows_, cols_, group_, groups_, per_word_;
    std::mt19937 random_;
};

GroupedFormat qweight(GroupedFormat format) {
    format.codes = "qweight";
    format.scales = "scales";
    return format;
}

std::string under(const std::string &format, const std::string &weights) {
    return R"("quant_method": "compressed-tensors", "format": ")" + format +
           R"(", "config_groups": {"a": {"targets": ["Linear"], "weights": {)" + weights + "}}}";
}

} // namespace

const std::vector<GroupedFormat> &grouped_formats() {
    constexpr auto gptq = GroupedFormat::gptq, awq = GroupedFormat::awq,
                   compressed = GroupedFormat::compressed, fp4 = GroupedFormat::fp4;
    const std::string by_gptq = R"("quant_method": "gptq", )", packed = "pack-quantized";
    static const std::vector<GroupedFormat> formats{
        qweight({"awq", R"("quant_method": "awq", "bits": 4, "group_size": 32, "version": "gemm")",
                 awq, 4, 32, true}),
        qweight({"gptq", by_gptq + R"("bits": 4, "group_size": 32, "sym": true)", gptq, 4, 32,
                 false, 1}),
        qweight({"gptq scattered", by_gptq + R"("bits": 4, "group_size": 16, "desc_act": true)",
                 gptq, 4, 16, true, 1, true}),
        qweight({"gptq v2",
                 by_gptq + R"("bits": 8, "group_size": -1, "checkpoint_format": "gptq_v2")", gptq,
                 8, 0, true}),
        {"w4a16", under(packed, R"("num_bits": 4, "group_size": 32)"), compressed},
        {"w4a16 zeros", under(packed, R"("num_bits": 4, "group_size": 16, "symmetric": false)"),
         compressed, 4, 16, true},
        {"w8a16 scattered",
         under(packed, R"("group_size": 16, "symmetric": false, "actorder": "group")"), compressed,
         8, 16, true, 0, true},
        {.name = "nvfp4",
         .settings = under(
             "nvfp4-pack-quantized",
             R"("num_bits": 4, "type": "float", "strategy": "tensor_group", "group_size": 16)"),
         .packing = fp4,
         .group = 16,
         .global = "weight_global_scale"},
        {.name = "modelopt",
         .settings = R"("quant_method": "modelopt", "quant_algo": "NVFP4")",
         .packing = fp4,
         .group = 16,
         .codes = "weight",
         .global = "weight_scale_2"},
        {"mxfp4",
         under("mxfp4-pack-quantized", R"("num_bits": 4, "type": "float", "group_size": 32)"), fp4},
        {.name = "deepseek fp4",
         .settings = R"("quant_method": "fp8", "expert_dtype": "fp4")",
         .packing = fp4,
         .codes = "weight",
         .scales = "scale"}};
    return formats;
}

const GroupedFormat &grouped_format(const std::string &name) {
    for (const GroupedFormat &format : grouped_formats())
        if (format.name == name)
            return format;
    throw std::runtime_error("the tests have no format " + name);
}

std::string GroupedFormat::config(const std::string &rest) const {
    return "{" + rest + R"(, "quantization_config": {)" + settings + "}}";
}

Linear GroupedFormat::add(Model &model, const std::string &module, int64_t rows,
                          int64_t cols) const {
    return Builder(*this, model, module, rows, cols).build();
}

ExpectedFfn GroupedFormat::add_ffn(Model &model, const std::string &prefix, int64_t hidden,
                                   int64_t intermediate) const {
    return {add(model, prefix + "gate_proj.", intermediate, hidden),
            add(model, prefix + "up_proj.", intermediate, hidden),
            add(model, prefix + "down_proj.", hidden, intermediate)};
}

Tensor integers(const std::string &name, const std::vector<int32_t> &values) {
    return {name,
            "I32",
            {std::ssize(values)},
            {reinterpret_cast<const char *>(values.data()), 4 * values.size()},
            {values.begin(), values.end()}};
}

} // namespace ffk_test::checkpoint
