#include "bench/suites/stack_model.h"

#include "bench/harness/status.h"
#include "reference/reference.h"

#include <math.h>

enum {
    HEADS = 8,
    KV_HEADS = 4
};

static const double rope_theta = 10000, norm_epsilon = 1e-6;

/* On a smaller input, each layer magnifies the roundings of the last until they would hide a layer
 * that was left out. On a larger one, a layer adds too little to be missed. */
static const float stack_deviation = 8;

static double *allocate_rows(bench_rig *rig, int64_t rows, int64_t cols) {
    return bench_allocate(rig, FFK_MEMORY_HOST, (size_t)(rows * cols) * sizeof(double));
}

static void read_x(const bench_stack_model *model, const void *source, const bench_rows *rows,
                   double *x) {
    int64_t hidden = model->ffn.hidden;
    for (int i = 0; i < rows->count; i++)
        reference_read_values(source, model->ffn.format->x_type, rows->index[i] * hidden, 1, hidden,
                              x + i * hidden);
}

static ffk_status project(const bench_stack_model *model, const bench_matrix *matrix, int part,
                          const double *x, int64_t tokens, double *y) {
    bench_weights storage;
    return reference_project(bench_matrix_describe(matrix, model->block, part, 1, &storage), x,
                             tokens, y);
}

/* In place. The reference takes f32 at most, which is far finer than what it checks. */
static ffk_status apply_ffns(bench_rig *rig, const bench_stack_model *model, int count,
                             int64_t tokens, double *x) {
    int64_t values = tokens * model->ffn.hidden;
    float *narrow = bench_allocate(rig, FFK_MEMORY_HOST, reference_bytes(FFK_TYPE_F32, values));
    if (!narrow)
        return FFK_ERROR_OUT_OF_MEMORY;
    ffk_view input = bench_view(narrow, FFK_TYPE_F32, tokens, model->ffn.hidden);
    bench_layer_desc storage;
    bench_layer_describe(&model->ffn, model->block, model->norm_weight, &storage);
    for (int layer = 0; layer < count; layer++) {
        for (int64_t i = 0; i < values; i++)
            narrow[i] = (float)x[i];
        BENCH_TRY(reference_ffn(&storage.desc, &input, &input, x));
    }
    return FFK_OK;
}

static ffk_status answer_ffns(bench_rig *rig, const bench_stack_model *model) {
    double *const *expected = model->expected;
    double *one = expected[BENCH_STACK_FFN], *all = expected[BENCH_STACK_ALL];
    int64_t rows = model->ffn.checked.count;
    read_x(model, model->x, &model->ffn.checked, one);
    read_x(model, model->stack_x, &model->ffn.checked, all);
    BENCH_TRY(
        project(model, &model->ffn.weights.gate_up, 1, one, rows, expected[BENCH_STACK_MATRIX]));
    BENCH_TRY(apply_ffns(rig, model, 1, rows, one));
    return apply_ffns(rig, model, BENCH_STACK_LAYERS, rows, all);
}

/* ---- Attention, sharing nothing with the code that it checks --------------------------------- */

static void normalize(const bench_stack_model *model, double *row) {
    int64_t hidden = model->ffn.hidden;
    double squares = 0;
    for (int64_t i = 0; i < hidden; i++)
        squares += row[i] * row[i];
    for (int64_t i = 0; i < hidden; i++)
        row[i] *= reference_value(model->norm_weight, model->ffn.format->x_type, i) /
                  sqrt(squares / (double)hidden + norm_epsilon);
}

/* Rotating both by their positions is the same as rotating the query by their distance. */
static double rotated_score(const double *query, const double *key, int64_t size,
                            int64_t distance) {
    double score = 0;
    for (int64_t i = 0, j = size / 2; j < size; i++, j++) {
        double angle = (double)distance * pow(rope_theta, -2.0 * (double)i / (double)size);
        score += cos(angle) * (query[i] * key[i] + query[j] * key[j]) +
                 sin(angle) * (query[i] * key[j] - query[j] * key[i]);
    }
    return score / sqrt((double)size);
}

static void attend(const attention_shape *shape, const double *qkv, int64_t token, int64_t head,
                   double *y) {
    int64_t size = shape->head_size, width = attention_qkv_width(shape);
    const double *keys = qkv + (HEADS + head * KV_HEADS / HEADS) * size;
    const double *query = qkv + token * width + head * size, *values = keys + KV_HEADS * size;
    double shares[BENCH_STACK_PROMPT], total = 0;
    for (int64_t seen = 0; seen <= token; seen++)
        total += shares[seen] = exp(rotated_score(query, keys + seen * width, size, token - seen));
    for (int64_t i = 0; i < size; i++) {
        y[i] = 0;
        for (int64_t seen = 0; seen <= token; seen++)
            y[i] += shares[seen] / total * values[seen * width + i];
    }
}

