/* An installed ggml and its CPU back end, opened at run time so that no build needs them. */
#ifndef FFK_BENCH_PEERS_GGML_LIBRARY_H
#define FFK_BENCH_PEERS_GGML_LIBRARY_H

#include <ffk/ffk.h>

typedef struct bench_ggml_arena {
    size_t bytes;
    void *memory;
    bool without_data;
} bench_ggml_arena;

/* X(result, name without "ggml_", parameters). All of ggml's objects are opaque here. */
#define BENCH_GGML_FUNCTIONS(X)                                                                    \
    X(const char *, version, (void))                                                               \
    X(void *, init, (bench_ggml_arena arena))                                                      \
    X(void, free, (void *context))                                                                 \
    X(size_t, tensor_overhead, (void))                                                             \
    X(size_t, graph_overhead_custom, (size_t nodes, bool gradients))                               \
    X(void *, new_tensor_2d, (void *context, int type, int64_t cols, int64_t rows))                \
    X(void *, get_data, (const void *tensor))                                                      \
    X(size_t, nbytes, (const void *tensor))                                                        \
    X(void *, mul_mat, (void *context, void *weights, void *x))                                    \
    X(void *, swiglu, (void *context, void *gate_up))                                              \
    X(void *, new_graph_custom, (void *context, size_t nodes, bool gradients))                     \
    X(void, build_forward_expand, (void *graph, void *tensor))                                     \
    X(void *, gallocr_new, (void *buffer_type))                                                    \
    X(bool, gallocr_alloc_graph, (void *allocator, void *graph))                                   \
    X(void, gallocr_free, (void *allocator))                                                       \
    X(void, backend_load_all_from_path, (const char *folder))                                      \
    X(void *, backend_dev_by_type, (int type))                                                     \
    X(void *, backend_dev_init, (void *device, const char *parameters))                            \
    X(void *, backend_dev_backend_reg, (void *device))                                             \
    X(void *, backend_dev_buffer_type, (void *device))                                             \
    X(bool, backend_dev_supports_op, (void *device, const void *tensor))                           \
    X(void *, backend_reg_get_proc_address, (void *registry, const char *name))                    \
    X(const char *, backend_buft_name, (void *buffer_type))                                        \
    X(void *, backend_alloc_ctx_tensors_from_buft, (void *context, void *buffer_type))             \
    X(void, backend_buffer_free, (void *buffer))                                                   \
    X(void, backend_tensor_set, (void *tensor, const void *data, size_t offset, size_t bytes))     \
    X(int, backend_graph_compute, (void *backend, void *graph))                                    \
    X(void, backend_free, (void *backend))

enum {
    BENCH_GGML_MAX_LAYOUTS = 4
};

typedef struct bench_ggml_library {
#define BENCH_GGML_MEMBER(result, name, parameters)                                                \
    result(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
    BENCH_GGML_FUNCTIONS(BENCH_GGML_MEMBER)
#undef BENCH_GGML_MEMBER
    void *device, *backend;
    /* Buffer types: the file's layout first, and then those that repack weights. */
    void *layouts[BENCH_GGML_MAX_LAYOUTS];
    int layout_count;
    char description[256]; /* The version, and the instruction sets that this build uses. */
} bench_ggml_library;

/* FFK_ERROR_NOT_FOUND if the loader finds no libggml.so. Close it even if opening failed. */
ffk_status bench_ggml_library_open(int threads, bench_ggml_library *self);
void bench_ggml_library_close(bench_ggml_library *self);

/* ggml's number for a type, or -1 if the two libraries do not share it. */
int bench_ggml_type(ffk_type type);

#endif
