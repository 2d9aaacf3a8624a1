/* The part of body.h that multiplies one group of weights by one of inputs. Vectors lie across
 * rows, so a dot product ends in its own lane, and scaling it costs two operations for all rows. */
enum {
    GROUP_VECTORS = 2,
    HALF_WORDS = FFK_GROUP_WORDS / 2,
    /* The widest codes of which a 16-bit sum holds the products of half a group. */
    PARTIAL_CODE_BITS = 5
};

typedef words group_dots[GROUP_TOKENS][GROUP_VECTORS];
typedef vec group_sums[GROUP_TOKENS][GROUP_VECTORS];

/* Some groups of weights, one for each vector, and the same group of some tokens. */
typedef struct group_operands {
    int tokens, vectors;
    bool wide;
    const row_groups *weights;
    const ffk_cpu_group *x;
    int64_t x_stride; /* In groups. */
} group_operands;

FFK_INLINE const ffk_cpu_group *token_of(group_operands in, int token) {
    return group_at(in.x, in.wide, token * in.x_stride);
}

FFK_INLINE bool has_offset(ffk_type type) {
    return ffk_cpu_format_of(type)->has_offset;
}

/* The words of a group that share a scale. */
FFK_INLINE int scaled_words(ffk_type type) {
    return scaled_cols(type) / 4;
}

/* The words whose products a partial sum can hold. */
FFK_INLINE int partial_words(ffk_type type) {
    const bool whole = DOT_HOLDS_32_BITS || code_bits(type) < PARTIAL_CODE_BITS;
    return whole ? scaled_words(type) : HALF_WORDS;
}

/* Adds a partial to `sum`. If partials wrap, that is their excess, and they are the only term. */
FFK_INLINE words end_partial(ffk_type type, partial products, words sum) {
    return partials_wrap(type, false) ? partial_less(products, sum) : partial_end(products, sum);
}

FFK_INLINE bool multiply_alike(ffk_type a, ffk_type b, bool wide) {
    return has_offset(a) == has_offset(b) && scaled_words(a) == scaled_words(b) &&
           partials_wrap(a, wide) == partials_wrap(b, wide) &&
           (wide || partial_words(a) == partial_words(b));
}

/* The first format that is multiplied as this one is, once both are decoded. They share kernels. */
FFK_INLINE ffk_type kind_of(ffk_type type, bool wide) {
#define IF_ALIKE(ID, ...) multiply_alike(type, FFK_TYPE_##ID, wide) ? FFK_TYPE_##ID:
    return FFK_BLOCK_FORMATS(IF_ALIKE) type;
#undef IF_ALIKE
}

#define FOR_EACH_SUM(in)                                                                           \
    FFK_UNROLL for (int t = 0; t < (in).tokens; t++)                                               \
        FFK_UNROLL for (int v = 0; v < (in).vectors; v++)

/* Adds the products of `count` words of int8 from `first` on, which one partial sum can hold. */
FFK_INLINE void add_bytes(ffk_type kind, group_operands in, int first, int count, group_dots sums) {
    partial partials[GROUP_TOKENS][GROUP_VECTORS];
    FOR_EACH_SUM(in) {
        partials[t][v] = partial_begin(sums[t][v]);
    }
    FFK_UNROLL for (int i = first; i < first + count; i++) {
        words bytes[GROUP_VECTORS];
        FFK_UNROLL for (int v = 0; v < in.vectors; v++) {
            bytes[v] = words_hold(in.weights[v].codes[0][i]);
        }
        FOR_EACH_SUM(in) {
            partials[t][v] = partial_add(partials[t][v], bytes[v], token_of(in, t)->codes, i);
        }
    }
    FOR_EACH_SUM(in) {
        sums[t][v] = end_partial(kind, partials[t][v], sums[t][v]);
    }
}

/* The same for int16, of which each of those words has become two. */
FFK_INLINE void add_pairs(group_operands in, int first, int count, group_dots sums) {
    pair_sums partials[GROUP_TOKENS][GROUP_VECTORS];
    FOR_EACH_SUM(in) {
        partials[t][v] = pair_sums_begin(sums[t][v]);
    }
    FFK_UNROLL for (int i = 2 * first; i < 2 * (first + count); i++) {
        words pairs[GROUP_VECTORS];
        FFK_UNROLL for (int v = 0; v < in.vectors; v++) {
            pairs[v] = words_hold(in.weights[v].codes[i % 2][i / 2]);
        }
        FOR_EACH_SUM(in) {
            partials[t][v] = pair_sums_add(partials[t][v], pairs[v], token_of(in, t)->codes, i);
        }
    }
    FOR_EACH_SUM(in) {
        sums[t][v] = pair_sums_end(partials[t][v], sums[t][v]);
    }
}

/* The scales of formats with offsets are f16 numbers. The others' may be as large as f32 allows, so
 * they come last. */
FFK_INLINE vec add_scaled(ffk_type type, words dots_of_rows, const vec *scale, const vec *offset,
                          const ffk_cpu_group *x, int half, vec sum) {
    const vec dot = vec_from_words(dots_of_rows);
    if (has_offset(type)) {
        const vec offsets = *offset * x->sums[half];
        return vec_mul_add(vec_mul_add(dot, *scale, offsets), vec_splat(x->scale), sum);
    }
    return vec_mul_add(dot * x->scale, *scale, sum);
}

/* What cancels the zero in the codes. */
FFK_INLINE words start_of(ffk_type type, const ffk_cpu_group *x, int half) {
    return words_splat(has_offset(type) ? 0 : (uint32_t)x->starts[half]);
}

