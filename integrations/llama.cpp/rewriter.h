// Gives one back end its graphs with a carrier in place of each step. The rest is untouched, so it
// keeps ggml's own fusions, none of which ever sees packed weights.
#ifndef FFK_LLAMA_REWRITER_H
#define FFK_LLAMA_REWRITER_H

#include "ops.h"
#include "weights.h"

#include <ggml-backend-impl.h>
#include <ggml-impl.h>

#include <unordered_map>

namespace ffk_llama {

class Rewriter {
  public:
    // `native_stream` is the back end's cudaStream_t.
    Rewriter(ggml_backend_t backend, Device &device, void *native_stream, Matcher matcher);
    Rewriter(const Rewriter &) = delete;
    ~Rewriter();

    // Before allocation. Puts steps with one x next to each other, and asks the allocator to keep
    // each step's inputs apart from its output.
    void reserve(ggml_cgraph *graph, const ggml_backend_graph_optimize_params &params) const;

    // Packs what the graph needs, and has `run` queue its rewritten form.
    ggml_status compute(ggml_cgraph *graph, ggml_status (*run)(ggml_backend_t, ggml_cgraph *));

  private:
    struct Rewritten {
        uint64_t source_uid = 0; // 0 if it must be made again.
        ggml_cgraph graph;
        std::vector<ggml_tensor *> nodes;
        std::vector<ggml_tensor> carriers;
    };
    struct Scratch {
        ffk_buffer *buffer = nullptr;
        size_t bytes = 0;
    };

    bool is_packable(const ggml_tensor *tensor) const;
    bool settle_weights(const ggml_cgraph *graph, bool may_change) const;
    void rewrite(const ggml_cgraph *graph, Rewritten &result);
    void *grow(Scratch &scratch, size_t bytes);
    void expire_graphs();
    void report();

    ggml_backend_t backend_;
    Device &device_;
    Matcher matcher_;
    ffk_stream *stream_ = nullptr;
    Ops ops_;
    Scratch shared_x_, detour_;
    // By their first node, as ggml keeps its CUDA graphs.
    std::unordered_map<const ggml_tensor *, Rewritten> graphs_;
    uint64_t epoch_ = 0, next_uid_ = 1;
    bool reported_ = false;
};

} // namespace ffk_llama

#endif
