/* Each WITH_ macro makes a run-time value the constant first argument of an inlined function. */
#ifndef FFK_CPU_FALLBACK_SIMD_SPECIALISE_H
#define FFK_CPU_FALLBACK_SIMD_SPECIALISE_H

#define CASE(value, function, ...)                                                                 \
    case value:                                                                                    \
        function(value, __VA_ARGS__);                                                              \
        break

#define WITH_TYPE(type, function, ...)                                                             \
    do {                                                                                           \
        switch (type) {                                                                            \
            CASE(FFK_TYPE_F16, function, __VA_ARGS__);                                             \
            CASE(FFK_TYPE_BF16, function, __VA_ARGS__);                                            \
            CASE(FFK_TYPE_E4M3, function, __VA_ARGS__);                                            \
            CASE(FFK_TYPE_I8, function, __VA_ARGS__);                                              \
        default:                                                                                   \
            function(FFK_TYPE_F32, __VA_ARGS__);                                                   \
        }                                                                                          \
    } while (0)

#define WITH_BLOCK_TYPE(type, function, ...)                                                       \
    do {                                                                                           \
        switch (type) {                                                                            \
            CASE(FFK_TYPE_Q4_0, function, __VA_ARGS__);                                            \
            CASE(FFK_TYPE_Q4_1, function, __VA_ARGS__);                                            \
            CASE(FFK_TYPE_Q5_0, function, __VA_ARGS__);                                            \
            CASE(FFK_TYPE_Q5_1, function, __VA_ARGS__);                                            \
            CASE(FFK_TYPE_Q8_0, function, __VA_ARGS__);                                            \
            CASE(FFK_TYPE_Q4_K, function, __VA_ARGS__);                                            \
            CASE(FFK_TYPE_Q5_K, function, __VA_ARGS__);                                            \
            CASE(FFK_TYPE_Q6_K, function, __VA_ARGS__);                                            \
        default:                                                                                   \
            function(FFK_TYPE_MXFP4, __VA_ARGS__);                                                 \
        }                                                                                          \
    } while (0)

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
