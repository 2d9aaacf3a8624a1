/* The part of body.h that multiplies quantised weights by groups of integers. One token multiplies
 * each group as it is decoded. More share a panel of decoded groups. Dot products are exact and are
 * scaled alike, so both give the same bits. */

/* Prefetches for each decoded group. They cover the half of the bytes that load_raw() leaves, or
 * all those of packed weights, of which up to three are a scale and a zero point. */
FFK_INLINE int group_prefetches(ffk_type type, bool packed) {
    const int bytes = ffk_cpu_block_pitch(type) + (packed && ffk_cpu_scales_apart(type) ? 3 : 0);
    const int covered = (packed ? 1 : 2) * FFK_CPU_CACHE_LINE * ffk_cpu_format_of(type)->groups;
    return (LANES * bytes + covered - 1) / covered;
}

/* Partial sums of bytes take registers of their own. */
FFK_INLINE int tile_tokens(bool wide) {
    return wide ? GROUP_TOKENS : TILE_TOKENS; /* NOLINT(bugprone-branch-clone) */
}

/* ---- Decoding -------------------------------------------------------------------------------- */

/* What a tile does with the groups that it decodes. */
typedef enum group_use {
    FOR_A_PANEL,
    FOR_ONE_TOKEN,
    FOR_ONE_WIDE_TOKEN
} group_use;

/* A pass over the groups of a block, for one vector of rows. */
typedef struct group_pass {
    const ffk_cpu_group *x;
    raw_sum sum;
    row_groups *panel;
    ffk_cpu_ahead ahead;
    bool packed;
} group_pass;

/* The next group, which starts at `col` of the source. */
FFK_INLINE void take_group(ffk_type type, group_use use, group_source from, int col,
                           group_pass *pass) {
    const bool wide = use == FOR_ONE_WIDE_TOKEN;
    if (pass->packed) {
        prefetch_to_l2(&pass->ahead, group_prefetches(type, true));
    } else {
        prefetch_rows(&pass->ahead, group_prefetches(type, false));
    }
    if (use == FOR_A_PANEL) {
        decode_groups(type, from, col, pass->panel);
        pass->panel += GROUP_VECTORS;
    } else {
        add_raw_group(type, wide, from, col, pass->x, &pass->sum);
        pass->x = group_at(pass->x, wide, 1);
    }
}

FFK_INLINE void take_large_block(ffk_type type, group_use use, group_source from,
                                 group_pass *pass) {
    large_block block;
    begin_large_block(type, from, &block);
    int64_t halves = 2;
    __asm__("" : "+r"(halves)); /* Keeps the loop under any compiler. */
    for (int64_t half = 0; half < halves; half++) {
        const group_source own = half_of(type, from, &block, half);
        FFK_UNROLL for (int i = 0; i < FFK_CPU_LARGE_GROUPS / 2; i++) {
            take_group(type, use, own, i * FFK_GROUP, pass);
        }
    }
}

/* Multiplies a block by one token, or else stores it in one vector of a panel. */
FFK_INLINE void decode_raw(ffk_type type, group_use use, group_source from,
                           const ffk_cpu_tokens *tokens, ffk_cpu_ahead *ahead,
                           row_groups *restrict panel) {
    const int period = period_of(type);
    const int64_t count = tokens->steps;
    group_pass pass = {tokens->x, empty_raw_sum(), panel, *ahead, from.packed};
    for (int64_t first = 0; first < count; first += period) {
        if (is_large(type)) {
            take_large_block(type, use, from, &pass);
        } else {
            FFK_UNROLL for (int i = 0; i < period; i++) {
                if (i % ffk_cpu_format_of(type)->groups == 0 && first + i == count) {
                    break;
                }
                take_group(type, use, from, i * FFK_GROUP, &pass);
            }
        }
        from.raw += block_of(type, period * FFK_GROUP) / 4;
        from.high = from.raw;
        from.col += period * FFK_GROUP;
    }
    *ahead = pass.ahead;
    if (use != FOR_A_PANEL) {
        add_waiting(type, 0, &pass.sum);
        end_block(tokens->x, pass.sum.sum, tokens->totals);
    }
}

FFK_INLINE void add_raw_outliers(ffk_type type, group_source from, const ffk_cpu_tokens *tokens) {
    const int count = group_at(tokens->x, true, 0)->outliers;
    vec sum = vec_splat(0.0F);
    for (int i = 0; i < count; i++) {
        const int place = tokens->outliers[i].place & (FFK_CPU_BLOCK_COLS - 1);
        row_groups own;
        decode_factors(type, from, place, 0, &own);
        const words four = codes_at(type, true, from, place & ~3, 0);
        sum = add_outlier(has_offset(type),
                          (four >> place % 4 * 8 & 255) - zeros_at(type, from, place), &own, 0,
                          tokens->outliers[i].value, sum);
    }
    if (count > 0) {
        vec_add_to(sum, tokens->totals);
    }
}

