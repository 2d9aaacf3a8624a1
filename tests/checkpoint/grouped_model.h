// Modules in the formats of 4 bits and their like, as each tool saves them, and what they mean.
#pragma once

#include "tests/checkpoint/expected_ffn.h"

namespace ffk_test::checkpoint {

struct GroupedFormat {
    enum Packing {
        gptq,
        awq,
        compressed,
        fp4
    };

    std::string name, settings; // The second is what its quantization_config holds.
    Packing packing;
    int bits = 4;
    int64_t group = 32;     // 0 for a whole row.
    bool zeros = false;     // Otherwise all are in the middle.
    int zero_shortfall = 0; // By which a stored zero point is too low.
    bool scattered = false;
    std::string codes = "weight_packed", scales = "weight_scale", global;

    std::string config(const std::string &rest = R"("model_type": "llama")") const;

    // `module` ends in a dot.
    Linear add(Model &model, const std::string &module, int64_t rows, int64_t cols) const;
    ExpectedFfn add_ffn(Model &model, const std::string &prefix, int64_t hidden,
                        int64_t intermediate) const;
};

const std::vector<GroupedFormat> &grouped_formats();
const GroupedFormat &grouped_format(const std::string &name);

Tensor integers(const std::string &name, const std::vector<int32_t> &values);

} // namespace ffk_test::checkpoint
