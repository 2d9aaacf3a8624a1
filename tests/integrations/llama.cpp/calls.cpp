#include "calls.h"

#include <ffk/ffk.h>

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <span>
#include <utility>

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

namespace {

// A CPU rounds x to int16 for block formats. On their values in f32 it differs from the reference
// only in the order of its sums.
struct Decoded {
    ffk_weights inverted; // With the rows of all experts.
    std::vector<float> values;
};

struct Created {
    std::string name;
    std::vector<Decoded> matrices;
};

std::mutex mutex;
std::map<const ffk_op *, Created> created;
std::vector<std::string> calls;

bool is_cpu(const ffk_stream *stream) {
    return ffk_stream_get_native(stream) == nullptr;
}

std::span<char> bytes_of(const ffk_weights &weights) {
    const ffk_type_info *type = ffk_type_describe(weights.type);
    return {
        static_cast<char *>(const_cast<void *>(weights.data)),
        static_cast<size_t>(weights.rows * weights.cols / type->block_values * type->block_bytes)};
}

void invert(std::span<char> from, void *to) {
    std::ranges::transform(from, static_cast<char *>(to), std::bit_not());
}

ffk_status convert(const ffk_weights *weights, ffk_layout from, void *to, size_t bytes) {
    if (weights->layout != from || weights->rows % 32 != 0 || weights->cols % 128 != 0 ||
        bytes < bytes_of(*weights).size())
        return ffk_set_last_error(FFK_ERROR_INVALID, "the slice cannot be converted in place");
    invert(bytes_of(*weights), to);
    return FFK_OK;
}

ffk_status decode(ffk_stream *stream, Decoded &matrix) {
    const std::span<char> packed = bytes_of(matrix.inverted);
    std::vector<char> bytes(packed.size());
    invert(packed, bytes.data());
    ffk_weights rows = matrix.inverted;
    rows.data = bytes.data();
    const ffk_view y = {FFK_SIZED(ffk_view), .data = matrix.values.data(), .type = FFK_TYPE_F32,
                        .rows = rows.rows, .cols = rows.cols};
    return ffk_dequantize(stream, &rows, &y);
}

template <class Desc>
ffk_status create(ffk_status (*real)(ffk_stream *, const Desc *, ffk_op **), const char *kind,
                  ffk_stream *stream, Desc desc, ffk_op **op) {
    std::vector matrices = {&desc.gate, &desc.up};
    int32_t experts = 0;
    if constexpr (requires { desc.down; })
        matrices.push_back(&desc.down);
    if constexpr (requires { desc.experts; })
        experts = desc.experts;
    Created made = {std::string(desc.options->norm ? "norm " : "") + kind};
    if (desc.gate)
        made.name += std::string(" ") + ffk_activation_name(desc.options->activation);
    ffk_weights as_rows[3];
    for (size_t i = 0; i < matrices.size(); i++) {
        const ffk_weights *&matrix = *matrices[i];
        if (matrix && matrix->bias)
            made.name += " bias";
        if (matrix && matrix->layout == FFK_LAYOUT_PACKED && is_cpu(stream)) {
            const int64_t rows = std::max(experts, 1) * matrix->rows;
            made.matrices.push_back({{FFK_SIZED(ffk_weights), .data = matrix->data,
                                      .type = matrix->type, .rows = rows, .cols = matrix->cols},
                                     std::vector<float>(rows * matrix->cols)});
            as_rows[i] = *matrix;
            as_rows[i].data = made.matrices.back().values.data();
            as_rows[i].type = FFK_TYPE_F32;
            as_rows[i].layout = FFK_LAYOUT_ROWS;
            matrix = &as_rows[i];
        }
    }
    const ffk_status status = real(stream, &desc, op);
    const std::lock_guard lock(mutex);
    created[*op] = std::move(made);
    return status;
}

} // namespace

std::vector<std::string> take_calls() {
    const std::lock_guard lock(mutex);
    return std::exchange(calls, {});
}

ffk_status ffk_pack(ffk_stream *stream, const ffk_weights *weights, int32_t experts, void *packed,
                    size_t bytes) {
    return is_cpu(stream) ? convert(weights, FFK_LAYOUT_ROWS, packed, bytes)
                          : REAL(ffk_pack)(stream, weights, experts, packed, bytes);
}

ffk_status ffk_unpack(ffk_stream *stream, const ffk_weights *weights, int32_t experts, void *rows,
                      size_t bytes) {
    return is_cpu(stream) ? convert(weights, FFK_LAYOUT_PACKED, rows, bytes)
                          : REAL(ffk_unpack)(stream, weights, experts, rows, bytes);
}

ffk_status ffk_linear_create(ffk_stream *stream, const ffk_linear_desc *desc, ffk_op **op) {
    return create(REAL(ffk_linear_create), "linear", stream, *desc, op);
}

ffk_status ffk_ffn_create(ffk_stream *stream, const ffk_ffn_desc *desc, ffk_op **op) {
    return create(REAL(ffk_ffn_create), "ffn", stream, *desc, op);
}

ffk_status ffk_moe_create(ffk_stream *stream, const ffk_moe_desc *desc, ffk_op **op) {
    return create(REAL(ffk_moe_create), "moe", stream, *desc, op);
}

// Counts the blocks that the caller gave, and not their values.
ffk_status ffk_op_get_info(const ffk_op *op, ffk_op_info *info) {
    const ffk_status status = REAL(ffk_op_get_info)(op, info);
    const std::lock_guard lock(mutex);
    for (const Decoded &matrix : created.at(op).matrices)
        info->weight_bytes -=
            std::span(matrix.values).size_bytes() - bytes_of(matrix.inverted).size();
    return status;
}

ffk_status ffk_normalize(ffk_stream *stream, const ffk_rms_norm *norm, const ffk_view *x,
                         const ffk_view *y) {
    const std::lock_guard lock(mutex);
    calls.emplace_back("normalize");
    return REAL(ffk_normalize)(stream, norm, x, y);
}

ffk_status ffk_run(const ffk_op *op, ffk_stream *stream, const ffk_args *args) {
    const std::lock_guard lock(mutex);
    Created &made = created.at(op);
    calls.push_back((args->x->type == FFK_TYPE_BF16 ? "shared " : "") + made.name +
                    (args->expert_weights ? " sum" : "") + (args->residual ? " residual" : ""));
    for (Decoded &matrix : made.matrices)
        if (const ffk_status status = decode(stream, matrix); status != FFK_OK)
            return status;
    return REAL(ffk_run)(op, stream, args);
}
