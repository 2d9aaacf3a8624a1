// Checkpoints made by the tests. They are spelled out here, not written by the library's writer.
#pragma once

#include "tests/support/device.h"
#include "tests/support/number.h"

#include <ffk/checkpoint.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace ffk_test::checkpoint {

using Shape = std::vector<int64_t>;

struct Tensor {
    std::string name, dtype;
    Shape shape;
    std::string bytes;
    std::vector<double> values; // What the bytes hold, if ffk has the type.
};

// Values that are seeded by the name, of both signs unless they are scales.
Tensor tensor(const std::string &name, ffk_type type, const Shape &shape);
Tensor filled(const std::string &name, ffk_type type, const Shape &shape, double value);

struct Model {
    std::vector<Tensor> tensors;

    Model &set(const Tensor &added); // Replaces a tensor of the same name.
    Model &drop(const std::string &name);
    const Tensor &operator[](const std::string &name) const;

    // A safetensors file whose data starts `shift` bytes after a multiple of 8.
    std::string file(int shift = 0) const;
};

// A safetensors file with any header at all.
std::string raw_file(const std::string &header, const std::string &data = "");

// A temporary folder.
class Folder {
  public:
    Folder();
    Folder(const Folder &) = delete;
    ~Folder();

    std::string operator/(const std::string &name) const { return path + "/" + name; }
    std::string write(const std::string &name, const std::string &contents) const;
    std::string read(const std::string &name) const;
    std::vector<std::string> list() const;

    std::string path;
};

// An attempt to open a checkpoint. Using one that failed fails the test with the message.
class Opened {
  public:
    explicit Opened(const std::string &path);
    Opened(const std::string &file, const std::string &config); // From memory; "" is no config.
    Opened(const Model &model, const std::string &config) : Opened(model.file(), config) {}
    Opened(const Opened &) = delete;
    ~Opened() { ffk_checkpoint_close(checkpoint_); }

    operator const ffk_checkpoint *() const;
    ffk_checkpoint_info info() const;
    ffk_tensor find(const std::string &name) const;
    ffk_layer_info describe(int64_t layer = 0, int32_t expert = 0) const; // One FFN.
    ffk_layer_info describe_with(int64_t layer, ffk_load_options options) const;

    ffk_status status;

  private:
    std::vector<char> memory_; // Of exactly the file's size, so that sanitizers see an overrun.
    ffk_checkpoint *checkpoint_ = nullptr;
};

// Whether a call gave this status and left a message with all of these words.
testing::AssertionResult refused(ffk_status status, ffk_status expected,
                                 const std::vector<std::string> &words);

} // namespace ffk_test::checkpoint
