#include "checkpoint/files/folder.h"

#include "checkpoint/files/gguf.h"

#include <dirent.h>
#include <sys/stat.h>

/* Hidden files, such as the "._" twins that macOS leaves in archives, do not count. */
static bool is_candidate(const char *name, const char *suffix) {
    return name[0] != '.' && ffk_ends_with(name, suffix) &&
           (!ffk_ends_with(name, ".gguf") || ffk_gguf_names_model(name));
}

/* Counts the files with a suffix and gives the path of one. */
static ffk_status count_files(const char *folder, const char *suffix, char path[PATH_MAX],
                              int64_t *count) {
    DIR *listing = opendir(folder);
    if (!listing)
        return ffk_refuse_errno("list", folder);
    ffk_status status = FFK_OK;
    for (const struct dirent *item = readdir(listing); item; item = readdir(listing))
        if (is_candidate(item->d_name, suffix) && ++*count == 1)
            status = ffk_path_join(folder, item->d_name, path);
    closedir(listing);
    return status;
}

/* transformers takes the one file before the index, which is then often a leftover. But an index
 * that names that file as a shard adds to it, or replaces some of its tensors. */
static ffk_status choose_in_folder(const char *folder, char path[PATH_MAX]) {
    static const char whole[] = "model.safetensors", index[] = "model.safetensors.index.json";
    static const char *const suffixes[] = {".safetensors.index.json", ".safetensors", ".gguf"};
    char index_path[PATH_MAX];
    FFK_PASS(ffk_path_join(folder, whole, path));
    FFK_PASS(ffk_path_join(folder, index, index_path));
    const bool has_whole = ffk_path_exists(path);
    bool use_index = ffk_path_exists(index_path);
    if (use_index && has_whole)
        FFK_PASS(ffk_index_names(index_path, whole, &use_index));
    if (use_index)
        return ffk_path_join(index_path, "", path);
    if (has_whole)
        return FFK_OK;
    for (size_t i = 0; i < sizeof suffixes / sizeof *suffixes; i++) {
        int64_t count = 0;
        FFK_PASS(count_files(folder, suffixes[i], path, &count));
        if (count == 1)
            return FFK_OK;
        if (count > 1)
            return FFK_REFUSE(FFK_ERROR_IO, "%s has %" PRId64 " %s files and no %s; name one",
                              folder, count, suffixes[i], index);
    }
    return FFK_REFUSE(FFK_ERROR_IO, "%s has no .safetensors file and no .gguf model", folder);
}

ffk_status ffk_folder_resolve(const char *given, char path[PATH_MAX], char folder[PATH_MAX]) {
    struct stat facts;
    if (stat(given, &facts) != 0)
        return ffk_refuse_errno("open", given);
    if (!S_ISDIR(facts.st_mode)) {
        FFK_PASS(ffk_path_folder(given, folder));
        return ffk_path_join(given, "", path);
    }
    FFK_PASS(ffk_path_join(given, ffk_ends_with(given, "/") ? "" : "/", folder));
    return choose_in_folder(folder, path);
}
