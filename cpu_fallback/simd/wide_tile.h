/* The part of body.h that multiplies many tokens by a transposed panel.
 *
 * In a float tile each lane sums every LANES-th word of a block. Here each of those chains is a
 * pass of its own, and the passes are added up as vec_add_totals() adds the lanes. So the panel is
 * laid out as [chain][place in the chain][row]. */
enum {
    WIDE_ROWS = WIDE_VECTORS * LANES,
    /* With a vector more, so that the starts of the chains use different sets of the cache. */
    CHAIN_WORDS = FFK_CPU_BLOCK_COLS / LANES * WIDE_ROWS + LANES
};

_Static_assert(FFK_CPU_STRIP % WIDE_ROWS == 0, "a strip is a whole number of panels");
_Static_assert(LANES *CHAIN_WORDS <= WIDE_ROWS * FFK_CPU_PADDED_BLOCK, "callers have room");

static void transpose(const void *rows, int64_t row_bytes, int64_t steps, int64_t first,
                      float *panel) {
    for (size_t start = 0; start < (size_t)steps * FFK_CPU_STEP_WORDS; start += CHUNK_WORDS) {
        words chunk[CHUNK_WORDS];
        words_load_rows((const uint8_t *)rows + start * sizeof(float), row_bytes, chunk);
        float *corner = panel + start % LANES * CHAIN_WORDS + start / LANES * WIDE_ROWS + first;
        FFK_UNROLL for (size_t i = 0; i < CHUNK_WORDS; i++) {
            vec_store(corner + i % LANES * CHAIN_WORDS + i / LANES * WIDE_ROWS, (vec)chunk[i]);
        }
    }
}

typedef vec wide_sums[FFK_CPU_WIDE_TOKENS][WIDE_VECTORS];

FFK_INLINE void sum_chain(int tokens, ffk_type type, const float *weights, const float *x,
                          int64_t width, ffk_cpu_ahead ahead[2], wide_sums sums) {
    FFK_UNROLL for (int t = 0; t < tokens; t++) {
        FFK_UNROLL for (int v = 0; v < WIDE_VECTORS; v++) {
            sums[t][v] = vec_splat(0.0F);
        }
    }
    const float *end = weights + width / LANES * WIDE_ROWS;
    do {
        vec rows[WIDE_VECTORS];
        FFK_UNROLL for (int64_t v = 0; v < WIDE_VECTORS; v++) {
            rows[v] = vec_load(weights + v * LANES);
        }
        prefetch(&ahead[0], 1);
        prefetch(&ahead[1], 1);
        FFK_UNROLL for (int t = 0; t < tokens; t++) {
            float word; /* It may have been written as two bf16. */
            memcpy(&word, x + t * width, sizeof word);
            FFK_UNROLL for (int v = 0; v < WIDE_VECTORS; v++) {
                sums[t][v] = add_product(type, rows[v], vec_splat(word), sums[t][v]);
            }
        }
        weights += WIDE_ROWS;
        x += LANES;
    } while (weights < end);
}

/* Adds the sums to a running one, which starts with them if they are the first. */
FFK_INLINE void carry(int tokens, bool first, wide_sums running, wide_sums sums) {
    static const wide_sums zeros;
    const vec *before = first ? (const vec *)zeros : (const vec *)running;
    FFK_UNROLL for (int t = 0; t < tokens; t++) {
        FFK_UNROLL for (int v = 0; v < WIDE_VECTORS; v++) {
            running[t][v] = before[t * WIDE_VECTORS + v] + sums[t][v];
        }
    }
}

/* How far the prefetch of the next panel has got. Each of its rows takes a few passes. */
typedef struct panel_ahead {
    const ffk_cpu_wide_tile *tile;
    int64_t passes_in_a_row, stride;
    int64_t row, pass;
} panel_ahead;

FFK_INLINE ffk_cpu_ahead next_pass(panel_ahead *self, int64_t length) {
    const ffk_cpu_wide_tile *tile = self->tile;
    if (self->row >= tile->next_rows) {
        return (ffk_cpu_ahead){(uintptr_t)self, 0};
    }
    const int64_t skipped = self->row * tile->next_row_bytes + self->pass * length * self->stride;
    if (++self->pass == self->passes_in_a_row) {
        self->pass = 0;
        self->row++;
    }
    return (ffk_cpu_ahead){tile->next + (uintptr_t)skipped, (uintptr_t)self->stride};
}

FFK_INLINE void wide_tile_of(int count, int64_t first, ffk_type type, panel_ahead *next_panel,
                             const ffk_cpu_tokens *tokens) {
    const int64_t width = tokens->steps * FFK_CPU_STEP_WORDS;
    const float *x = (const float *)tokens->x + first * width;
    ffk_cpu_ahead ahead[2] = {{(uintptr_t)(x + count * width), (size_t)count * sizeof *x}};
    wide_sums quads[QUADS];
    for (int64_t chain = 0; chain < LANES; chain++) {
        ahead[1] = next_pass(next_panel, width / LANES);
        wide_sums sums;
        sum_chain(count, type, next_panel->tile->panel + chain * CHAIN_WORDS, x + chain, width,
                  ahead, sums);
        carry(count, chain % 4 == 0, quads[chain / 4], sums);
    }
    for (int t = 0; t < count; t++) {
        FFK_UNROLL for (int64_t v = 0; v < WIDE_VECTORS; v++) {
            vec sum = quads[0][t][v];
            FFK_UNROLL for (int q = 1; q < QUADS; q++) {
                sum += quads[q][t][v];
            }
            vec_add_to(sum, tokens->totals + (first + t) * FFK_CPU_STRIP + v * LANES);
        }
    }
}

static void wide_tile(const ffk_cpu_wide_tile *tile, const ffk_cpu_tokens *tokens) {
    const int64_t passes = ffk_max(1, tokens->count / FFK_CPU_WIDE_TOKENS * LANES / WIDE_ROWS);
    const int64_t prefetches = passes * tokens->steps * FFK_CPU_STEP_WORDS / LANES;
    panel_ahead ahead = {tile, passes, .stride = ffk_ceil_div(tile->next_bytes, prefetches)};
    if (is_paired(tile->type)) {
        IN_TILES(tokens->count, FFK_CPU_WIDE_TOKENS, wide_tile_of, FFK_TYPE_BF16, &ahead, tokens);
    } else {
        IN_TILES(tokens->count, FFK_CPU_WIDE_TOKENS, wide_tile_of, FFK_TYPE_F32, &ahead, tokens);
    }
}
