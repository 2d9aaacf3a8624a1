/* Stands in for attention.cu in a build without CUDA. */
#include "attention/attention.h"

ffk_status attention_open_gpu(int ordinal) {
    (void)ordinal;
    return ffk_set_last_error(FFK_ERROR_UNSUPPORTED, "attention was built without CUDA");
}

ffk_status attention_on_gpu(ffk_stream *stream, const attention_args *args) {
    (void)stream;
    (void)args;
    return attention_open_gpu(0);
}
