#include "cli/quantize/side_files.h"

#include "cli/quantize/staging.h"
#include "cli/terminal.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

/* Closes a file that was written, and reports the first failure of writing or of closing. */
static ffk_status close_written(FILE *file, const char *path, ffk_status status) {
    return fclose(file) != 0 && status == FFK_OK ? cli_fail_io("write", path) : status;
}

ffk_status cli_write_json(const json_t *json, const char *folder, const char *name) {
    char path[PATH_MAX];
    CLI_TRY(cli_join_path(path, folder, name));
    FILE *file = fopen(path, "wx");
    if (!file)
        return cli_fail_io("create", path);
    bool written = json_dumpf(json, file, JSON_INDENT(2)) == 0 && fputc('\n', file) != EOF;
    return close_written(file, path, written ? FFK_OK : cli_fail_io("write", path));
}

ffk_status cli_write_config(const char *config, json_t *quantization, const char *folder) {
    json_t *json = config ? json_loads(config, JSON_ALLOW_NUL, NULL) : json_object();
    ffk_status status = json_object_set(json, "quantization_config", quantization) == 0
                            ? cli_write_json(json, folder, "config.json")
                            : CLI_OUT_OF_MEMORY();
    json_decref(json);
    return status;
}

/* A copy of these would be large, and a loader might take it instead of the quantised weights. */
static bool holds_weights(const char *name) {
    static const char *const suffixes[] = {".safetensors", ".index.json", ".bin",  ".pt",
                                           ".pth",         ".ckpt",       ".h5",   ".msgpack",
                                           ".ot",          ".gguf",       ".onnx", ".tflite"};
    for (size_t i = 0; i < sizeof suffixes / sizeof suffixes[0]; i++)
        if (cli_ends_with(name, suffixes[i]))
            return true;
    return false;
}

static ffk_status copy_contents(FILE *source, const char *from, const char *to) {
    FILE *copy = fopen(to, "wx");
    if (!copy)
        return cli_fail_io("create", to);
    char buffer[1 << 16];
    ffk_status status = FFK_OK;
    while (status == FFK_OK && !feof(source) && !ferror(source)) {
        size_t bytes = fread(buffer, 1, sizeof buffer, source);
        if (ferror(source))
            status = cli_fail_io("read", from);
        else if (fwrite(buffer, 1, bytes, copy) != bytes)
            status = cli_fail_io("write", to);
        else
            status = cli_staging_poll();
    }
    return close_written(copy, to, status);
}

static ffk_status copy_entry(const char *model, const char *name, const char *folder) {
    char from[PATH_MAX], to[PATH_MAX];
    CLI_TRY(cli_join_path(from, model, name));
    CLI_TRY(cli_join_path(to, folder, name));
    struct stat entry;
    if (holds_weights(name) || strcmp(name, "config.json") == 0 || stat(from, &entry) != 0 ||
        !S_ISREG(entry.st_mode))
        return FFK_OK;
    FILE *source = fopen(from, "r");
    if (!source)
        return cli_fail_io("read", from);
    ffk_status status = copy_contents(source, from, to);
    fclose(source);
    return status;
}

ffk_status cli_copy_side_files(const char *model, const char *folder) {
    struct stat kind;
    if (stat(model, &kind) != 0 || !S_ISDIR(kind.st_mode))
        return FFK_OK;
    DIR *listing = opendir(model);
    if (!listing)
        return cli_fail_io("list", model);
    ffk_status status = FFK_OK;
    for (struct dirent *entry = readdir(listing); entry && status == FFK_OK;
         entry = readdir(listing))
        status = copy_entry(model, entry->d_name, folder);
    closedir(listing);
    return status;
}