/* ---- Panels ---------------------------------------------------------------------------------- */

static void add_panel_outliers(ffk_type kind, const row_groups *panel, const ffk_cpu_tokens *tokens,
                               int64_t token) {
    const ffk_cpu_format *format = ffk_cpu_format_of(kind);
    const int count = group_at(tokens->x, true, token * tokens->steps)->outliers;
    const ffk_cpu_outlier *first = tokens->outliers + token * tokens->steps * FFK_CPU_STEP_OUTLIERS;
    vec sums[GROUP_VECTORS] = {0};
    for (const ffk_cpu_outlier *outlier = first; outlier < first + count; outlier++) {
        const size_t place = (size_t)outlier->place;
        const int half = format->scales_halves && place / FFK_HALF_GROUP % 2;
        FFK_UNROLL for (size_t v = 0; v < GROUP_VECTORS; v++) {
            const row_groups *own = &panel[place / FFK_GROUP * GROUP_VECTORS + v];
            const words pair = own->codes[place % 2][place % FFK_GROUP / 4];
            const words levels = (words)((signed_words)(pair << (place & 2 ? 0 : 16)) >> 16);
            sums[v] = add_outlier(format->has_offset, levels, own, half, outlier->value, sums[v]);
        }
    }
    FFK_UNROLL for (int64_t v = 0; v < GROUP_VECTORS; v++) {
        vec_add_to(sums[v], tokens->totals + token * FFK_CPU_STRIP + v * LANES);
    }
}

FFK_INLINE void panel_tile_of(int count, int64_t first, ffk_type kind, bool wide,
                              const row_groups *panel, const ffk_cpu_tokens *tokens,
                              ffk_cpu_ahead *ahead) {
    const int64_t steps = tokens->steps;
    const ffk_cpu_group *x = group_at(tokens->x, wide, first * steps);
    group_operands in = {count, GROUP_VECTORS, wide, panel, x, steps};
    group_sums sums = {0};
    for (int64_t i = 0; i < steps; i++) {
        prefetch(ahead, GROUP_VECTORS);
        add_group(kind, in, sums);
        in.weights += GROUP_VECTORS;
        in.x = group_at(in.x, wide, 1);
    }
    in.x = x;
    FOR_EACH_SUM(in) {
        end_block(token_of(in, t), sums[t][v],
                  tokens->totals + (first + t) * FFK_CPU_STRIP + (int64_t)v * LANES);
    }
    for (int t = 0; wide && t < count; t++) {
        if (token_of(in, t)->outliers > 0) {
            add_panel_outliers(kind, panel, tokens, first + t);
        }
    }
}

FFK_INLINE void multiply_panel_as(ffk_type kind, bool wide, const row_groups *panel,
                                  const ffk_cpu_tokens *tokens, ffk_cpu_ahead ahead) {
    if (kind_of(kind, wide) == kind && (wide || !always_wide(kind))) {
        IN_TILES(tokens->count, tile_tokens(wide), panel_tile_of, kind, wide, panel, tokens,
                 &ahead);
    }
}

/* ---- Tiles ----------------------------------------------------------------------------------- */

/* The state of one call. */
typedef struct group_walk {
    const ffk_cpu_group_tile *tile;
    const ffk_cpu_tokens *tokens;
    ffk_cpu_ahead ahead;
    words raw[RAW_WORDS];
    grid_factors grid;
} group_walk;

/* Spreads the bytes of a tile evenly over all its prefetches. */
FFK_INLINE ffk_cpu_ahead plan_prefetches(ffk_type type, const ffk_cpu_group_tile *tile,
                                         const ffk_cpu_tokens *tokens) {
    if (!tile->ahead) {
        return (ffk_cpu_ahead){(uintptr_t)tile, 0};
    }
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    const int64_t blocks = tokens->steps / format->groups;
    const int64_t chunks =
        tile->packed ? 0 : ffk_ceil_div(blocks * ffk_cpu_block_pitch(type), CHUNK_BYTES);
    const int64_t passes =
        tokens->count == 1 ? 0 : ffk_ceil_div(tokens->count, tile_tokens(tile->wide));
    const uint32_t each_vector =
        (uint32_t)(chunks * CHUNK_PREFETCHES +
                   tokens->steps * (group_prefetches(type, tile->packed) + passes));
    const uint32_t bytes = (uint32_t)(tile->bytes * LANES);
    return (ffk_cpu_ahead){tile->ahead, (bytes + each_vector - 1) / each_vector};
}

