// A seeded Llama under Hugging Face's names, and its forward pass in float64.
#pragma once

#include "tests/checkpoint/files.h"
#include "tests/support/layer.h"

namespace ffk_test::decoder {

using Row = std::vector<double>;
using Rows = std::vector<Row>;
using Tokens = std::vector<int>;

struct Recipe {
    std::string family = "llama"; // qwen2 has biases on q, k and v.
    ffk_type type = F32; // A block format is for GGUF alone, and leaves the vectors in f32.
    bool tied = false;
    int64_t heads = 6, kv_heads = 2, head_size = 16;
};

class TinyLlama {
  public:
    static constexpr int64_t layers = 2, hidden = 64, intermediate = 160, vocabulary = 101;
    // Far from the defaults, so that ignoring either changes the logits.
    static constexpr double theta = 500, epsilon = 0.125;

    explicit TinyLlama(const Recipe &chosen);

    // `more` is further members of the object.
    std::string config(const std::string &more = "") const;

    // The same model as llama.cpp's converter would write it.
    void save_gguf(const std::string &path) const;

    // At every position. It works on whole sequences, and shares nothing with the example.
    Rows logits(const Tokens &tokens) const;

    Recipe recipe;
    checkpoint::Model weights;

  private:
    ffk_type type_of(const checkpoint::Shape &shape) const;
    void add(const std::string &name, const checkpoint::Shape &shape, double mean,
             double deviation);
    void add_projection(const std::string &name, int64_t outputs, int64_t inputs, bool bias);

    Weights weights_of(const std::string &name) const;
    // After the norm of that name, unless it is empty.
    Rows through(Layer layer, const std::string &norm, const Rows &x) const;
    Rows rotated(Rows x) const;
    Rows attend(const Rows &q, const Rows &k, const Rows &v) const;
};

} // namespace ffk_test::decoder
