/* The part of body.h that multiplies block formats by int8 groups. Vectors lie across rows, so a
 * group's dot product ends in its own lane, and scaling it costs two operations for all the rows.
 * One token multiplies each group as it is decoded. More share a panel of decoded groups. */
enum {
    GROUP_VECTORS = 2,
    RAW_WORDS = FFK_CPU_BLOCK_STEPS * FFK_CPU_MAX_GROUP_BYTES / 4,
    /* Both reading and decoding prefetch half of the bytes, so that memory never idles. */
    CHUNK_PREFETCHES = LANES * CHUNK_BYTES / FFK_CPU_CACHE_LINE / 2,
    ROW_PREFETCH_BYTES = 320
};

static void fill_groups(ffk_type type, const int8_t *values, int64_t count, ffk_cpu_group *groups) {
    const int32_t zero = code_zero(type);
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    for (ffk_cpu_group *group = groups; group < groups + count; group++, values += FFK_GROUP) {
        int16_t halves[2] = {0, 0};
        FFK_KEEP_LOOP for (int i = 0; i < FFK_HALF_GROUP; i++) {
            halves[0] = (int16_t)(halves[0] + values[i]);
            halves[1] = (int16_t)(halves[1] + values[i + FFK_HALF_GROUP]);
        }
        const int32_t sums[2] = {halves[0] + (format->scales_halves ? 0 : halves[1]), halves[1]};
        memcpy(group->codes, values, FFK_GROUP);
        FFK_UNROLL for (int half = 0; half < 2; half++) {
            if (format->has_offset) {
                group->sums[half] = (float)sums[half];
            } else {
                group->starts[half] = -zero * sums[half];
            }
        }
    }
}

/* ---- Reading rows ---------------------------------------------------------------------------- */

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
FFK_INLINE void fetch_rows(const ffk_cpu_group_tile *tile, const uint8_t *start, int64_t chunk) {
    const int64_t at = (chunk & ~1) * CHUNK_BYTES + ROW_PREFETCH_BYTES;
    const int64_t row = (chunk & 1) * (LANES / 2) + (at < tile->bytes_left ? 0 : tile->rows - 1);
    const uint8_t *first = ffk_advance(start, row * tile->row_bytes + at);
    FFK_UNROLL for (int64_t r = 0; r < LANES / 2; r++) {
        FFK_PREFETCH(ffk_advance(first, r * tile->row_bytes));
    }
}

/* Transposes `chunks` chunks of the tile's rows from `first` on. */
static void load_raw(const ffk_cpu_group_tile *restrict tile, int64_t first, int64_t chunks,
                     ffk_cpu_ahead *shared, words *restrict raw) {
    const int64_t rows = tile->rows - first;
    const int64_t row_bytes = tile->row_bytes;
    const uint8_t *start = ffk_advance(tile->weights, first * row_bytes);
    const int64_t whole = rows < LANES ? 0 : ffk_min(chunks, tile->bytes_left / CHUNK_BYTES);
    ffk_cpu_ahead ahead = *shared;
    for (int64_t i = 0; i < whole; i++) {
        prefetch_twice(&ahead, CHUNK_PREFETCHES);
        fetch_rows(tile, start, i);
        words_load_rows(start + i * CHUNK_BYTES, row_bytes, raw + i * CHUNK_WORDS);
    }
    for (int64_t i = whole; i < chunks; i++) {
        prefetch_twice(&ahead, CHUNK_PREFETCHES);
        const uint8_t *chunk = ffk_advance(start, i * CHUNK_BYTES);
        const int64_t bytes = tile->bytes_left - i * CHUNK_BYTES;
        if (whole > 0) {
            load_end(chunk, row_bytes, (int)bytes, raw + i * CHUNK_WORDS);
        } else {
            load_padded(chunk, rows, row_bytes, bytes, raw + i * CHUNK_WORDS);
        }
    }
    *shared = ahead;
}

/* ---- Multiplying ----------------------------------------------------------------------------- */

typedef words group_dots[TILE_TOKENS][GROUP_VECTORS];
typedef vec group_sums[TILE_TOKENS][GROUP_VECTORS];

/* Some groups of weights, one for each vector, and the same group of some tokens. */
typedef struct group_operands {
    int tokens, vectors;
    const row_groups *weights;
    const ffk_cpu_group *x;
    int64_t x_stride;
} group_operands;

FFK_INLINE bool has_offset(ffk_type type) {
    return ffk_cpu_format_of(type)->has_offset;
}

/* The words of a group that share a scale. */
FFK_INLINE int scaled_words(ffk_type type) {
    return ffk_cpu_format_of(type)->scales_halves ? FFK_GROUP_WORDS / 2 : FFK_GROUP_WORDS;
}

/* The words whose products a partial sum can hold. 16 bits hold 16 products of a nibble and a byte,
 * and half as many for each bit more. */
FFK_INLINE int partial_words(ffk_type type) {
    /* NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): only some instruction sets read it. */
    const int extra_bits = splits_bytes(type) || code_bits(type) < 4 ? 0 : code_bits(type) - 4;
    const int most = DOT_HOLDS_32_BITS ? 4 : 8 >> extra_bits;
    return most < scaled_words(type) ? most : scaled_words(type);
}

