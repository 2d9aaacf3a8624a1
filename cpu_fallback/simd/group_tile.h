/* The part of body.h that multiplies Q4_0, Q8_0 and Q4_K by int8 groups. Vectors lie across rows,
 * so a group's dot product ends in its own lane, and scaling it costs one vector operation for all
 * the rows. An instruction set that has it defines:
 *
 *     words                 a GNU vector of LANES int32, each of which holds four bytes of a row
 *     words_load_rows       16 bytes from each of LANES rows, as four such vectors
 *     vec_from_low_f16      the low half of each word
 *     words_dot             the dot product of the bytes of FFK_GROUP_WORDS vectors with a group of
 * x DOT_BYTE_ZERO         only if words_dot takes whole bytes, and not just 0 to 15: 0 if they are
 *                           signed, and 128 if not
 */
#ifdef DOT_BYTE_ZERO
#define DOT_TAKES_BYTES true
#else
#define DOT_TAKES_BYTES false
#define DOT_BYTE_ZERO 128
#endif

enum {
    CACHE_LINE = 64
};

/* One group of each row. A weight is scale * code + offset. */
typedef struct row_groups {
    words codes[FFK_GROUP_WORDS];
    vec scale, offset;
} row_groups;

FFK_INLINE vec vec_from_words(words values) {
    return __builtin_convertvector(values, vec);
}

FFK_INLINE words nibbles_of(words bytes, int high) {
    return bytes >> (4 * high) & 0x0F0F0F0F;
}

FFK_INLINE words group_dot(ffk_type type, const words weights[FFK_GROUP_WORDS], const int8_t *x) {
    if (type != FFK_TYPE_Q8_0 || DOT_TAKES_BYTES) {
        return words_dot(weights, x);
    }
    words low[FFK_GROUP_WORDS];
    words high[FFK_GROUP_WORDS];
    FFK_UNROLL for (int i = 0; i < FFK_GROUP_WORDS; i++) {
        low[i] = nibbles_of(weights[i], 0);
        high[i] = nibbles_of(weights[i], 1);
    }
    return words_dot(low, x) + words_dot(high, x) * 16;
}

/* Except in Q4_K the offset's product is exact, so that a group's sum rounds only once. */
FFK_INLINE void add_group(ffk_type type, const row_groups *weights, const ffk_cpu_group *x,
                          int64_t tokens, vec *sums) {
    for (int64_t t = 0; t < tokens; t++) {
        const vec dot = vec_from_words(group_dot(type, weights->codes, x[t].codes));
        const vec shift = vec_mul(weights->offset, vec_splat(x[t].sum));
        const vec sum = vec_mul_add(dot, weights->scale, shift);
        sums[t] = vec_mul_add(sum, vec_splat(x[t].scale), sums[t]);
    }
}

/* Q4_0 and Q8_0. */
FFK_INLINE row_groups load_simple_block(ffk_type type, const uint8_t *const rows[LANES],
                                        int64_t at) {
    row_groups weights;
    words bytes[FFK_GROUP_WORDS];
    words_load_rows(rows, at, bytes);
    weights.scale = vec_from_low_f16(bytes[0]);
    weights.offset = vec_mul(weights.scale, vec_splat(type == FFK_TYPE_Q4_0 ? -8 : -DOT_BYTE_ZERO));
    words_load_rows(rows, at + 2, bytes);
    if (type == FFK_TYPE_Q8_0) {
        words_load_rows(rows, at + 18, bytes + 4);
    }
    FFK_UNROLL for (int i = 0; i < FFK_GROUP_WORDS; i++) {
        weights.codes[i] = type == FFK_TYPE_Q4_0
                               ? nibbles_of(bytes[i % 4], i / 4)
                               : bytes[i] ^ (int32_t)(0x01010101U * DOT_BYTE_ZERO);
    }
    return weights;
}

