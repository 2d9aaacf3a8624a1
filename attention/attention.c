#include "attention/attention_steps.h"

enum {
    MAX_PAIRS = ATTENTION_MAX_HEAD_SIZE / 2
};

void attention_fill_rotations(const attention_shape *shape, double theta,
                              attention_pair *rotations) {
    const int pairs = shape->head_size / 2;
    for (int pair = 0; pair < pairs; pair++) {
        const double frequency = pow(theta, -(double)pair / pairs);
        for (int64_t position = 0; position < shape->positions; position++) {
            const double angle = (double)position * frequency;
            rotations[position * pairs + pair] =
                (attention_pair){(float)cos(angle), (float)sin(angle)};
        }
    }
}

static void attend(const attention_args *args, query_head at) {
    const int pairs = args->shape.head_size / 2;
    attention_pair query[MAX_PAIRS], values[MAX_PAIRS], sums[MAX_PAIRS] = {0};
    for (int pair = 0; pair < pairs; pair++) {
        query[pair] = load_query(args, at, pair);
        append_to_cache(args, at, pair);
    }
    softmax weights = empty_softmax();
    for (int position = 0; position <= at.start + at.token; position++) {
        float score = 0;
        for (int pair = 0; pair < pairs; pair++) {
            const key_value loaded = load_key_value(args, at, position, pair);
            score += dot(query[pair], loaded.key);
            values[pair] = loaded.value;
        }
        const blend factors = add_score(args, &weights, score);
        for (int pair = 0; pair < pairs; pair++)
            accumulate(&sums[pair], factors, values[pair]);
    }
    for (int pair = 0; pair < pairs; pair++)
        store_output(args, at, pair, sums[pair], weights);
}

void attention_on_cpu(void *arguments) {
    const attention_args *args = arguments;
    for (int token = 0; token < args->tokens; token++)
        for (int head = 0; head < args->shape.heads; head++)
            attend(args, find_head(args, token, head));
}
