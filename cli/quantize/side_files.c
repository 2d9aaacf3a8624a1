#include "cli/quantize/side_files.h"

#include "cli/quantize/staging.h"
#include "cli/terminal.h"

#include <ctype.h>
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Closes a file that was written, and reports the first failure of writing or of closing. */
static ffk_status close_written(FILE *file, const char *path, ffk_status status) {
    return fclose(file) != 0 && status == FFK_OK ? cli_fail_io("write", path) : status;
}

/* Takes `text`, which is NULL if memory ran out, and frees it. */
static ffk_status write_text(char *text, const char *folder, const char *name) {
    char path[PATH_MAX];
    ffk_status status = text ? cli_join_path(path, folder, name) : CLI_OUT_OF_MEMORY();
    FILE *file = status == FFK_OK ? fopen(path, "wx") : NULL;
    if (file)
        status = close_written(
            file, path, fprintf(file, "%s\n", text) >= 0 ? FFK_OK : cli_fail_io("write", path));
    else if (status == FFK_OK)
        status = cli_fail_io("create", path);
    free(text);
    return status;
}

ffk_status cli_write_json(const json_t *json, const char *folder, const char *name) {
    return write_text(json_dumps(json, JSON_INDENT(2)), folder, name);
}

/* Jansson has no Infinity or NaN and respells other numbers, so the config's own text is kept up to
 * its last member, and the new member follows. If that key was there as null, the later counts. */
ffk_status cli_write_config(const char *config, json_t *quantization, const char *folder) {
    const char *kept = config ? config : "{}", *end = strrchr(kept, '}');
    while (isspace((unsigned char)end[-1]))
        end--;
    json_t *object = json_pack("{sO}", "quantization_config", quantization);
    char *added = object ? json_dumps(object, JSON_INDENT(2)) : NULL, *text = NULL;
    if (added && asprintf(&text, "%.*s%s%s", (int)(end - kept), kept, end[-1] == '{' ? "" : ",",
                          added + strlen("{")) < 0)
        text = NULL;
    free(added);
    json_decref(object);
    return write_text(text, folder, "config.json");
}

/* A copy of these would be large, and a loader might take it instead of the quantised weights. */
static bool holds_weights(const char *name) {
    /* An adapter is applied on top of them, and its config is of no use alone. */
    if (cli_starts_with(name, "adapter_model."))
        return false;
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
