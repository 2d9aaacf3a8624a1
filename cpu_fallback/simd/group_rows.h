/* The part of body.h that reads LANES rows for a group tile. Their bytes are transposed as they
 * are, into `raw` words, so that a field at one place in every row is a vector. */
enum {
    /* With one more, for bytes_at() to read into. */
    RAW_WORDS = FFK_CPU_BLOCK_STEPS * FFK_CPU_MAX_GROUP_BYTES / 4 + 1,
    /* Both reading and decoding prefetch half of the bytes, so that memory never idles. */
    CHUNK_PREFETCHES = LANES * CHUNK_BYTES / FFK_CPU_CACHE_LINE / 2,
    ROW_PREFETCH_BYTES = 320,
    MOST_RUNS = FFK_CPU_BLOCK_COLS / FFK_HALF_GROUP,
    GRID_PREFETCH_ROWS = 4 * LANES
};

/* `bytes` bytes from `at` on, in the low end of a word. Any others are undefined. Within a word, a
 * load that starts a few bytes late or early does the work of a shift. */
FFK_INLINE words bytes_at(const words *raw, int at, int bytes) {
    if (at % 4 + bytes > 4) {
#ifdef words_join
        words low, high;
        memcpy(&low, (const char *)&raw[at / 4] + at % 4, sizeof low);
        memcpy(&high, (const char *)&raw[at / 4 + 1] + at % 4 - 4, sizeof high);
        return words_join(low, high, 4 - at % 4);
#else
        return raw[at / 4] >> at % 4 * 8 | raw[at / 4 + 1] << (32 - at % 4 * 8);
#endif
    }
    words result;
    memcpy(&result, (const char *)&raw[at / 4] + at % 4, sizeof result);
    return result;
}

/* ---- Codes and blocks ------------------------------------------------------------------------ */

/* The rows from `first` on of packed weights, which are raw words already. */
FFK_INLINE const words *band_of(const ffk_cpu_group_tile *tile, int64_t first) {
    return ffk_advance(tile->weights, first * tile->row_bytes);
}

/* With narrow vectors a group tile waits on arithmetic, and asking twice only slows it. */
FFK_INLINE void prefetch_rows(ffk_cpu_ahead *ahead, int count) {
    if ((int)LANES == FFK_CPU_MAX_LANES) {
        prefetch_twice(ahead, count);
    } else {
        prefetch(ahead, count);
    }
}

/* A chunk that has too few rows or bytes, padded with zeros. */
static void load_padded(const uint8_t *rows, int64_t count, int64_t row_bytes, int64_t bytes,
                        words *raw) {
    uint8_t padded[LANES][CHUNK_BYTES] = {0};
    for (int64_t r = 0; r < ffk_min(count, LANES); r++) {
        memcpy(padded[r], rows + r * row_bytes, (size_t)ffk_min(bytes, CHUNK_BYTES));
    }
    words_load_rows((const uint8_t *)padded, CHUNK_BYTES, raw);
}

/* The last `bytes` bytes of rows, from the chunk that ends with them. */
static void load_end(const uint8_t *rows, int64_t row_bytes, int bytes, words *raw) {
    const int extra = CHUNK_BYTES - bytes;
    words chunk[CHUNK_WORDS + 1];
    words_load_rows(rows - extra, row_bytes, chunk);
    chunk[CHUNK_WORDS] = (words){0};
    for (int at = 0; at < bytes; at += 4) {
        raw[at / 4] = bytes_at(chunk, extra + at, 4);
    }
}

/* The prefetch of the next band leaves it in the L2 cache, and hardware does not follow this many
 * rows from there. So each chunk fetches a later line of half the rows, which saves a quarter of
 * one token's time on Zen 5. */
FFK_INLINE void fetch_rows(const ffk_cpu_group_tile *tile, const uint8_t *start, int64_t bytes_left,
                           int64_t chunk) {
    const int64_t at = (chunk & ~1) * CHUNK_BYTES + ROW_PREFETCH_BYTES;
    const int64_t row = (chunk & 1) * (LANES / 2) + (at < bytes_left ? 0 : tile->rows - 1);
    const uint8_t *first = ffk_advance(start, row * tile->row_bytes + at);
    FFK_UNROLL for (int64_t r = 0; r < LANES / 2; r++) {
        FFK_PREFETCH(ffk_advance(first, r * tile->row_bytes));
    }
}