/* Q4_K's eight scales (which = 0) or mins (which = 1) times d or dmin, as in ffk_k_factor(). */
FFK_INLINE void k_factors(const words head[4], int which, vec factors[8]) {
    const vec unit = which ? -vec_from_low_f16(head[0] >> 16) : vec_from_low_f16(head[0]);
    const words first = head[1 + which] & 0x3F3F3F3F;
    const words last = nibbles_of(head[3], which) | (head[1 + which] >> 2 & 0x30303030);
    FFK_UNROLL for (int j = 0; j < 8; j++) {
        factors[j] = vec_mul(unit, vec_from_words((j < 4 ? first : last) >> (j % 4 * 8) & 63));
    }
}

FFK_INLINE void add_q4_k_block(const ffk_cpu_group_tile *tile, const uint8_t *const rows[LANES],
                               int64_t at, const ffk_cpu_group *x, vec *sums) {
    words bytes[FFK_GROUP_WORDS];
    vec scales[8];
    vec offsets[8];
    words_load_rows(rows, at, bytes);
    k_factors(bytes, 0, scales);
    k_factors(bytes, 1, offsets);
    FFK_KEEP_LOOP for (int64_t pair = 0; pair < 4; pair++) {
        words_load_rows(rows, at + 16 + 32 * pair, bytes);
        words_load_rows(rows, at + 32 + 32 * pair, bytes + 4);
        FFK_UNROLL for (int high = 0; high < 2; high++, x += tile->x_stride) {
            row_groups weights;
            weights.scale = scales[2 * pair + high];
            weights.offset = offsets[2 * pair + high];
            FFK_UNROLL for (int i = 0; i < FFK_GROUP_WORDS; i++) {
                weights.codes[i] = nibbles_of(bytes[i], high);
            }
            add_group(FFK_TYPE_Q4_K, &weights, x, tile->tokens, sums);
        }
    }
}

FFK_INLINE void add_blocks(ffk_type type, int64_t block_bytes, const ffk_cpu_group_tile *tile,
                           vec *sums) {
    /* A short tile repeats its last row, into totals that are never read. */
    const uint8_t *rows[LANES];
    for (int r = 0; r < LANES; r++) {
        rows[r] = tile->weights + ffk_min(r, tile->rows - 1) * tile->row_bytes;
    }
    const ffk_cpu_group *x = tile->x;
    for (int64_t at = 0; at < tile->bytes; at += block_bytes) {
        for (int64_t line = 0; line < LANES * block_bytes; line += CACHE_LINE) {
            const uintptr_t ahead = tile->ahead + (uintptr_t)(LANES * at + line);
            FFK_PREFETCH(ahead); /* NOLINT(performance-no-int-to-ptr) */
        }
        if (type == FFK_TYPE_Q4_K) {
            add_q4_k_block(tile, rows, at, x, sums);
        } else {
            const row_groups weights = load_simple_block(type, rows, at);
            add_group(type, &weights, x, tile->tokens, sums);
        }
        x += ffk_groups_in_block(type) * tile->x_stride;
    }
}

static void group_tile(const ffk_cpu_group_tile *tile) {
    vec sums[FFK_CPU_GROUP_TOKENS];
    for (int64_t t = 0; t < tile->tokens; t++) {
        sums[t] = vec_splat(0.0F);
    }
    switch (tile->type) {
        CASE(FFK_TYPE_Q4_0, add_blocks, 18, tile, sums);
        CASE(FFK_TYPE_Q8_0, add_blocks, 34, tile, sums);
    default:
        add_blocks(FFK_TYPE_Q4_K, 144, tile, sums);
    }
    for (int64_t t = 0; t < tile->tokens; t++) {
        float row_sums[LANES];
        vec_store(row_sums, sums[t]);
        double *totals = tile->totals + t * tile->totals_stride;
        FFK_KEEP_LOOP for (int r = 0; r < LANES; r++) {
            totals[r] += row_sums[r];
        }
    }
}
