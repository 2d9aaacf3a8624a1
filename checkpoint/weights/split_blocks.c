#include "checkpoint/weights/split_blocks.h"

#include "checkpoint/bounds.h"
#include "checkpoint/weights/planes.h"

enum {
    MXFP4_VALUES = 32,
    MXFP4_CODE_BYTES = 16
};

static bool is_u8(const ffk_stored_tensor *entry) {
    return strcmp(entry->dtype.name, "U8") == 0;
}

ffk_status ffk_split_blocks_resolve(const ffk_stored_tensor *blocks,
                                    const ffk_stored_tensor *scales, int64_t expert,
                                    ffk_stored_weight *weight) {
    FFK_PASS(ffk_weight_check_rank(blocks, 4, expert));
    const int64_t *shape = blocks->shape;
    if (!is_u8(blocks) || shape[3] != MXFP4_VALUES / 2 ||
        shape[2] > FFK_MAX_DIMENSION / MXFP4_VALUES)
        return FFK_REFUSE_TENSOR(FFK_ERROR_CORRUPT, blocks,
                                 "is %s; MXFP4 must be U8 [experts, outputs, inputs / 32, 16]",
                                 ffk_tensor_describe(blocks).text);
    if (!(is_u8(scales) || scales->dtype.type == FFK_TYPE_UE8M0) || scales->rank != 3 ||
        memcmp(scales->shape, shape, 3 * sizeof *shape) != 0)
        return FFK_REFUSE_TENSOR(
            FFK_ERROR_CORRUPT, scales, "is %s, but \"%s\" is %s and needs a U8 for each block",
            ffk_tensor_describe(scales).text, blocks->name, ffk_tensor_describe(blocks).text);
    *weight = ffk_weight_of_matrix(blocks, expert, shape[1], shape[2] * MXFP4_VALUES);
    weight->scale = scales;
    weight->type = FFK_TYPE_MXFP4;
    weight->layout = FFK_LAYOUT_SPLIT_BLOCKS;
    weight->scheme.input = ffk_weight_block_input();
    return FFK_OK;
}

/* gpt-oss keeps neighbours in one byte. ggml pairs value i with value i + 16, after the exponent.
 */
static void repack_block(const uint8_t *codes, uint8_t exponent, uint8_t *block) {
    block[0] = exponent;
    for (size_t i = 0; i < MXFP4_CODE_BYTES / 2; i++) {
        const unsigned early = codes[i], late = codes[MXFP4_CODE_BYTES / 2 + i];
        block[1 + 2 * i] = (uint8_t)((early & 0x0FU) | late << 4U);
        block[2 + 2 * i] = (uint8_t)(early >> 4U | (late & 0xF0U));
    }
}

ffk_status ffk_split_blocks_join(const ffk_stored_weight *weight, ffk_piece piece,
                                 ffk_copies *copies, const void **data) {
    const uint8_t *codes = (const uint8_t *)weight->tensor->data;
    const uint8_t *exponents = (const uint8_t *)weight->scale->data;
    void *copy = NULL;
    FFK_PASS(ffk_copies_allocate(copies, weight->tensor, ffk_weight_bytes(weight), &copy));
    uint8_t *block = copy;
    for (int64_t row = 0; row < piece.rows; row++) {
        const int64_t first = (piece.first + row * piece.row_stride) / MXFP4_VALUES;
        for (int64_t at = first; at < first + piece.cols / MXFP4_VALUES; at++) {
            repack_block(codes + at * MXFP4_CODE_BYTES, exponents[at], block);
            block += 1 + MXFP4_CODE_BYTES;
        }
    }
    *data = copy;
    return FFK_OK;
}
