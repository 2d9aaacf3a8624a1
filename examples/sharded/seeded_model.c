#include "seeded_model.h"

#include "../failure.h"

#include <math.h>

enum {
    HIDDEN = 256,
    WIDTH = 128,
    EXPERTS = 8
};

static const char config[] = "{\"model_type\": \"qwen2_moe\", \"num_experts_per_tok\": 2}";

static const struct matrix {
    const char *name;
    int32_t rank;
    int64_t shape[3];
} matrices[] = {
    {"mlp.gate.weight", 2, {EXPERTS, HIDDEN}},
    {"mlp.experts.gate_up_proj", 3, {EXPERTS, WIDTH + WIDTH, HIDDEN}},
    {"mlp.experts.down_proj", 3, {EXPERTS, HIDDEN, WIDTH}},
    {"mlp.shared_expert.gate_proj.weight", 2, {WIDTH, HIDDEN}},
    {"mlp.shared_expert.up_proj.weight", 2, {WIDTH, HIDDEN}},
    {"mlp.shared_expert.down_proj.weight", 2, {HIDDEN, WIDTH}},
    {"mlp.shared_expert_gate.weight", 2, {1, HIDDEN}},
};
enum {
    MATRICES = sizeof matrices / sizeof *matrices
};

float seeded_value(uint64_t index) {
    uint64_t bits = (index + 1) * UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ bits >> 32U) * UINT64_C(0xD6E8FEB86659FD93);
    return (float)(bits >> 40U) * 0x1p-23F - 1;
}

static ffk_status write_values(ffk_writer *writer, const struct matrix *matrix, uint64_t *index) {
    const int64_t cols = matrix->shape[matrix->rank - 1];
    const int64_t rows = matrix->shape[0] * (matrix->rank == 3 ? matrix->shape[1] : 1);
    for (int64_t row = 0; row < rows; row++) {
        float values[HIDDEN];
        for (int64_t col = 0; col < cols; col++)
            values[col] = seeded_value(--*index) * 3 / sqrtf((float)cols);
        TRY(ffk_writer_write(writer, matrix->name, values, (size_t)cols * sizeof *values));
    }
    return FFK_OK;
}

ffk_status seeded_model_open(ffk_writer **writer, ffk_checkpoint **model) {
    TRY(ffk_writer_create(NULL, writer));
    for (int i = 0; i < MATRICES; i++) {
        const ffk_tensor tensor = {FFK_SIZED(ffk_tensor), .name = matrices[i].name,
                                   .type = FFK_TYPE_F32, .rank = matrices[i].rank,
                                   .shape = matrices[i].shape};
        TRY(ffk_writer_add_tensor(*writer, &tensor));
    }
    uint64_t index = UINT64_MAX; /* It counts down, away from the indices of x. */
    for (int i = 0; i < MATRICES; i++)
        TRY(write_values(*writer, &matrices[i], &index));
    const void *file = NULL;
    size_t bytes = 0;
    TRY(ffk_writer_finish(*writer, &file, &bytes));
    return ffk_checkpoint_open_memory(file, bytes, config, model);
}