/* Transposes `chunks` chunks of the tile's rows from `first` on, after `skipped` bytes of each. */
static void load_raw(const ffk_cpu_group_tile *restrict tile, int64_t first, int64_t skipped,
                     int64_t chunks, ffk_cpu_ahead *shared, words *restrict raw) {
    const int64_t rows = tile->rows - first;
    const int64_t row_bytes = tile->row_bytes;
    const int64_t bytes_left = tile->bytes_left - skipped;
    const uint8_t *start = ffk_advance(tile->weights, first * row_bytes + skipped);
    const int64_t whole = rows < LANES ? 0 : ffk_min(chunks, bytes_left / CHUNK_BYTES);
    ffk_cpu_ahead ahead = *shared;
    for (int64_t i = 0; i < whole; i++) {
        prefetch_rows(&ahead, CHUNK_PREFETCHES);
        fetch_rows(tile, start, bytes_left, i);
        words_load_rows(start + i * CHUNK_BYTES, row_bytes, raw + i * CHUNK_WORDS);
    }
    for (int64_t i = whole; i < chunks; i++) {
        prefetch_rows(&ahead, CHUNK_PREFETCHES);
        const uint8_t *chunk = ffk_advance(start, i * CHUNK_BYTES);
        const int64_t bytes = bytes_left - i * CHUNK_BYTES;
        if (whole > 0) {
            load_end(chunk, row_bytes, (int)bytes, raw + i * CHUNK_WORDS);
        } else {
            load_padded(chunk, rows, row_bytes, bytes, raw + i * CHUNK_WORDS);
        }
    }
    *shared = ahead;
}

/* ---- Separate scales and zero points --------------------------------------------------------- */

/* For each run of a block. */
typedef struct grid_factors {
    int run_shift;
    vec scales[MOST_RUNS];
    words zeros[FFK_CPU_BLOCK_STEPS];
} grid_factors;

/* Otherwise several runs share a column of the grid. */
FFK_INLINE bool runs_are_columns(const ffk_cpu_group_tile *tile) {
    return tile->matrix->scales.block_cols >> tile->run_shift == 1;
}

/* The grid's column for a run of the tile. */
FFK_INLINE int64_t grid_col_of(const ffk_cpu_group_tile *tile, int64_t run) {
    const ffk_grid *grid = &tile->matrix->scales;
    const int64_t col = tile->col + grid->col_offset + (run << tile->run_shift);
    return runs_are_columns(tile) ? col >> tile->run_shift : col / grid->block_cols;
}

/* A grid with its rows or its columns contiguous: a later band's part of it. `start` is the first
 * of `rows` rows. Contiguous rows are fetched in the order of memory, which asks for no line twice.
 */
FFK_INLINE void fetch_grid(const void *start, int64_t col, int64_t row_bytes, int64_t col_bytes,
                           int64_t rows, int64_t runs) {
    start = ffk_advance(start, GRID_PREFETCH_ROWS / LANES * rows * row_bytes);
    const bool by_rows = row_bytes > col_bytes;
    const int64_t width = by_rows ? rows * col_bytes : col_bytes;
    const int64_t stride = by_rows ? FFK_CPU_CACHE_LINE : ffk_max(col_bytes, FFK_CPU_CACHE_LINE);
    for (int64_t at = col * width; at < (col + runs) * width; at += stride) {
        FFK_PREFETCH(ffk_advance(start, at));
    }
}

/* For each run, `size` bytes from each of the rows of a grid that start at those offsets. */
FFK_INLINE void gather_runs(const ffk_cpu_group_tile *tile, const void *grid, const int64_t *rows,
                            int64_t col_bytes, size_t size, int64_t runs, words *restrict raw) {
    for (int64_t run = 0; run < runs; run++) {
        const char *column = (const char *)grid + grid_col_of(tile, run) * col_bytes;
        words gathered;
        FFK_UNROLL for (int r = 0; r < LANES; r++) {
            uint32_t word = 0;
            memcpy(&word, column + rows[r], size);
            gathered[r] = word;
        }
        raw[run] = gathered;
    }
}

