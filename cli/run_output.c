#include "cli/run_output.h"

#include "cli/paths.h"
#include "cli/session.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* An output says so in its metadata. Its one tensor would not tell it from an answer that the user
 * has stored for --expect. */
static const char mark_key[] = "written_by", mark_value[] = "ffk run";

static bool is_earlier_output(const char *path) {
    ffk_checkpoint *file = NULL;
    ffk_checkpoint_info info = {FFK_SIZED(ffk_checkpoint_info)};
    const char *key = NULL, *value = NULL;
    const bool marked = ffk_checkpoint_open_file(path, &file) == FFK_OK &&
                        ffk_checkpoint_get_info(file, &info) == FFK_OK && info.tensors == 1 &&
                        ffk_checkpoint_get_metadata(file, 0, &key, &value) == FFK_OK &&
                        strcmp(key, mark_key) == 0 && strcmp(value, mark_value) == 0;
    ffk_checkpoint_close(file);
    return marked;
}

static bool is_stored_in(const cli_stored_matrix *matrix, const struct stat *file) {
    struct stat other;
    return matrix->file && stat(matrix->tensor.file, &other) == 0 && other.st_dev == file->st_dev &&
           other.st_ino == file->st_ino;
}

ffk_status cli_run_output_check(const char *path, const cli_run_source *source) {
    struct stat file;
    if (lstat(path, &file) != 0)
        return cli_require_no_shadow(path);
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return CLI_FAIL(FFK_ERROR_INVALID, "--output %s exists and is not a plain file", path);
    if (is_stored_in(&source->input, &file) || is_stored_in(&source->expected, &file))
        return CLI_FAIL(FFK_ERROR_INVALID, "--output %s would replace a file that this run reads",
                        path);
    /* An empty file, as from mktemp, has nothing to lose. */
    if (file.st_size > 0 && !is_earlier_output(path))
        return CLI_FAIL(FFK_ERROR_INVALID,
                        "--output %s would replace a file that is not marked as an earlier output "
                        "of 'ffk run'; remove it or name another path",
                        path);
    return FFK_OK;
}

static ffk_status write_y(const cli_stored_matrix *input, const ffk_view *y, ffk_writer *writer,
                          int64_t *shape) {
    const bool shaped = input->file && input->tensor.rank > 0;
    const int32_t rank = shaped ? input->tensor.rank : 2;
    if (shaped)
        memcpy(shape, input->tensor.shape, (size_t)rank * sizeof *shape);
    else
        shape[0] = y->rows;
    shape[rank - 1] = y->cols;
    const ffk_tensor tensor = {FFK_SIZED(ffk_tensor),
                               .name = "y",
                               .type = y->type,
                               .rank = rank,
                               .shape = shape,
                               .data = y->data,
                               .bytes = (int64_t)cli_matrix_bytes(y)};
    CLI_TRY(ffk_writer_set_metadata(writer, mark_key, mark_value));
    CLI_TRY(ffk_writer_add_tensor(writer, &tensor));
    return ffk_writer_finish(writer, NULL, NULL);
}

ffk_status cli_run_output_write(const char *path, const cli_run_source *source, const ffk_view *y) {
    /* The run may have taken minutes since the first check. */
    CLI_TRY(cli_run_output_check(path, source));
    /* A symbolic link stays one. */
    char target[PATH_MAX];
    ffk_writer *writer = NULL;
    CLI_TRY(ffk_writer_create(realpath(path, target) ? target : path, &writer));
    int64_t *shape = calloc((size_t)source->input.tensor.rank + 2, sizeof *shape);
    const ffk_status status =
        shape ? write_y(&source->input, y, writer, shape) : CLI_OUT_OF_MEMORY();
    free(shape);
    ffk_writer_destroy(writer);
    return status;
}