FFK_INLINE bool multiply_alike(ffk_type a, ffk_type b) {
    return has_offset(a) == has_offset(b) && scaled_words(a) == scaled_words(b) &&
           partial_words(a) == partial_words(b) && splits_bytes(a) == splits_bytes(b);
}

/* The first format that is multiplied as this one is, once both are decoded. They share kernels. */
FFK_INLINE ffk_type kind_of(ffk_type type) {
#define IF_ALIKE(ID, ...) multiply_alike(type, FFK_TYPE_##ID) ? FFK_TYPE_##ID:
    return FFK_BLOCK_FORMATS(IF_ALIKE) type;
#undef IF_ALIKE
}

/* Adds the products of the words from `first` to `end` of one plane of the codes. */
FFK_INLINE void add_dots(ffk_type kind, group_operands in, int plane, int first, int end,
                         group_dots sums) {
    FFK_UNROLL for (; first < end; first += partial_words(kind)) {
        partial partials[TILE_TOKENS][GROUP_VECTORS];
        FFK_UNROLL for (int i = first; i < first + partial_words(kind); i++) {
            words bytes[GROUP_VECTORS];
            FFK_UNROLL for (int v = 0; v < in.vectors; v++) {
                bytes[v] = words_hold(in.weights[v].codes[plane][i]);
            }
            FFK_UNROLL for (int t = 0; t < in.tokens; t++) {
                FFK_UNROLL for (int v = 0; v < in.vectors; v++) {
                    const partial sum = i == first ? partial_begin(sums[t][v]) : partials[t][v];
                    partials[t][v] = partial_add(sum, bytes[v], in.x[t * in.x_stride].codes, i);
                }
            }
        }
        FFK_UNROLL for (int t = 0; t < in.tokens; t++) {
            FFK_UNROLL for (int v = 0; v < in.vectors; v++) {
                sums[t][v] = partial_end(partials[t][v], sums[t][v]);
            }
        }
    }
}

/* Adds what cancels the zero of the codes, after multiplying the sums by `factor`. */
FFK_INLINE void add_starts(ffk_type kind, group_operands in, int half, uint32_t factor,
                           group_dots sums) {
    FFK_UNROLL for (int t = 0; t < in.tokens; t++) {
        const int32_t start = has_offset(kind) ? 0 : in.x[t * in.x_stride].starts[half];
        FFK_UNROLL for (int v = 0; v < in.vectors; v++) {
            sums[t][v] = sums[t][v] * factor + (uint32_t)start;
        }
    }
}

/* The exact dot products of a group, or of one half if each has a scale. The sums start at zero. */
FFK_INLINE void take_dots(ffk_type kind, group_operands in, int half, group_dots sums) {
    const int length = scaled_words(kind);
    const int first = half * length;
    if (!DOT_HOLDS_32_BITS) {
        const bool splits = splits_bytes(kind);
        add_dots(kind, in, splits, first, first + length, sums);
        add_starts(kind, in, half, splits ? 16 : 1, sums);
        if (splits) {
            /* Or the compiler would keep every word of x from the first plane, and spill them. */
            __asm__("" : "+r"(in.x));
            add_dots(kind, in, 0, 0, length, sums);
        }
        return;
    }
    add_starts(kind, in, half, 0, sums);
    /* Eight dependent dot products would be bound by latency, so use two accumulators. */
    const bool two_chains = in.tokens * in.vectors == 1 && length == FFK_GROUP_WORDS;
    add_dots(kind, in, 0, first, two_chains ? length / 2 : first + length, sums);
    if (two_chains) {
        group_dots second = {0};
        add_dots(kind, in, 0, length / 2, length, second);
        sums[0][0] += second[0][0];
    }
}

FFK_INLINE void add_group(ffk_type kind, group_operands in, group_sums sums) {
    const int halves = FFK_GROUP_WORDS / scaled_words(kind);
    FFK_UNROLL for (int half = 0; half < halves; half++) {
        group_dots exact = {0};
        take_dots(kind, in, half, exact);
        FFK_UNROLL for (int t = 0; t < in.tokens; t++) {
            const ffk_cpu_group *x = &in.x[t * in.x_stride];
            FFK_UNROLL for (int v = 0; v < in.vectors; v++) {
                const row_groups *weights = &in.weights[v];
                const vec dot = vec_from_words(exact[t][v]);
                const vec term =
                    has_offset(kind)
                        ? vec_mul_add(dot, weights->scales[half],
                                      vec_mul(weights->offsets[half], vec_splat(x->sums[half])))
                        : vec_mul(dot, weights->scales[half]);
                sums[t][v] = vec_mul_add(term, vec_splat(x->scale), sums[t][v]);
            }
        }
    }
}

/* ---- Tiles ----------------------------------------------------------------------------------- */