/* LANES neighbouring values of 16 bits, each in the low end of a word. */
FFK_INLINE words spread_halves(const void *values) {
    uint16_t halves[LANES];
    memcpy(halves, values, sizeof halves);
    words result;
    FFK_UNROLL for (int r = 0; r < LANES; r++) {
        result[r] = halves[r];
    }
    return result;
}

/* Transposes the scales of the runs if they lie as codes do. Returns the byte of `raw` that they
 * start at, or -1 if they do not. */
FFK_INLINE int64_t load_runs(const ffk_cpu_group_tile *tile, int64_t first, int64_t size,
                             int64_t runs, words *restrict raw) {
    const ffk_grid *grid = &tile->matrix->scales;
    const int64_t bytes = (runs * size + CHUNK_BYTES - 1) & -CHUNK_BYTES;
    const int64_t row_end = ((tile->matrix->cols + grid->col_offset) >> tile->run_shift) * size;
    if (grid->col_stride != 1 || row_end < bytes) {
        return -1;
    }
    const int64_t wanted = grid_col_of(tile, 0) * size;
    const int64_t start = ffk_min(wanted, row_end - bytes);
    if (wanted + runs * size > start + bytes) { /* The last run is cut short. */
        return -1;
    }
    const uint8_t *rows = ffk_advance(grid->data, tile->grid_rows->scales[first] + start);
    for (int64_t at = 0; at < bytes; at += CHUNK_BYTES) {
        words_load_rows(rows + at, grid->row_stride * size, raw + at / 4);
    }
    return wanted - start;
}

/* The scales in the low end of each word, times `factor`. */
FFK_INLINE vec scales_from_words(ffk_type type, words bits, float factor) {
    if (type == FFK_TYPE_E4M3) {
        const words shifted = (words)((signed_words)(bits << 24) >> 17);
        const words f16 = shifted ^ ((shifted + E4M3_LOWEST_BIT) & E4M3_NAN_BIT);
        return vec_from_low_f16(f16) * (E4M3_UNIT * factor);
    }
    if (type == FFK_TYPE_UE8M0) { /* The same bit makes 0 into 2^-127, and 255 into NaN. */
        const words is_end = (words)(((bits + 1) & 0xFE) == 0);
        return (vec)((bits & 255) << 23 | (is_end & 0x400000)) * factor;
    }
    return (type == FFK_TYPE_F16    ? vec_from_low_f16(bits)
            : type == FFK_TYPE_BF16 ? (vec)(bits << 16)
                                    : (vec)bits) *
           factor;
}

/* Whole words need neither an address for each run nor loads that wait for two stores. */
FFK_INLINE void split_scales(ffk_type type, int size, const words *word, int64_t runs, float factor,
                             vec *restrict scales) {
    const int each = 4 / size;
    for (int64_t run = 0; run < runs; run += each, word++) {
        FFK_UNROLL for (int i = 0; i < each; i++) {
            scales[run + i] = scales_from_words(type, *word >> 8 * size * i, factor);
        }
    }
}

FFK_INLINE void read_scales_as(ffk_type type, int size, const ffk_cpu_group_tile *tile,
                               int64_t first, int64_t runs, vec *restrict scales) {
    /* The table of e2m1 holds twice the values. */
    const float factor = tile->type == FFK_TYPE_E2M1 ? 0.5F : 1.0F;
    if (tile->packed) {
        split_scales(type, size, band_of(tile, first) + tile->scales_at / 4, runs, factor, scales);
        return;
    }
    const ffk_grid *grid = &tile->matrix->scales;
    const int64_t *rows = tile->grid_rows->scales + first;
    const int64_t col_bytes = grid->col_stride * size;
    const int64_t col = grid_col_of(tile, 0);
    const void *first_row = ffk_advance(grid->data, rows[0]);
    fetch_grid(first_row, col, grid->row_stride * size, col_bytes, LANES, runs);
    const bool regular =
        grid->block_rows == 1 && runs_are_columns(tile) && tile->rows - first >= LANES;
    if (regular && size == 2 && grid->row_stride == 1) { /* As in GPTQ and AWQ. */
        for (int64_t run = 0; run < runs; run++) {
            const words bits = spread_halves(ffk_advance(first_row, (col + run) * col_bytes));
            scales[run] = scales_from_words(type, bits, factor);
        }
        return;
    }
    words raw[MOST_RUNS + 1];
    const int64_t start = regular ? load_runs(tile, first, size, runs, raw) : -1;
    if (start < 0) {
        gather_runs(tile, grid->data, rows, col_bytes, (size_t)size, runs, raw);
    }
    if (start >= 0 && start % 4 == 0) {
        split_scales(type, size, raw + start / 4, runs, factor, scales);
        return;
    }
    const size_t stride = start < 0 ? 4 : (size_t)size;
    for (size_t run = 0, at = (size_t)ffk_max(start, 0); run < (size_t)runs; run++, at += stride) {
        scales[run] = scales_from_words(type, raw[at / 4] >> (uint32_t)(at % 4 * 8), factor);
    }
}

