/* One token through a tiny FFN, on the GPU if there is one: cc minimal.c -lffk */
#include <ffk/ffk.h>
#include <stdio.h>

int main(void) {
    /* With the identity for gate, up and down, y = silu(x) * x. */
    const float identity[2][2] = {{1, 0}, {0, 1}};
    ffk_weights weights = {FFK_SIZED(ffk_weights), .type = FFK_TYPE_F32, .rows = 2, .cols = 2};
    weights.data = identity;
    weights.memory = FFK_MEMORY_HOST;
    const ffk_ffn_desc desc = {FFK_SIZED(ffk_ffn_desc), .gate = &weights, .up = &weights,
                               .down = &weights};
    float token[2] = {1, 2};

    /* A failure is nonzero, so each chain of calls stops at the first one. */
    ffk_context *context = NULL;
    ffk_stream *stream = NULL;
    ffk_op *ffn = NULL;
    ffk_buffer *buffer = NULL;
    bool failed = ffk_context_create(NULL, &context) || ffk_stream_create(context, &stream) ||
                  ffk_ffn_create(stream, &desc, &ffn) ||
                  ffk_buffer_create(context, FFK_MEMORY_DEVICE, sizeof token, &buffer);

    /* An ffn may write y over x. */
    const ffk_view x = {FFK_SIZED(ffk_view), .data = ffk_buffer_data(buffer), .type = FFK_TYPE_F32,
                        .rows = 1, .cols = 2};
    const ffk_args args = {FFK_SIZED(ffk_args), .x = &x, .y = &x};
    failed = failed || ffk_copy(stream, x.data, token, sizeof token) ||
             ffk_run(ffn, stream, &args) || ffk_copy(stream, token, x.data, sizeof token) ||
             ffk_stream_synchronize(stream);
    if (failed)
        fprintf(stderr, "%s\n", ffk_last_error());
    else
        printf("y = [%.3f, %.3f]\n", token[0], token[1]);

    ffk_buffer_destroy(buffer);
    ffk_op_destroy(ffn);
    ffk_stream_destroy(stream);
    ffk_context_destroy(context);
    return failed;
}