/* Widened codes have lost their zero already. */
FFK_INLINE void add_group(ffk_type kind, group_operands in, group_sums sums) {
    const int length = scaled_words(kind);
    FFK_UNROLL for (int half = 0; half < FFK_GROUP_WORDS / length; half++) {
        group_dots exact;
        FOR_EACH_SUM(in) {
            exact[t][v] = in.wide ? (words){0} : start_of(kind, token_of(in, t), half);
        }
        if (in.wide) {
            add_pairs(in, half * length, length, exact);
        } else {
            const int count = partial_words(kind);
            FFK_UNROLL for (int at = half * length; at < (half + 1) * length; at += count) {
                add_bytes(kind, in, at, count, exact);
            }
        }
        FOR_EACH_SUM(in) {
            sums[t][v] =
                add_scaled(kind, exact[t][v], &in.weights[v].scales[half],
                           &in.weights[v].offsets[half], token_of(in, t), half, sums[t][v]);
        }
    }
}

/* ---- One token, straight from raw words ------------------------------------------------------ */

/* Adds the dot products of `count` words from `first` on of the group at `col`. */
FFK_INLINE words add_raw_dots(ffk_type type, bool wide, group_source from, int col, int first,
                              int count, int lift, const int8_t *x, words sum) {
    /* Groups share raw words. Loading them again is free, but compilers would keep and spill them.
     */
    __asm__ volatile("" : "+r"(from.raw), "+r"(from.high));
    const words start = lift > 0 ? (words){0} : sum;
    partial bytes = partial_begin(start);
    pair_sums pairs = pair_sums_begin(start);
    FFK_UNROLL for (int i = first; i < first + count; i++) {
        if (wide) {
            const int word = 2 * i;
            pairs = pair_sums_add(pairs, pair_at(type, from, col + 4 * i, lift, 0), x, word);
            pairs = pair_sums_add(pairs, pair_at(type, from, col + 4 * i, lift, 1), x, word + 1);
        } else {
            bytes = partial_add(bytes, codes_at(type, false, from, col + 4 * i, lift), x, i);
        }
    }
    const words total = wide ? pair_sums_end(pairs, start) : end_partial(type, bytes, start);
    return lift > 0 ? sum + (words)((signed_words)total >> lift) : total;
}

/* One token's sum. Scaling a dot product is a long chain of slow operations, so each waits here
 * until the next has been started. That saves up to a seventh of the time on Zen 3. */
typedef struct raw_sum {
    vec sum;
    words waiting;
    vec scale, offset;
    const ffk_cpu_group *x;
} raw_sum;

FFK_INLINE raw_sum empty_raw_sum(void) {
    static const ffk_cpu_group nothing;
    return (raw_sum){.x = &nothing};
}

/* Adds the term that waits, which is the one before `half` of a group. */
FFK_INLINE void add_waiting(ffk_type type, int half, raw_sum *self) {
    const int before = scaled_words(type) == HALF_WORDS ? 1 - half : 0;
    const vec sum = add_scaled(type, words_in_order(self->waiting), &self->scale, &self->offset,
                               self->x, before, self->sum);
    self->sum = (vec)words_in_order((words)sum);
}

/* Adds the product of the group at `col`, with the bits that add_group() gives. */
FFK_INLINE void add_raw_group(ffk_type type, bool wide, group_source from, int col,
                              const ffk_cpu_group *x, raw_sum *self) {
    const int length = scaled_words(type);
    const int room = wide ? 8 : PARTIAL_CODE_BITS;
    const bool alike = lift_of(type, col, room) == lift_of(type, col + FFK_HALF_GROUP, room);
    const int most = alike ? length : HALF_WORDS;
    const int count = wide || most < partial_words(type) ? most : partial_words(type);
    FFK_UNROLL for (int half = 0; half < FFK_GROUP_WORDS / length; half++) {
        row_groups own;
        take_factors(type, from, col + half * FFK_HALF_GROUP, half, &own);
        words exact = start_of(type, x, half);
        if (ffk_has_zero_point(type)) {
            exact *= zeros_at(type, from, col);
        }
        FFK_UNROLL for (int at = half * length; at < (half + 1) * length; at += count) {
            exact = add_raw_dots(type, wide, from, col, at, count,
                                 lift_of(type, col + 4 * at, room), x->codes, exact);
        }
        exact = words_in_order(exact);
        add_waiting(type, half, self);
        self->waiting = exact;
        self->scale = own.scales[half];
        if (has_offset(type)) {
            self->offset = own.offsets[half];
        }
        self->x = x;
    }
}

/* Adds the sums of a block, whose first group is `x`, to a token's totals. */
FFK_INLINE void end_block(const ffk_cpu_group *x, vec sums, double *totals) {
    float values[LANES];
    vec_store(values, sums);
    const double factor = x->lowered ? FFK_CPU_LOWERING : 1.0;
    FFK_KEEP_LOOP for (int r = 0; r < LANES; r++) {
        totals[r] += factor * values[r];
    }
}

/* Adds an outlier's product. `levels` are its codes without their zero. */
FFK_INLINE vec add_outlier(bool offset, words levels, const row_groups *factors, int half,
                           float value, vec sum) {
    vec weights = vec_from_words(levels) * factors->scales[half];
    if (offset) {
        weights += factors->offsets[half];
    }
    return vec_mul_add(weights, vec_splat(value), sum);
}