static ffk_status answer_layer(bench_rig *rig, const bench_stack_model *model) {
    const int64_t tokens = BENCH_STACK_PROMPT, hidden = model->ffn.hidden;
    double *x = allocate_rows(rig, tokens, hidden), *y = model->expected[BENCH_STACK_LAYER];
    double *qkv = allocate_rows(rig, tokens, model->qkv.rows);
    double *attended = allocate_rows(rig, tokens, model->output.cols);
    if (!x || !qkv || !attended)
        return FFK_ERROR_OUT_OF_MEMORY;
    read_x(model, model->x, &model->prompt_rows, x);
    for (int64_t token = 0; token < tokens; token++)
        normalize(model, x + token * hidden);
    BENCH_TRY(project(model, &model->qkv, 0, x, tokens, qkv));
    for (int64_t i = 0; i < tokens * HEADS; i++)
        attend(&model->attention, qkv, i / HEADS, i % HEADS,
               attended + i * model->attention.head_size);
    BENCH_TRY(project(model, &model->output, 0, attended, tokens, y));
    read_x(model, model->x, &model->prompt_rows, x);
    for (int64_t i = 0; i < tokens * hidden; i++)
        y[i] += x[i];
    return apply_ffns(rig, model, 1, tokens, y);
}

/* ---- The model ------------------------------------------------------------------------------- */

static void lay_out(const bench_format *format, bench_shape shape, const bench_counts *tokens,
                    bench_stack_model *model) {
    int64_t hidden = shape.first, most = tokens->values[tokens->count - 1];
    int64_t head_size = hidden / HEADS;
    if (head_size > ATTENTION_MAX_HEAD_SIZE)
        head_size = ATTENTION_MAX_HEAD_SIZE;
    *model = (bench_stack_model){
        .ffn = {.format = format,
                .hidden = hidden,
                .intermediate = shape.second,
                .capacity = most > BENCH_STACK_PROMPT ? most : BENCH_STACK_PROMPT,
                .checked = bench_sample_rows(tokens)},
        .attention = {HEADS, KV_HEADS, (int)head_size, BENCH_STACK_PROMPT, false},
        .prompt_rows.count = BENCH_STACK_PROMPT,
    };
    for (int i = 0; i < BENCH_STACK_PROMPT; i++)
        model->prompt_rows.index[i] = i;
    bench_layer_weights *ffn = &model->ffn.weights;
    ffn->gate_up = bench_matrix_place(format, shape.second, hidden, 2, 0);
    ffn->down = bench_matrix_place(format, hidden, shape.second, 1, ffn->gate_up.end);
    model->qkv = bench_matrix_place(format, attention_qkv_width(&model->attention), hidden, 1,
                                    ffn->down.end);
    model->output = bench_matrix_place(format, hidden, HEADS * head_size, 1, model->qkv.end);
}

static const bench_rows *checked_rows(const bench_stack_model *model, bench_stack_part part) {
    return part == BENCH_STACK_LAYER ? &model->prompt_rows : &model->ffn.checked;
}

static int64_t outputs(const bench_stack_model *model, bench_stack_part part) {
    return part == BENCH_STACK_MATRIX ? model->ffn.intermediate : model->ffn.hidden;
}

ffk_status bench_stack_model_create(bench_rig *rig, const bench_format *format, bench_shape shape,
                                    const bench_counts *tokens, bench_stack_model *model) {
    lay_out(format, shape, tokens, model);
    int64_t hidden = model->ffn.hidden, values = model->ffn.capacity * hidden;
    model->block = bench_allocate(rig, FFK_MEMORY_HOST, model->output.end);
    model->x = bench_allocate(rig, FFK_MEMORY_HOST, reference_bytes(format->x_type, values));
    model->stack_x = bench_allocate(rig, FFK_MEMORY_HOST, reference_bytes(format->x_type, values));
    model->norm_weight =
        bench_allocate(rig, FFK_MEMORY_HOST, reference_bytes(format->x_type, hidden));
    model->rotations =
        bench_allocate(rig, FFK_MEMORY_HOST, attention_rotation_bytes(&model->attention));
    if (!model->block || !model->x || !model->stack_x || !model->norm_weight || !model->rotations)
        return FFK_ERROR_OUT_OF_MEMORY;
    for (bench_stack_part part = 0; part < BENCH_STACK_PART_COUNT; part++) {
        model->expected[part] =
            allocate_rows(rig, checked_rows(model, part)->count, outputs(model, part));
        if (!model->expected[part])
            return FFK_ERROR_OUT_OF_MEMORY;
    }
    reference_fill(model->x, format->x_type, values, 1, 1);
    reference_fill(model->stack_x, format->x_type, values, stack_deviation, 1);
    reference_fill(model->norm_weight, format->x_type, hidden, 1, 2);
    bench_matrix_fill(&model->ffn.weights.gate_up, model->block, 3);
    bench_matrix_fill(&model->ffn.weights.down, model->block, 4);
    bench_matrix_fill(&model->qkv, model->block, 5);
    bench_matrix_fill(&model->output, model->block, 6);
    attention_fill_rotations(&model->attention, rope_theta, model->rotations);
    BENCH_TRY(answer_ffns(rig, model));
    return answer_layer(rig, model);
}

bench_answer bench_stack_answer(const bench_stack_model *model, bench_stack_part part, void *y,
                                int64_t tokens) {
    const bench_format *format = model->ffn.format;
    bench_answer answer = bench_layer_answer(&model->ffn, tokens, true, format->rounds_activations);
    answer.y = bench_view(y, format->x_type, tokens, outputs(model, part));
    answer.rows = checked_rows(model, part);
    answer.expected = model->expected[part];
    /* Every layer stores the whole residual as bf16, and such roundings add in squares. */
    if (part == BENCH_STACK_ALL)
        answer.tolerance += sqrt(BENCH_STACK_LAYERS - 1) * 0x1p-9;
    return answer;
}
