#include "bench/peers/gpu/cublaslt.h"

#include <dlfcn.h>
#include <string.h>

#define QUOTE(text) #text
#define LIBRARY_NAME(major) "libcublasLt.so." QUOTE(major)

static ffk_status find(void *library, const char *name, void *function) {
    void *symbol = dlsym(library, name);
    if (!symbol)
        return bench_fail(FFK_ERROR_UNSUPPORTED, "cuBLASLt has no %s", name);
    memcpy(function, &symbol, sizeof symbol);
    return FFK_OK;
}

ffk_status bench_cublaslt_load(bench_cublaslt *lt) {
    if (lt->workspace)
        return FFK_OK;
    /* It is never closed, because it registers handlers that run at exit. */
    void *library = dlopen(LIBRARY_NAME(CUBLAS_VER_MAJOR), RTLD_NOW | RTLD_LOCAL);
    if (!library)
        library = dlopen(BENCH_CUDA_LIBRARY_DIR "/" LIBRARY_NAME(CUBLAS_VER_MAJOR),
                         RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return bench_fail(FFK_ERROR_UNSUPPORTED, "cannot open cuBLASLt: %s", dlerror());
#define FIND(name) BENCH_TRY(find(library, "cublasLt" #name, (void *)&lt->name));
    BENCH_CUBLASLT_FUNCTIONS(FIND)
#undef FIND
    if (!lt->handle)
        BENCH_CUBLASLT(lt, Create, &lt->handle);
    if (!lt->preference)
        BENCH_CUBLASLT(lt, MatmulPreferenceCreate, &lt->preference);
    uint64_t bytes = BENCH_CUBLASLT_WORKSPACE_BYTES;
    BENCH_CUBLASLT(lt, MatmulPreferenceSetAttribute, lt->preference,
                   CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &bytes, sizeof bytes);
    BENCH_CUDA(cudaMalloc, &lt->workspace, bytes);
    return FFK_OK;
}

void bench_cublaslt_unload(bench_cublaslt *lt) {
    if (lt->workspace)
        (void)cudaFree(lt->workspace);
    if (lt->preference)
        lt->MatmulPreferenceDestroy(lt->preference);
    if (lt->handle)
        lt->Destroy(lt->handle);
}
