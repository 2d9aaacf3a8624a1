/* Block formats times int8 that has a scale for every 32 inputs. Each token sums its groups in
 * order, a block of columns at a time, however the rows and the tokens are tiled. */
#include "cpu_fallback/product.h"

void ffk_cpu_group_product(const ffk_cpu_product *product) {
    const ffk_cpu_share *share = product->share;
    const ffk_matrix *weights = product->weights;
    const int64_t band = share->kernels->lanes * (share->tokens == 1 ? 1 : 2);
    const int64_t block_bytes = ffk_bytes_of(weights->type, FFK_CPU_BLOCK_COLS);
    const int64_t bytes = ffk_bytes_of(weights->type, weights->cols);
    for (int64_t row = 0; row < share->rows; row += band) {
        /* Prefetches go in the order of memory, and a band needs all its rows from the start. So
         * they run more than a band ahead. */
        const void *next = ffk_cpu_share_row(product, row + band);
        const int64_t lead = share->kernels->lanes / 2 * weights->row_bytes;
        ffk_cpu_group_tile tile = {
            .type = weights->type,
            .weights = ffk_cpu_share_row(product, row),
            .rows = ffk_min(band, share->rows - row),
            .row_bytes = weights->row_bytes,
            .bytes_left = bytes,
            .ahead = next ? (uintptr_t)ffk_advance(next, lead) : 0,
        };
        for (int64_t col = 0; col < weights->cols; col += FFK_CPU_BLOCK_COLS) {
            const ffk_cpu_tokens tokens = ffk_cpu_tokens_at(product, row, col);
            share->kernels->group_tile(&tile, &tokens);
            tile.weights = ffk_advance(tile.weights, block_bytes);
            tile.bytes_left -= block_bytes;
            tile.ahead += tile.ahead ? (uintptr_t)(band * block_bytes) : 0;
        }
    }
}
