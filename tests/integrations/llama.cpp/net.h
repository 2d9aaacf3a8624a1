// Seeded tensors, and graphs over them. Two nets that are asked for the same tensors in the same
// order get the same values, so one can be the other's reference.
#ifndef FFK_TESTS_LLAMA_NET_H
#define FFK_TESTS_LLAMA_NET_H

#include <ggml-cpp.h>

#include <random>
#include <vector>

class Net {
  public:
    // Without a device it is the reference: ggml's CPU kernels, on weights decoded to f32.
    explicit Net(ggml_backend_dev_t device = nullptr);

    operator ggml_context *() const { return context_.get(); }
    ggml_backend_t backend() const { return backends_[0].get(); }
    ggml_backend_sched_t scheduler() const { return scheduler_.get(); }

    // Each gets a buffer of its own.
    ggml_tensor *weights(ggml_type type, int64_t cols, int64_t rows, int64_t experts = 1);
    ggml_tensor *parameter(int64_t cols, int64_t rows = 1);
    ggml_tensor *input(int64_t cols, int64_t rows, int64_t planes = 1);
    ggml_tensor *integers(const std::vector<int32_t> &values, int64_t cols);

    // Puts the node and all that it needs next in the graph, whose order otherwise follows from
    // the output.
    ggml_tensor *expand(ggml_tensor *node);

    // Ends the graph, and has the scheduler allocate it.
    void plan(ggml_tensor *output);
    std::vector<float> run();

    // Among the nodes of the planned graph.
    int64_t place_of(const ggml_tensor *node) const;

    bool on_host = false; // Where the next tensors go.

  private:
    ggml_tensor *place(ggml_tensor *tensor, ggml_backend_buffer_usage usage, const void *data);
    std::vector<float> gaussians(int64_t count, float deviation);

    bool is_reference_;
    std::mt19937 random_;
    std::vector<ggml_backend_ptr> backends_;
    ggml_context_ptr context_;
    std::vector<ggml_backend_buffer_ptr> buffers_;
    ggml_backend_sched_ptr scheduler_;
    ggml_cgraph *growing_ = nullptr, *graph_ = nullptr;
    ggml_tensor *output_ = nullptr;
};

template <class Value> std::vector<Value> read(const ggml_tensor *tensor) {
    std::vector<Value> values(ggml_nbytes(tensor) / sizeof(Value));
    ggml_backend_tensor_get(tensor, values.data(), 0, ggml_nbytes(tensor));
    return values;
}

#endif
