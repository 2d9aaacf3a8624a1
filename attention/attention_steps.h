/* The steps of attention that C and CUDA share. Only the loops around them differ. */
#ifndef FFK_ATTENTION_STEPS_H
#define FFK_ATTENTION_STEPS_H

#include "attention/attention.h"

#include <math.h>

#ifdef __CUDACC__
#define STEP static __device__ inline
#else
#define STEP static inline
#endif

typedef union float_bits {
    float value;
    uint32_t bits;
} float_bits;

STEP float load_value(const void *data, ffk_type type, int64_t index) {
    if (type == FFK_TYPE_F32)
        return ((const float *)data)[index];
    float_bits wide;
    wide.bits = (uint32_t)((const uint16_t *)data)[index] << 16;
    return wide.value;
}

STEP void store_value(void *data, ffk_type type, int64_t index, float value) {
    const float_bits wide = {value};
    const uint32_t to_nearest_even = wide.bits + 0x7FFF + (wide.bits >> 16 & 1);
    if (type == FFK_TYPE_F32)
        ((float *)data)[index] = value;
    else
        ((uint16_t *)data)[index] = isnan(value) ? 0x7FC0 : (uint16_t)(to_nearest_even >> 16);
}

/* Where a pair's first or second value lies in its head. */
STEP int place_in_head(const attention_shape *shape, int pair, int second) {
    return shape->adjacent_pairs ? 2 * pair + second : pair + second * (shape->head_size / 2);
}

/* `head` counts through the whole row of qkv. */
STEP attention_pair load_pair(const attention_args *args, int token, int head, int pair) {
    const attention_shape *shape = &args->shape;
    const int64_t start =
        ((int64_t)token * (shape->heads + 2 * shape->kv_heads) + head) * shape->head_size;
    const attention_pair loaded = {
        load_value(args->qkv, args->type, start + place_in_head(shape, pair, 0)),
        load_value(args->qkv, args->type, start + place_in_head(shape, pair, 1)),
    };
    return loaded;
}

STEP attention_pair rotate(const attention_args *args, int position, int pair, attention_pair v) {
    const attention_pair by =
        args->rotations[(int64_t)position * (args->shape.head_size / 2) + pair];
    const attention_pair rotated = {v.first * by.first - v.second * by.second,
                                    v.second * by.first + v.first * by.second};
    return rotated;
}

/* One query head of one token. Each is independent of the others. */
typedef struct query_head {
    int token, head, kv_head;
    int start; /* The position of the call's first token. */
} query_head;

STEP query_head find_head(const attention_args *args, int token, int head) {
    const query_head found = {token, head, head / (args->shape.heads / args->shape.kv_heads),
                              *args->position};
    return found;
}

STEP attention_pair load_query(const attention_args *args, query_head at, int pair) {
    return rotate(args, at.start + at.token, pair, load_pair(args, at.token, at.head, pair));
}

typedef struct key_value {
    attention_pair key, value;
} key_value;

/* The value lies head_size / 2 pairs after the key. */
STEP attention_pair *cached_key(const attention_args *args, query_head at, int position, int pair) {
    const int64_t slot = (int64_t)at.kv_head * args->shape.positions + position;
    return args->cache + slot * args->shape.head_size + pair;
}

/* The call's own tokens come from qkv. So nothing reads a part of the cache that the call writes,
 * and no head waits for another. */
STEP key_value load_key_value(const attention_args *args, query_head at, int position, int pair) {
    const attention_shape *shape = &args->shape;
    if (position < at.start) {
        const attention_pair *key = cached_key(args, at, position, pair);
        const key_value cached = {key[0], key[shape->head_size / 2]};
        return cached;
    }
    const int token = position - at.start, key_head = shape->heads + at.kv_head;
    const key_value fresh = {rotate(args, position, pair, load_pair(args, token, key_head, pair)),
                             load_pair(args, token, key_head + shape->kv_heads, pair)};
    return fresh;
}

/* Of the heads that share a key and a value, the first adds them to the cache. */
STEP void append_to_cache(const attention_args *args, query_head at, int pair) {
    if (at.head % (args->shape.heads / args->shape.kv_heads) != 0)
        return;
    const key_value fresh = load_key_value(args, at, at.start + at.token, pair);
    attention_pair *key = cached_key(args, at, at.start + at.token, pair);
    key[0] = fresh.key;
    key[args->shape.head_size / 2] = fresh.value;
}

STEP float dot(attention_pair a, attention_pair b) {
    return a.first * b.first + a.second * b.second;
}

/* A softmax taken in one pass: its weights are relative to the highest score so far. */
typedef struct softmax {
    float highest, total;
} softmax;

/* What the sum so far and a new term are multiplied by. */
typedef struct blend {
    float kept, added;
} blend;

STEP softmax empty_softmax(void) {
    const softmax empty = {-INFINITY, 0};
    return empty;
}

/* One score is the softmax {score, 1}. At least one of the two must hold a score. */
STEP blend merge_softmax(softmax *into, softmax other) {
    const float highest = fmaxf(into->highest, other.highest);
    const blend factors = {expf(into->highest - highest), expf(other.highest - highest)};
    into->highest = highest;
    into->total = into->total * factors.kept + other.total * factors.added;
    return factors;
}

STEP blend add_score(const attention_args *args, softmax *into, float query_dot_key) {
    const softmax one = {query_dot_key / sqrtf((float)args->shape.head_size), 1};
    return merge_softmax(into, one);
}

STEP void accumulate(attention_pair *sum, blend factors, attention_pair term) {
    sum->first = sum->first * factors.kept + term.first * factors.added;
    sum->second = sum->second * factors.kept + term.second * factors.added;
}

STEP void store_output(const attention_args *args, query_head at, int pair, attention_pair sum,
                       softmax weights) {
    const attention_shape *shape = &args->shape;
    const int64_t start = ((int64_t)at.token * shape->heads + at.head) * shape->head_size;
    store_value(args->output, args->type, start + place_in_head(shape, pair, 0),
                sum.first / weights.total);
    store_value(args->output, args->type, start + place_in_head(shape, pair, 1),
                sum.second / weights.total);
}

#endif