/* Of u4, as ffk_zero_point_at(). */
static void read_zeros(const ffk_cpu_group_tile *tile, int64_t first, int64_t runs, words *zeros) {
    const ffk_extras *extras = &tile->matrix->extras;
    const int64_t *rows = tile->grid_rows->zeros + first;
    if (!extras->has_zeros) {
        for (int64_t run = 0; run < runs; run++) {
            zeros[run] = words_splat(ffk_default_zero_point(FFK_TYPE_U4));
        }
        return;
    }
    if (tile->packed) {
        const words *word = band_of(tile, first) + tile->zeros_at / 4;
        for (int64_t run = 0; run < runs; run += 4, word++) {
            FFK_UNROLL for (int i = 0; i < 4; i++) {
                zeros[run + i] = *word >> 8 * i & 255;
            }
        }
        return;
    }
    const bool in_bytes = extras->zero_form == FFK_ZEROS_BYTES;
    const int64_t col = grid_col_of(tile, 0);
    const int64_t col_bytes = extras->zero_col_bytes;
    const void *first_row = ffk_advance(extras->zeros, rows[0]);
    fetch_grid(first_row, col, extras->zero_row_bytes, col_bytes,
               in_bytes ? LANES : (LANES + 7) / 8, runs);
    if (in_bytes) {
        gather_runs(tile, extras->zeros, rows, col_bytes, 1, runs, zeros);
        return;
    }
    words shifts;
    memcpy(&shifts, tile->grid_rows->zero_shifts + first, sizeof shifts);
    const uint32_t ones = extras->zero_form == FFK_ZEROS_GPTQ_V1 ? 0x11111111U : 0;
    if (rows[0] == rows[LANES - 1] && runs_are_columns(tile)) { /* One word has all the rows. */
        for (int64_t run = 0; run < runs; run++) {
            uint32_t word;
            memcpy(&word, ffk_advance(first_row, (col + run) * col_bytes), sizeof word);
            zeros[run] = (words_splat(word) + ones) >> shifts & 15;
        }
        return;
    }
    gather_runs(tile, extras->zeros, rows, col_bytes, 4, runs, zeros);
    for (int64_t run = 0; run < runs; run++) {
        zeros[run] = (zeros[run] + ones) >> shifts & 15;
    }
}

/* The factors of the tile's rows from `first` on. */
static void read_grid(const ffk_cpu_group_tile *tile, int64_t first, int64_t steps,
                      grid_factors *factors) {
    const int64_t runs = ((steps * FFK_GROUP - 1) >> tile->run_shift) + 1;
    factors->run_shift = tile->run_shift;
#define READ_SCALES(ID, name, values, bytes, ...)                                                  \
    case FFK_TYPE_##ID:                                                                            \
        read_scales_as(FFK_TYPE_##ID, bytes, tile, first, runs, factors->scales);                  \
        break;
    switch (tile->matrix->scales.type) {
        FFK_FLOAT_FORMATS(READ_SCALES)
        READ_SCALES(E4M3, e4m3, 1, 1, )
        READ_SCALES(UE8M0, ue8m0, 1, 1, )
    default:
        FFK_UNREACHABLE();
    }
#undef READ_SCALES
    if (ffk_has_zero_point(tile->type)) {
        read_zeros(tile, first, runs, factors->zeros);
    }
}
