/* Uses both libraries: writes a checkpoint, loads its FFN and runs it. */
#include <ffk/checkpoint.h>

#include "layer.h"

#include <stdio.h>

static bool write_layer(ffk_writer *writer, const void **data, size_t *bytes) {
    const int64_t shape[] = {2, 2};
    ffk_tensor tensor = {FFK_SIZED(ffk_tensor), .type = FFK_TYPE_F32, .rank = 2,
                         .shape = shape,        .data = matrix,       .bytes = sizeof matrix};
    for (int i = 0; i < 3; i++) {
        tensor.name = tensor_names[i];
        if (ffk_writer_add_tensor(writer, &tensor) != FFK_OK)
            return false;
    }
    return ffk_writer_finish(writer, data, bytes) == FFK_OK;
}

int main(void) {
    ffk_writer *writer = NULL;
    ffk_checkpoint *checkpoint = NULL;
    ffk_context *context = NULL;
    ffk_stream *stream = NULL;
    ffk_op *ffn = NULL;
    const void *file = NULL;
    size_t bytes = 0;
    float values[2] = {token[0], token[1]};
    const ffk_view x = {FFK_SIZED(ffk_view),  .data = values, .memory = FFK_MEMORY_HOST,
                        .type = FFK_TYPE_F32, .rows = 1,      .cols = 2};

    const bool failed = ffk_writer_create(NULL, &writer) || !write_layer(writer, &file, &bytes) ||
                        ffk_checkpoint_open_memory(file, bytes, NULL, &checkpoint) ||
                        ffk_context_create(NULL, &context) || ffk_stream_create(context, &stream) ||
                        ffk_checkpoint_load_layer(checkpoint, stream, 0, NULL, &ffn) ||
                        ffk_run(ffn, stream, &(ffk_args){FFK_SIZED(ffk_args), .x = &x, .y = &x});
    if (failed)
        fprintf(stderr, "%s\n", ffk_last_error());
    else
        printf("C, ffk %s: y = [%f, %f]\n", ffk_version(), values[0], values[1]);

    ffk_op_destroy(ffn);
    ffk_stream_destroy(stream);
    ffk_context_destroy(context);
    ffk_checkpoint_close(checkpoint);
    ffk_writer_destroy(writer);
    return failed || !is_the_answer(values);
}
