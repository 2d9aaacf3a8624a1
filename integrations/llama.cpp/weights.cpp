#include "weights.h"

#include <ggml-impl.h>

#include <algorithm>

namespace ffk_llama {
namespace {

// Small, so that a model that fitted before still fits. It is kept, so that unpacking cannot fail.
constexpr size_t kScratchBytes = 8 << 20;

// Experts follow each other directly in both layouts, so they count as more rows.
ffk_weights matrix_of(const ggml_tensor *tensor) {
    return {FFK_SIZED(ffk_weights), .data = tensor->data, .type = block_type_of(tensor->type),
            .rows = ggml_nrows(tensor), .cols = tensor->ne[0]};
}

// Turns the matrix into the other layout, in place.
void convert(const Device &device, ffk_weights &matrix, Range range) {
    for (ggml_backend_t backend : device.backends)
        ggml_backend_synchronize(backend);
    const bool packs = matrix.layout == FFK_LAYOUT_ROWS;
    const size_t row_bytes = (range.end - range.begin) / matrix.rows;
    const auto most_rows = static_cast<int64_t>(kScratchBytes / row_bytes) / kBandRows * kBandRows;
    void *scratch = ffk_buffer_data(device.scratch);
    for (int64_t row = 0; row < matrix.rows; row += most_rows) {
        char *place = static_cast<char *>(const_cast<void *>(matrix.data)) + row * row_bytes;
        ffk_weights slice = matrix;
        slice.data = place;
        slice.rows = std::min(most_rows, matrix.rows - row);
        const size_t bytes = slice.rows * row_bytes;
        check((packs ? ffk_pack : ffk_unpack)(device.stream, &slice, 0, scratch, bytes));
        check(ffk_copy(device.stream, place, scratch, bytes));
    }
    check(ffk_stream_synchronize(device.stream));
    matrix.layout = packs ? FFK_LAYOUT_PACKED : FFK_LAYOUT_ROWS;
}

bool has_scratch(Device &device) {
    if (!device.scratch && ffk_buffer_create(device.context, FFK_MEMORY_DEVICE, kScratchBytes,
                                             &device.scratch) != FFK_OK)
        GGML_LOG_WARN("ffk: a matrix stays with ggml: %s\n", ffk_last_error());
    return device.scratch != nullptr;
}

} // namespace

Weights::Entries::const_iterator Weights::find(Range range) const {
    const auto found = entries_.upper_bound(range.begin);
    return found != entries_.end() && found->second.range.overlaps(range) ? found : entries_.end();
}

bool Weights::is_packed(const ggml_tensor *tensor) const {
    const Range range = range_of(tensor);
    const auto found = find(range);
    if (found == entries_.end())
        return false;
    const Entry &entry = found->second;
    return entry.device && entry.range == range && entry.matrix.cols == tensor->ne[0] &&
           entry.matrix.type == block_type_of(tensor->type);
}

bool Weights::is_barred(Range range) const {
    const auto found = find(range);
    return found != entries_.end() && !found->second.device &&
           found->second.range.begin <= range.begin && range.end <= found->second.range.end;
}

bool Weights::holds_packed(Range range) const {
    for (auto at = find(range); at != entries_.end() && at->second.range.overlaps(range); ++at)
        if (at->second.device)
            return true;
    return false;
}

void Weights::pack(Device &device, const ggml_tensor *tensor) {
    if (is_packed(tensor))
        return;
    const Range range = range_of(tensor);
    if (find(range) != entries_.end() || range.begin % 16 != 0 ||
        tensor->nb[1] * kBandRows > kScratchBytes || !has_scratch(device)) {
        bar(range);
        return;
    }
    Entry &entry = entries_[range.end] = {range, &device, matrix_of(tensor)};
    convert(device, entry.matrix, range);
}

void Weights::bar(Range range) {
    unpack(range);
    for (auto at = find(range); at != entries_.end(); at = find(range)) {
        range = {std::min(range.begin, at->second.range.begin), std::max(range.end, at->first)};
        entries_.erase(at);
    }
    entries_[range.end] = {range, nullptr, {}};
}

void Weights::unpack(Range range) {
    for (auto at = find(range); at != entries_.end() && at->second.range.overlaps(range);) {
        Entry entry = (at++)->second;
        if (entry.device) {
            convert(*entry.device, entry.matrix, entry.range);
            entries_.erase(entry.range.end);
            epoch_++;
        }
    }
}

void Weights::forget(Range range) {
    epoch_ += holds_packed(range);
    for (auto at = find(range); at != entries_.end(); at = find(range))
        entries_.erase(at);
}

Weights &all_weights() {
    // Never destroyed, because a program may free its buffers from static destructors.
    static Weights &weights = *new Weights;
    return weights;
}

} // namespace ffk_llama
