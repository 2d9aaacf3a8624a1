#include "cli/session.h"

#include "reference/reference.h"

#include <limits.h>
#include <stdlib.h>

ffk_status cli_session_open(const ffk_context_desc *desc, cli_session *session) {
    *session = (cli_session){.info = {FFK_SIZED(ffk_context_info)}};
    CLI_TRY(ffk_context_create(desc, &session->context));
    CLI_TRY(ffk_context_get_info(session->context, &session->info));
    return ffk_stream_create(session->context, &session->stream);
}

void cli_session_close(cli_session *session) {
    ffk_stream_destroy(session->stream);
    ffk_context_destroy(session->context);
    *session = (cli_session){0};
}

cli_text cli_session_device(const cli_session *session) {
    cli_text result = {"cpu"};
    if (session->info.device == FFK_DEVICE_CUDA)
        snprintf(result.text, sizeof result.text, "cuda:%d", (int)session->info.ordinal);
    return result;
}

bool cli_default_cache(char *path, size_t size) {
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): nothing changes the environment. */
    const char *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (caches && *caches == '/')
        return (size_t)snprintf(path, size, "%s/ffk/tuning.txt", caches) < size;
    return home && *home && (size_t)snprintf(path, size, "%s/.cache/ffk/tuning.txt", home) < size;
}

/* A run does not need the cache, so trouble with it is only mentioned. */
static void load_tuning(const cli_session *session) {
    char path[PATH_MAX];
    ffk_tuning_counts counts = {FFK_SIZED(ffk_tuning_counts)};
    if (session->info.device == FFK_DEVICE_CPU || !cli_default_cache(path, sizeof path))
        return;
    if (ffk_tuning_load(session->context, path, &counts) != FFK_OK)
        cli_line(stderr, "ffk: running untuned: %s", ffk_last_error());
    else if (counts.damaged > 0)
        cli_line(stderr, "ffk: %s has %s; 'ffk tune' repairs it", path,
                 cli_count(counts.damaged, "damaged line").text);
}

/* Makes room on the device for a matrix like `host`. */
static ffk_status mirror(const cli_session *session, const ffk_view *host, ffk_buffer **buffer,
                         ffk_view *view) {
    CLI_TRY(ffk_buffer_create(session->context, FFK_MEMORY_DEVICE, cli_matrix_bytes(host), buffer));
    *view = *host;
    view->memory = FFK_MEMORY_DEVICE;
    view->data = ffk_buffer_data(*buffer);
    return FFK_OK;
}

static ffk_status queue_run(const cli_session *session, const ffk_op *op, const ffk_view *x,
                            const ffk_view *y, ffk_buffer *buffers[2], ffk_plan_info *plan) {
    ffk_view device_x, device_y;
    CLI_TRY(mirror(session, x, &buffers[0], &device_x));
    CLI_TRY(mirror(session, y, &buffers[1], &device_y));
    const ffk_args args = {FFK_SIZED(ffk_args), .x = &device_x, .y = &device_y};
    if (plan)
        CLI_TRY(ffk_op_explain(op, &args, plan));
    CLI_TRY(ffk_copy(session->stream, device_x.data, x->data, cli_matrix_bytes(x)));
    CLI_TRY(ffk_run(op, session->stream, &args));
    return ffk_copy(session->stream, y->data, device_y.data, cli_matrix_bytes(y));
}

ffk_status cli_session_apply(const cli_session *session, const ffk_op *op, const ffk_view *x,
                             const ffk_view *y, ffk_plan_info *plan) {
    ffk_buffer *buffers[2] = {NULL, NULL};
    if (plan)
        load_tuning(session);
    ffk_status queued = queue_run(session, op, x, y, buffers, plan);
    /* Even after a failure, queued work may be using the buffers. */
    ffk_status finished = ffk_stream_synchronize(session->stream);
    ffk_buffer_destroy(buffers[0]);
    ffk_buffer_destroy(buffers[1]);
    return queued != FFK_OK ? queued : finished;
}

ffk_status cli_matrix_create(ffk_type type, int64_t rows, int64_t cols, ffk_view *view) {
    *view = (ffk_view){FFK_SIZED(ffk_view), .memory = FFK_MEMORY_HOST, .type = type, .rows = rows,
                       .cols = cols};
    const ffk_type_info *info = ffk_type_describe(type);
    view->data = calloc(rows ? (size_t)rows : 1, (size_t)cols * (size_t)info->block_bytes);
    if (!view->data)
        return CLI_FAIL(FFK_ERROR_OUT_OF_MEMORY,
                        "out of host memory for %" PRId64 " x %" PRId64 " values of %s", rows, cols,
                        info->name);
    return FFK_OK;
}

size_t cli_matrix_bytes(const ffk_view *view) {
    return (size_t)(view->rows * view->cols * ffk_type_describe(view->type)->block_bytes);
}

ffk_status cli_matrix_require(const ffk_view *view, int64_t cols, const char *file,
                              const char *tensor) {
    const ffk_type_info *type = ffk_type_describe(view->type);
    if (!type->is_float)
        return CLI_FAIL(FFK_ERROR_INVALID, "%s: tensor '%s' is %s; it must be f32, f16 or bf16",
                        file, tensor, type->name);
    if (view->cols != cols)
        return CLI_FAIL(FFK_ERROR_INVALID,
                        "%s: tensor '%s' has %" PRId64 " columns; the layer needs %" PRId64, file,
                        tensor, view->cols, cols);
    return FFK_OK;
}

ffk_status cli_matrix_error(const ffk_view *y, const ffk_view *answer, double *error) {
    int64_t count = answer->rows * answer->cols;
    double *wide = calloc((size_t)count + 1, sizeof *wide);
    if (!wide)
        return CLI_OUT_OF_MEMORY();
    for (int64_t i = 0; i < count; i++)
        wide[i] = reference_value(answer->data, answer->type, i);
    *error = reference_error(y, wide);
    free(wide);
    return FFK_OK;
}
