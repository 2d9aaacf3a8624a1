/* These macros turn a run-time value into a constant argument of an inlined function. */
#ifndef FFK_CPU_FALLBACK_SIMD_SPECIALISE_H
#define FFK_CPU_FALLBACK_SIMD_SPECIALISE_H

#define CASE(value, function, ...)                                                                 \
    case value:                                                                                    \
        function(value, __VA_ARGS__);                                                              \
        break

/* Runs CALL(constant), which the user defines, for the row of `formats` that `type` names.
 * `formats` is one of the lists of core/formats.h. */
#define SWITCH_ON_FORMAT(type, formats)                                                            \
    do {                                                                                           \
        switch (type) {                                                                            \
            formats(FORMAT_CASE);                                                                  \
        default:                                                                                   \
            FFK_UNREACHABLE();                                                                     \
        }                                                                                          \
    } while (0)

#define FORMAT_CASE(ID, ...)                                                                       \
    case FFK_TYPE_##ID:                                                                            \
        CALL(FFK_TYPE_##ID);                                                                       \
        break;

/* The types that activations may have too. */
#define PLAIN_FORMATS(X) FFK_FLOAT_FORMATS(X) FFK_SCALED_FORMATS(X)
/* The weights that come with separate scales, and all that have no blocks. */
#define PLANE_FORMATS(X) FFK_SCALED_FORMATS(X) FFK_GROUPED_FORMATS(X)
#define UNBLOCKED_FORMATS(X) FFK_FLOAT_FORMATS(X) PLANE_FORMATS(X)

#if TILE_TOKENS == 3
#define MIDDLE_CASES(...) CASE(2, __VA_ARGS__)
#elif TILE_TOKENS == 6
#define MIDDLE_CASES(...)                                                                          \
    CASE(2, __VA_ARGS__);                                                                          \
    CASE(3, __VA_ARGS__);                                                                          \
    CASE(4, __VA_ARGS__);                                                                          \
    CASE(5, __VA_ARGS__)
#endif

/* For 1 to TILE_TOKENS tokens. */
#define WITH_TOKENS(tokens, function, ...)                                                         \
    do {                                                                                           \
        switch (tokens) {                                                                          \
            CASE(1, function, __VA_ARGS__);                                                        \
            MIDDLE_CASES(function, __VA_ARGS__);                                                   \
        default:                                                                                   \
            function(TILE_TOKENS, __VA_ARGS__);                                                    \
        }                                                                                          \
    } while (0)

/* Covers any number of tokens with tiles of `most`, 2 and 1. The second argument of the function
 * is the first token of its tile. */
#define IN_TILES(tokens, most, function, ...)                                                      \
    do {                                                                                           \
        int64_t done = 0;                                                                          \
        for (; done + (most) <= (tokens); done += (most)) {                                        \
            function(most, done, __VA_ARGS__);                                                     \
        }                                                                                          \
        for (; done + 2 <= (tokens); done += 2) {                                                  \
            function(2, done, __VA_ARGS__);                                                        \
        }                                                                                          \
        if (done < (tokens)) {                                                                     \
            function(1, done, __VA_ARGS__);                                                        \
        }                                                                                          \
    } while (0)

#endif
