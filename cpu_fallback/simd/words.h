/* The part of body.h for vectors that lie across rows. An instruction set that has them defines:
 *
 *     words                 a GNU vector of LANES uint32, each of which holds four bytes of a row
 *     words_transpose       four vectors, within each quad of lanes
 *     words_load_rows       CHUNK_WORDS words from each of LANES rows, as that many vectors
 *     words_hold            its argument, which must not be loaded again for each use
 *     words_in_order        its argument, which is computed before that of any later call
 *     words_look_up         each byte, from 0 to 15, in a table of 16
 *     words_join            optional, and a macro: so many low bytes of each word of one vector,
 *                           and the others of a second
 *     vec_from_low_f16      the low half of each word
 *     GROUP_TOKENS          the tokens of a full tile of int16 groups, at least TILE_TOKENS
 *     WIDE_VECTORS          the vectors of a wide tile
 *     partial               sums of products of bytes, before they are added to `words`
 *     partial_begin, partial_add, partial_end
 *     pair_sums             the same for words that hold two int16
 *     pair_sums_begin, pair_sums_add, pair_sums_end
 *
 * Partials may take unsigned weights, and hold 16 bits for each two bytes of a word. Then
 *
 *     partial_less          ends them, less an excess for each 16 bits. They may have wrapped, as
 *                           long as each difference is from -32767 to 32768.
 *
 * Or they hold any sum in 32 bits. Then
 *
 *     DOT_BYTE_ZERO         what stands for 0 in a byte of weights
 */
enum {
    CHUNK_WORDS = 8,
    CHUNK_BYTES = 4 * CHUNK_WORDS,
    QUADS = LANES / 4
};

_Static_assert((int)LANES <= (int)FFK_CPU_MAX_LANES, "callers have room for a vector of rows");

typedef int32_t signed_words __attribute__((vector_size(sizeof(words))));
typedef uint16_t word_halves __attribute__((vector_size(sizeof(words))));

FFK_INLINE words words_splat(uint32_t word) {
    return (words){0} + word;
}

FFK_INLINE vec vec_from_words(words values) {
    return __builtin_convertvector((signed_words)values, vec);
}

/* Adds each lane to its own double. */
FFK_INLINE void vec_add_to(vec sums, double *totals) {
    float values[LANES];
    vec_store(values, sums);
    FFK_KEEP_LOOP for (int r = 0; r < LANES; r++) {
        totals[r] += values[r];
    }
}

/* Adds the lanes of each of four vectors to one of four doubles: those of each quad in order, and
 * then the quads in order. */
FFK_INLINE void vec_add_totals(const vec sums[4], double totals[4]) {
    typedef float quad __attribute__((vector_size(4 * sizeof(float))));
    typedef double wide_quad __attribute__((vector_size(4 * sizeof(double))));
    words lanes[4] = {(words)sums[0], (words)sums[1], (words)sums[2], (words)sums[3]};
    words_transpose(lanes);
    const union {
        vec whole;
        quad quads[QUADS];
    } partly = {(((vec)lanes[0] + (vec)lanes[1]) + (vec)lanes[2]) + (vec)lanes[3]};
    quad sum = partly.quads[0];
    FFK_UNROLL for (int q = 1; q < QUADS; q++) {
        sum += partly.quads[q];
    }
    wide_quad total;
    memcpy(&total, totals, sizeof total);
    total += (wide_quad){sum[0], sum[1], sum[2], sum[3]};
    memcpy(totals, &total, sizeof total);
}
