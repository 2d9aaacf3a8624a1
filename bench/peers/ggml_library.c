#include "bench/peers/ggml_library.h"

#include "bench/harness/status.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>

enum {
    CPU_DEVICE = 0
};

typedef struct feature {
    const char *name, *value;
} feature;

/* ISO C has no cast from an object pointer to a function pointer. */
static bool assign(void *function, void *address) {
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

/* A build with several CPU variants keeps them beside itself, and takes the best that runs here. */
static void load_variants(const bench_ggml_library *self, void *library) {
    char folder[PATH_MAX];
    if (dlinfo(library, RTLD_DI_ORIGIN, folder) == 0)
        self->backend_load_all_from_path(folder);
}

static void ignore_message(int level, const char *text, void *user) {
    (void)level;
    (void)text;
    (void)user;
}

/* The library is never unloaded, because OpenMP's threads outlive the calls that start them. */
static ffk_status load(bench_ggml_library *self) {
    void *library = dlopen("libggml.so", RTLD_NOW | RTLD_LOCAL);
    void (*set_log)(void (*)(int, const char *, void *), void *);
    bool found = library && assign(&set_log, dlsym(library, "ggml_log_set"));
#define FIND(result, name, parameters)                                                             \
    found = found && assign(&self->name, dlsym(library, "ggml_" #name));
    BENCH_GGML_FUNCTIONS(FIND)
#undef FIND
    if (!found) {
        const ffk_status status = library ? FFK_ERROR_UNSUPPORTED : FFK_ERROR_NOT_FOUND;
        /* NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread. */
        bench_fail(status, "%s", dlerror());
        return status;
    }
    set_log(ignore_message, NULL);
    if (!self->backend_dev_by_type(CPU_DEVICE))
        load_variants(self, library);
    return FFK_OK;
}

static bool find_extension(const bench_ggml_library *self, const char *name, void *function) {
    void *registry = self->backend_dev_backend_reg(self->device);
    return assign(function, self->backend_reg_get_proc_address(registry, name));
}

static void list_layouts(bench_ggml_library *self) {
    void **(*extra_layouts)(void *device);
    self->layouts[self->layout_count++] = self->backend_dev_buffer_type(self->device);
    if (!find_extension(self, "ggml_backend_dev_get_extra_bufts", &extra_layouts))
        return;
    for (void **extra = extra_layouts(self->device);
         extra && *extra && self->layout_count < BENCH_GGML_MAX_LAYOUTS; extra++)
        self->layouts[self->layout_count++] = *extra;
}

static void describe(bench_ggml_library *self) {
    const feature *(*features)(void *registry);
    char *text = self->description;
    snprintf(text, sizeof self->description, "ggml %s", self->version());
    if (!find_extension(self, "ggml_backend_get_features", &features))
        return;
    for (const feature *at = features(self->backend_dev_backend_reg(self->device)); at->name; at++)
        snprintf(text + strlen(text), sizeof self->description - strlen(text), " %s", at->name);
}

ffk_status bench_ggml_library_open(int threads, bench_ggml_library *self) {
    *self = (bench_ggml_library){0};
    BENCH_TRY(load(self));
    void (*set_threads)(void *backend, int threads);
    self->device = self->backend_dev_by_type(CPU_DEVICE);
    self->backend = self->device ? self->backend_dev_init(self->device, NULL) : NULL;
    if (!self->backend || !find_extension(self, "ggml_backend_set_n_threads", &set_threads))
        return bench_fail(FFK_ERROR_UNSUPPORTED, "ggml has no CPU back end for this processor");
    set_threads(self->backend, threads);
    list_layouts(self);
    describe(self);
    return FFK_OK;
}

void bench_ggml_library_close(bench_ggml_library *self) {
    if (self->backend)
        self->backend_free(self->backend);
    self->backend = NULL;
}

int bench_ggml_type(ffk_type type) {
    /* ggml has no product for weights whose scales lie apart. */
    const ffk_type_info *info = ffk_type_describe(type);
    return info->needs_scales ? -1 : info->gguf_id;
}
