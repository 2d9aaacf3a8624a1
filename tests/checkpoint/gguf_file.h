// GGUF files made by the tests. They are spelled out here, not written by the library's writer.
#pragma once

#include "tests/checkpoint/files.h"

#include <map>

namespace ffk_test::checkpoint {

template <class Number> std::string raw(Number value) {
    return {reinterpret_cast<const char *>(&value), sizeof value};
}

inline std::string counted(const std::string &text) {
    return raw<uint64_t>(text.size()) + text;
}

// Values of keys, each after the number of its type.
inline std::string u16(uint16_t value) {
    return raw(2U) + raw(value);
}
inline std::string u32(uint32_t value) {
    return raw(4U) + raw(value);
}
inline std::string i32(int32_t value) {
    return raw(5U) + raw(value);
}
inline std::string f32(float value) {
    return raw(6U) + raw(value);
}
inline std::string str(const std::string &value) {
    return raw(8U) + counted(value);
}
inline std::string array_of(uint32_t type, uint64_t count, const std::string &items) {
    return raw(9U) + raw(type) + raw(count) + items;
}

// Bytes with a period that divides no block or row, so that a wrong offset shows.
Tensor blocks(const std::string &name, const std::string &dtype, const Shape &shape);

struct Gguf {
    Model model;
    std::vector<std::pair<std::string, std::string>> keys;
    uint32_t version = 3;
    size_t alignment = 32;
    std::map<std::string, uint64_t> offsets; // To state in place of the true ones.

    explicit Gguf(const std::string &architecture = "llama"); // "" is none.
    Gguf &key(const std::string &name, const std::string &value);
    std::string file() const;
};

} // namespace ffk_test::checkpoint