/* Prefetches for each decoded group. They cover the half of the bytes that load_raw() leaves. */
FFK_INLINE int group_prefetches(ffk_type type) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    const int covered = 2 * FFK_CPU_CACHE_LINE * format->groups;
    return (LANES * format->bytes + covered - 1) / covered;
}

/* Multiplies the groups by one token, or else stores them in one vector of a panel. */
FFK_INLINE void decode_raw(ffk_type type, bool one_token, const words *restrict raw,
                           const ffk_cpu_tokens *tokens, ffk_cpu_ahead *shared,
                           row_groups *restrict panel) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    const int period = period_of(type);
    const int64_t count = tokens->steps;
    const ffk_cpu_group *x = tokens->x;
    ffk_cpu_ahead ahead = *shared;
    group_sums sums = {0};
    for (int64_t first = 0; first < count; first += period) {
        FFK_UNROLL for (int i = 0; i < period; i++) {
            if (i % format->groups == 0 && first + i == count) {
                break;
            }
            prefetch_twice(&ahead, group_prefetches(type));
            row_groups own;
            decode_groups(type, raw, i, one_token ? &own : panel + (first + i) * GROUP_VECTORS);
            if (one_token) {
                add_group(kind_of(type), (group_operands){1, 1, &own, x + first + i, 0}, sums);
            }
        }
        raw += period / format->groups * format->bytes / 4;
    }
    *shared = ahead;
    if (one_token) {
        vec_add_to(sums[0][0], tokens->totals);
    }
}

FFK_INLINE void panel_tile_of(int count, int64_t first, ffk_type kind, const row_groups *panel,
                              const ffk_cpu_tokens *tokens, ffk_cpu_ahead *ahead) {
    const ffk_cpu_group *x = (const ffk_cpu_group *)tokens->x + first * tokens->steps;
    group_sums sums = {0};
    for (int64_t i = 0; i < tokens->steps; i++) {
        prefetch(ahead, GROUP_VECTORS);
        add_group(
            kind,
            (group_operands){count, GROUP_VECTORS, panel + i * GROUP_VECTORS, x + i, tokens->steps},
            sums);
    }
    FFK_UNROLL for (int t = 0; t < count; t++) {
        FFK_UNROLL for (int64_t v = 0; v < GROUP_VECTORS; v++) {
            vec_add_to(sums[t][v], tokens->totals + (first + t) * FFK_CPU_STRIP + v * LANES);
        }
    }
}

FFK_INLINE void multiply_panel_as(ffk_type kind, const row_groups *panel,
                                  const ffk_cpu_tokens *tokens, ffk_cpu_ahead ahead) {
    if (kind_of(kind) == kind) {
        IN_TILES(tokens->count, TILE_TOKENS, panel_tile_of, kind, panel, tokens, &ahead);
    }
}

/* Spreads the bytes of a tile evenly over all its prefetches. */
static ffk_cpu_ahead plan_prefetches(const ffk_cpu_group_tile *tile, const ffk_cpu_tokens *tokens,
                                     int64_t chunks) {
    if (!tile->ahead) {
        return (ffk_cpu_ahead){(uintptr_t)tile, 0};
    }
    const int64_t passes = tokens->count == 1 ? 0 : ffk_ceil_div(tokens->count, TILE_TOKENS);
    const int64_t each_vector =
        chunks * CHUNK_PREFETCHES + tokens->steps * (group_prefetches(tile->type) + passes);
    return (ffk_cpu_ahead){tile->ahead,
                           (uintptr_t)ffk_ceil_div(chunks * CHUNK_BYTES * LANES, each_vector)};
}

static void group_tile(const ffk_cpu_group_tile *tile, const ffk_cpu_tokens *tokens) {
    const ffk_type type = tile->type;
    const int64_t chunks = ffk_ceil_div(ffk_bytes_of(type, tokens->steps * FFK_GROUP), CHUNK_BYTES);
    ffk_cpu_ahead ahead = plan_prefetches(tile, tokens, chunks);
    words raw[RAW_WORDS];
    if (tokens->count == 1) {
        load_raw(tile, 0, chunks, &ahead, raw);
#define CALL(constant) decode_raw(constant, true, raw, tokens, &ahead, NULL)
        SWITCH_ON_FORMAT(type, FFK_BLOCK_FORMATS);
#undef CALL
        return;
    }
    row_groups panel[FFK_CPU_BLOCK_STEPS * GROUP_VECTORS];
    for (int64_t v = 0; v < GROUP_VECTORS; v++) {
        load_raw(tile, v * LANES, chunks, &ahead, raw);
#define CALL(constant) decode_raw(constant, false, raw, tokens, &ahead, panel + v)
        SWITCH_ON_FORMAT(type, FFK_BLOCK_FORMATS);
#undef CALL
    }
    ffk_type kind = FFK_TYPE_NONE;
#define CALL(constant) kind = kind_of(constant)
    SWITCH_ON_FORMAT(type, FFK_BLOCK_FORMATS);
#undef CALL
#define CALL(constant) multiply_panel_as(constant, panel, tokens, ahead)
    SWITCH_ON_FORMAT(kind, FFK_BLOCK_FORMATS);
#undef CALL
}