/* Transposes the tile's rows from `first` on. Blocks that move apart are read one by one. */
FFK_INLINE const words *transpose_rows(ffk_type type, group_walk *walk, int64_t first) {
    const ffk_cpu_format *format = ffk_cpu_format_of(type);
    const int64_t blocks = walk->tokens->steps / format->groups;
    const int64_t pitch = ffk_cpu_block_pitch(type);
    if (pitch == format->bytes) {
        load_raw(walk->tile, first, 0, ffk_ceil_div(blocks * pitch, CHUNK_BYTES), &walk->ahead,
                 walk->raw);
    }
    for (int64_t block = 0; pitch != format->bytes && block < blocks; block++) {
        load_raw(walk->tile, first, block * format->bytes, ffk_ceil_div(pitch, CHUNK_BYTES),
                 &walk->ahead, walk->raw + block * pitch / 4);
    }
    return walk->raw;
}

/* Reads the tile's rows from `first` on. */
FFK_INLINE group_source read_rows(ffk_type type, group_walk *walk, int64_t first) {
    const ffk_cpu_group_tile *tile = walk->tile;
    const words *raw = tile->packed ? band_of(tile, first) : transpose_rows(type, walk, first);
    if (ffk_cpu_scales_apart(type)) {
        read_grid(tile, first, walk->tokens->steps, &walk->grid);
    }
    return (group_source){raw, raw, .grid = &walk->grid, .packed = tile->packed};
}

/* Multiplies the tile by its one token, or else fills the panel. */
FFK_INLINE void walk_as(ffk_type type, group_walk *walk, row_groups *panel) {
    const ffk_cpu_tokens *tokens = walk->tokens;
    walk->ahead = plan_prefetches(type, walk->tile, tokens);
    if (panel) {
        FFK_KEEP_LOOP for (int64_t v = 0; v < GROUP_VECTORS; v++) {
            decode_raw(type, FOR_A_PANEL, read_rows(type, walk, v * LANES), tokens, &walk->ahead,
                       panel + v);
        }
        return;
    }
    const group_source from = read_rows(type, walk, 0);
    if (always_wide(type) || walk->tile->wide) {
        decode_raw(type, FOR_ONE_WIDE_TOKEN, from, tokens, &walk->ahead, NULL);
        add_raw_outliers(type, from, tokens);
    } else {
        decode_raw(type, FOR_ONE_TOKEN, from, tokens, &walk->ahead, NULL);
    }
}

/* A function for each format and kind compiles faster than one for all, and spills less. */
#define DEFINE_WALK(ID, name, ...)                                                                 \
    static void walk_##name(group_walk *walk, row_groups *panel) {                                 \
        walk_as(FFK_TYPE_##ID, walk, panel);                                                       \
    }                                                                                              \
    static void multiply_##name(const group_walk *walk, const row_groups *panel) {                 \
        if (walk->tile->wide) {                                                                    \
            multiply_panel_as(FFK_TYPE_##ID, true, panel, walk->tokens, walk->ahead);              \
        } else {                                                                                   \
            multiply_panel_as(FFK_TYPE_##ID, false, panel, walk->tokens, walk->ahead);             \
        }                                                                                          \
    }
FFK_CPU_GROUP_FORMATS(DEFINE_WALK)
#undef DEFINE_WALK

typedef struct group_functions {
    void (*walk)(group_walk *walk, row_groups *panel);
    void (*multiply)(const group_walk *walk, const row_groups *panel); /* Only of a kind. */
} group_functions;

static void group_tile(const ffk_cpu_group_tile *tile, const ffk_cpu_tokens *tokens) {
#define ROW(ID, name, ...) [FFK_TYPE_##ID] = {walk_##name, multiply_##name},
    static const group_functions functions[] = {FFK_CPU_GROUP_FORMATS(ROW)};
#undef ROW
    group_walk walk; /* Too large to clear for every tile. */
    walk.tile = tile;
    walk.tokens = tokens;
    if (tokens->count == 1) {
        functions[tile->type].walk(&walk, NULL);
        return;
    }
    row_groups panel[FFK_CPU_BLOCK_STEPS * GROUP_VECTORS];
    functions[tile->type].walk(&walk, panel);
    if (tile->wide && !needs_wide(tile->type)) {
        widen_groups(tile->type, tokens->steps * GROUP_VECTORS, panel);
    }
    functions[kind_of(tile->type, tile->wide)].multiply(&walk, panel);
}
