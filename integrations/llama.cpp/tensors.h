// What ffk needs to know of a ggml tensor.
#ifndef FFK_LLAMA_TENSORS_H
#define FFK_LLAMA_TENSORS_H

#include <ffk/ffk.h>
#include <ggml.h>

#include <cstdint>

namespace ffk_llama {

// ffk packs a multiple of these into exactly its own size, a band of rows at a time.
constexpr int64_t kBandRows = 32, kStepCols = 128;

struct Range {
    uintptr_t begin, end;

    bool overlaps(Range other) const { return begin < other.end && other.begin < end; }
    bool operator==(const Range &) const = default;
};

Range range_of(const ggml_tensor *tensor);

// Whether the node is a kernel, as opposed to a view or a leaf.
bool is_kernel(const ggml_tensor *node);

// The type in ffk, or FFK_TYPE_NONE for one that is left to ggml.
ffk_type block_type_of(ggml_type type);

// In values, if all rows of the tensor are dense and evenly spaced. Otherwise 0.
int64_t row_stride_of(const ggml_tensor *tensor);

// All rows of an f32 or i32 tensor that has a row stride.
ffk_view view_of(const ggml_tensor *tensor);

// Like ggml's own CUDA calls, a failure ends the process: a graph cannot be left half done.
void check(ffk_status status);

} // namespace ffk_llama

#endif
