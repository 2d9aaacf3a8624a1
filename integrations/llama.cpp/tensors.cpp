#include "tensors.h"

#include <array>

namespace ffk_llama {

Range range_of(const ggml_tensor *tensor) {
    const auto begin = reinterpret_cast<uintptr_t>(tensor->data);
    return {begin, begin + ggml_nbytes(tensor)};
}

bool is_kernel(const ggml_tensor *node) {
    return node->op != GGML_OP_NONE && node->op != GGML_OP_VIEW && node->op != GGML_OP_RESHAPE &&
           node->op != GGML_OP_PERMUTE && node->op != GGML_OP_TRANSPOSE;
}

ffk_type block_type_of(ggml_type type) {
    static const auto types = [] {
        std::array<ffk_type, GGML_TYPE_COUNT> table{};
        for (int i = 1; const ffk_type_info *info = ffk_type_describe(ffk_type(i)); i++)
            if (info->is_block && info->gguf_id >= 0 && info->gguf_id < GGML_TYPE_COUNT)
                table[info->gguf_id] = ffk_type(i);
        // At a few tokens, ffk takes twice as long over it as over other formats of its size.
        table[GGML_TYPE_NVFP4] = FFK_TYPE_NONE;
        return table;
    }();
    return types[type];
}

int64_t row_stride_of(const ggml_tensor *tensor) {
    const size_t size = ggml_type_size(tensor->type), width = size * tensor->ne[0];
    size_t stride = width;
    int64_t rows = 1;
    for (int i = 1; i < GGML_MAX_DIMS && !ggml_is_empty(tensor); rows *= tensor->ne[i++]) {
        if (tensor->ne[i] > 1 && rows == 1)
            stride = tensor->nb[i];
        else if (tensor->ne[i] > 1 && tensor->nb[i] != rows * stride)
            return 0;
    }
    const bool dense = tensor->nb[0] == size && stride >= width && stride % size == 0;
    return dense ? static_cast<int64_t>(stride / size) : 0;
}

ffk_view view_of(const ggml_tensor *tensor) {
    return {FFK_SIZED(ffk_view),
            .data = tensor->data,
            .type = tensor->type == GGML_TYPE_I32 ? FFK_TYPE_I32 : FFK_TYPE_F32,
            .rows = ggml_nrows(tensor),
            .cols = tensor->ne[0],
            .row_stride = row_stride_of(tensor)};
}

void check(ffk_status status) {
    if (status != FFK_OK)
        GGML_ABORT("ffk: %s: %s. GGML_CUDA_FFK=0 runs without ffk.", ffk_status_name(status),
                   ffk_last_error());
}

} // namespace ffk_llama
