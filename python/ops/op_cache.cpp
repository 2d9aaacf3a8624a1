#include "op_cache.h"

#include <cstring>
#include <memory>
#include <string_view>
#include <unordered_map>

namespace ffk_torch {
namespace {

constexpr size_t WORKSPACE_ALIGNMENT = 256;
// Several times the layers of the largest models. It bounds the cache under weights that move.
constexpr size_t MOST_ENTRIES = 4096;

using Op = std::unique_ptr<ffk_op, decltype(&ffk_op_destroy)>;

Op create(const Device &device, Layer layer, ffk_storage storage) {
    ffk_op_options options = {FFK_SIZED(ffk_op_options), .storage = storage,
                              .activation = layer.activation, .alpha = layer.alpha,
                              .limit = layer.limit};
    const ffk_weights *gate = layer.gate.link(device), *up = layer.up.link(device),
                      *down = layer.down.link(device);
    ffk_op *op = nullptr;
    if (!down) {
        const ffk_linear_desc desc = {FFK_SIZED(ffk_linear_desc), .gate = gate, .up = up,
                                      .options = &options};
        check(ffk_linear_create(device.stream, &desc, &op));
    } else if (layer.up.experts == 0) {
        const ffk_ffn_desc desc = {FFK_SIZED(ffk_ffn_desc), .gate = gate, .up = up, .down = down,
                                   .options = &options};
        check(ffk_ffn_create(device.stream, &desc, &op));
    } else {
        const ffk_moe_desc desc = {FFK_SIZED(ffk_moe_desc),
                                   .experts = layer.up.experts,
                                   .top_k = layer.top_k,
                                   .gate = gate,
                                   .up = up,
                                   .down = down,
                                   .options = &options};
        check(ffk_moe_create(device.stream, &desc, &op));
    }
    return {op, ffk_op_destroy};
}

// An eager call can directly follow a kernel that writes the weights, as in `w.mul_(2); f(x)`, so
// only captured calls may load them early. A warm-up call prepares both operations.
struct Entry {
    Op borrowed, constant;
    int64_t prepared_tokens = 0;
    int64_t sized_tokens = 0; // That workspace_bytes is for.
    size_t workspace_bytes = 0;
};

struct AsBytes {
    static std::string_view of(const Layer &layer) {
        return {reinterpret_cast<const char *>(&layer), sizeof layer};
    }
    using is_transparent = void;
    size_t operator()(std::string_view bytes) const { return std::hash<std::string_view>()(bytes); }
};

Entry &find_entry(const Device &device, const Layer &layer) {
    thread_local std::unordered_map<std::string, Entry, AsBytes, std::equal_to<>> entries;
    if (const auto found = entries.find(AsBytes::of(layer)); found != entries.end())
        return found->second;
    Entry entry = {create(device, layer, FFK_STORAGE_BORROW),
                   create(device, layer, FFK_STORAGE_BORROW_CONSTANT)};
    if (entries.size() == MOST_ENTRIES)
        entries.clear(); // They own nothing on the device, so queued work does not need them.
    return entries.emplace(AsBytes::of(layer), std::move(entry)).first->second;
}

} // namespace

Layer::Layer() {
    std::memset(static_cast<void *>(this), 0, sizeof *this);
}

void run_layer(const Device &device, const Layer &layer, bool constant, ffk_args args) {
    Entry &entry = find_entry(device, layer);
    const int64_t tokens = args.y->rows;
    const bool capturing = device.is_capturing();
    if (tokens > entry.prepared_tokens && !capturing) {
        check(ffk_op_prepare(entry.borrowed.get(), nullptr, tokens));
        check(ffk_op_prepare(entry.constant.get(), nullptr, tokens));
        entry.prepared_tokens = tokens;
    }
    if (tokens != entry.sized_tokens) {
        size_t bytes[2] = {};
        check(ffk_op_workspace_bytes(entry.borrowed.get(), tokens, &bytes[0]));
        check(ffk_op_workspace_bytes(entry.constant.get(), tokens, &bytes[1]));
        entry.workspace_bytes = std::max(bytes[0], bytes[1]);
        entry.sized_tokens = tokens;
    }

    // The allocator hands this out again only to later work on the same stream.
    std::optional<Tensor> workspace;
    if (entry.workspace_bytes > 0) {
        size_t room = entry.workspace_bytes + WORKSPACE_ALIGNMENT;
        workspace = allocate(device, {static_cast<int64_t>(room)}, ScalarType::Byte);
        void *start = data_of(*workspace);
        args.workspace = std::align(WORKSPACE_ALIGNMENT, entry.workspace_bytes, start, room);
        args.workspace_bytes = entry.workspace_bytes;
    }
    const Op &op = constant && capturing ? entry.constant : entry.borrowed;
    check(ffk_run(op.get(), device.stream, &args));
}

} // namespace ffk_torch
