/* A device, and matrices in host memory that go to it and come back. */
#ifndef FFK_CLI_SESSION_H
#define FFK_CLI_SESSION_H

#include "cli/terminal.h"

typedef struct cli_session {
    ffk_context *context;
    ffk_stream *stream;
    ffk_context_info info;
} cli_session;

/* Close the session even if opening failed. */
ffk_status cli_session_open(const ffk_context_desc *desc, cli_session *session);
void cli_session_close(cli_session *session);

/* "cpu" or "cuda:N", as --device spells it. */
cli_text cli_session_device(const cli_session *session);

/* The path of the user's tuning cache. False if the environment names no folder for it. */
bool cli_default_cache(char *path, size_t size);

/* Runs the operation on dense x and y in host memory, and waits for it. Only a caller that asks for
 * the `plan` gets one from the user's tuning cache, so that the others' results never vary. */
ffk_status cli_session_apply(const cli_session *session, const ffk_op *op, const ffk_view *x,
                             const ffk_view *y, ffk_plan_info *plan);

/* A dense matrix of zeros in host memory. The caller frees view->data. */
ffk_status cli_matrix_create(ffk_type type, int64_t rows, int64_t cols, ffk_view *view);
size_t cli_matrix_bytes(const ffk_view *view);

/* Fails unless the view is of a float type and has `cols` columns. It names `file` and `tensor`. */
ffk_status cli_matrix_require(const ffk_view *view, int64_t cols, const char *file,
                              const char *tensor);

/* The largest relative L2 error of a row of y against a dense answer of the same shape. */
ffk_status cli_matrix_error(const ffk_view *y, const ffk_view *answer, double *error);

#endif
