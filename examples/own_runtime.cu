// ffk as a guest in a CUDA program that has its own stream, allocator, kernels and graph. One
// captured step is embed -> ffk's FFN -> widen. It is replayed for several batches of token ids,
// and each answer is checked against ffk's CPU back end.
//
//     nvcc own_runtime.cu -lffk
#include <ffk/ffk.h>

#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <vector>

namespace {

using bf16 = __nv_bfloat16;

constexpr int kVocabulary = 64, kHidden = 1024, kIntermediate = 2048, kTokens = 4, kSteps = 3;
constexpr int kThreads = 256;
constexpr double kTolerance = 1e-2; // Of a row's relative L2 error, from docs/formats.md.
constexpr int kExitWithoutGpu = 77;

[[noreturn]] void fail(const char *message) {
    std::fprintf(stderr, "%s\n", message);
    std::_Exit(EXIT_FAILURE);
}

void check(cudaError_t error) {
    if (error != cudaSuccess)
        fail(cudaGetErrorString(error));
}

void check(ffk_status status) {
    if (status != FFK_OK)
        fail(ffk_last_error());
}

// ---- The runtime's own allocator and kernels ---------------------------------------------------

// Device memory is cut from one block, and given back only with it.
struct Arena {
    char *block = nullptr;
    size_t capacity = 0, used = 0;

    void *take(size_t bytes, size_t alignment = 256) {
        const size_t start = (used + alignment - 1) / alignment * alignment;
        if (start > capacity || bytes > capacity - start)
            return nullptr;
        used = start + bytes;
        return block + start;
    }
};

template <typename T> T *take(Arena &arena, size_t count) {
    void *memory = arena.take(count * sizeof(T));
    if (!memory)
        fail("the arena is full");
    return static_cast<T *>(memory);
}

// ffk calls these on the thread that calls it. With several such threads they would need a lock.
void *allocate(void *arena, ffk_memory memory, size_t bytes, size_t alignment, void *) {
    if (memory == FFK_MEMORY_DEVICE)
        return static_cast<Arena *>(arena)->take(bytes, alignment);
    void *pointer = nullptr;
    if (memory == FFK_MEMORY_PINNED)
        return cudaMallocHost(&pointer, bytes) == cudaSuccess ? pointer : nullptr;
    return posix_memalign(&pointer, alignment, bytes) == 0 ? pointer : nullptr;
}

void release(void *, ffk_memory memory, void *pointer, size_t) {
    if (memory == FFK_MEMORY_PINNED)
        check(cudaFreeHost(pointer));
    else if (memory == FFK_MEMORY_HOST)
        std::free(pointer);
}

// Ordinary kernels: they need not know that ffk's use dependent launch.
__global__ void embed(const int *ids, const bf16 *table, bf16 *x) {
    const size_t token = blockIdx.x, id = ids[token];
    for (unsigned i = threadIdx.x; i < kHidden; i += blockDim.x)
        x[token * kHidden + i] = table[id * kHidden + i];
}

__global__ void widen(const bf16 *y, float *result) {
    const size_t token = blockIdx.x;
    for (unsigned i = threadIdx.x; i < kHidden; i += blockDim.x)
        result[token * kHidden + i] = __bfloat162float(y[token * kHidden + i]);
}

// ---- A model -----------------------------------------------------------------------------------

struct Matrix {
    int rows, cols;
    std::vector<bf16> host;
    bf16 *device;

    Matrix(int rows, int cols, float deviation, unsigned seed, Arena &arena, cudaStream_t stream)
        : rows(rows), cols(cols), host(size_t(rows) * cols),
          device(take<bf16>(arena, host.size())) {
        std::mt19937 random(seed);
        std::normal_distribution<float> normal(0, deviation);
        for (bf16 &value : host)
            value = __float2bfloat16(normal(random));
        check(cudaMemcpyAsync(device, host.data(), host.size() * sizeof(bf16),
                              cudaMemcpyHostToDevice, stream));
    }
};

struct Model {
    Matrix table, gate, up, down;
};

// ---- Everything that calls ffk -----------------------------------------------------------------

// Before C++20 there are no designated initializers, and so no FFK_SIZED().
template <typename T> T sized() {
    T value{};
    value.struct_size = sizeof value;
    return value;
}

// T is ffk_weights or ffk_view.
template <typename T> T describe(const bf16 *data, int rows, int cols) {
    T matrix = sized<T>();
    matrix.data = const_cast<bf16 *>(data);
    matrix.type = FFK_TYPE_BF16;
    matrix.rows = rows;
    matrix.cols = cols;
    return matrix;
}

class Ffn {
  public:
    Ffn(const Model &model, Arena &arena, cudaStream_t native) {
        auto allocator = sized<ffk_allocator>();
        allocator.user = &arena;
        allocator.allocate = allocate;
        allocator.release = release;
        auto device = sized<ffk_context_desc>();
        device.device = FFK_DEVICE_CUDA;
        device.allocator = &allocator;
        check(ffk_context_create(&device, &context_));
        check(ffk_stream_create(context_, &stream_));
        check(ffk_stream_set_native(stream_, native));

        const auto borrow = [](const Matrix &matrix) {
            return describe<ffk_weights>(matrix.device, matrix.rows, matrix.cols);
        };
        const ffk_weights gate = borrow(model.gate), up = borrow(model.up),
                          down = borrow(model.down);
        auto options = sized<ffk_op_options>();
        options.storage = FFK_STORAGE_BORROW_CONSTANT;
        auto layer = sized<ffk_ffn_desc>();
        layer.gate = &gate;
        layer.up = &up;
        layer.down = &down;
        layer.options = &options;
        check(ffk_ffn_create(stream_, &layer, &op_));
        // This takes the workspace from the arena now, since nothing may be allocated in a capture.
        check(ffk_op_prepare(op_, stream_, kTokens));
    }

    Ffn(const Ffn &) = delete;
    Ffn &operator=(const Ffn &) = delete;

    ~Ffn() {
        ffk_op_destroy(op_);
        ffk_stream_destroy(stream_);
        ffk_context_destroy(context_);
    }

    void queue_in_place(bf16 *activations) {
        const auto view = describe<ffk_view>(activations, kTokens, kHidden);
        auto args = sized<ffk_args>();
        args.x = args.y = &view;
        check(ffk_run(op_, stream_, &args));
    }

  private:
    ffk_context *context_ = nullptr;
    ffk_stream *stream_ = nullptr;
    ffk_op *op_ = nullptr;
};

// The relative L2 error of one token's result against the CPU's.
double error_of(const Model &model, const float *result, int id) {
    const auto on_host = [](const Matrix &matrix) {
        return describe<ffk_weights>(matrix.host.data(), matrix.rows, matrix.cols);
    };
    const ffk_weights gate = on_host(model.gate), up = on_host(model.up),
                      down = on_host(model.down);
    auto layer = sized<ffk_ffn_desc>();
    layer.gate = &gate;
    layer.up = &up;
    layer.down = &down;
    std::vector<bf16> expected(kHidden);
    const auto x = describe<ffk_view>(&model.table.host[size_t(id) * kHidden], 1, kHidden);
    const auto y = describe<ffk_view>(expected.data(), 1, kHidden);
    auto args = sized<ffk_args>();
    args.x = &x;
    args.y = &y;

    auto cpu = sized<ffk_context_desc>();
    cpu.device = FFK_DEVICE_CPU;
    ffk_context *context = nullptr;
    ffk_stream *stream = nullptr;
    ffk_op *op = nullptr;
    check(ffk_context_create(&cpu, &context));
    check(ffk_stream_create(context, &stream));
    check(ffk_ffn_create(stream, &layer, &op));
    check(ffk_run(op, stream, &args));
    ffk_op_destroy(op);
    ffk_stream_destroy(stream);
    ffk_context_destroy(context);

    double error = 0, size = 0;
    for (size_t i = 0; i < expected.size(); i++) {
        const double value = __bfloat162float(expected[i]);
        error += (result[i] - value) * (result[i] - value);
        size += value * value;
    }
    return std::sqrt(error / size);
}

// ---- The runtime's loop ------------------------------------------------------------------------

bool steps_are_right(Arena &arena, cudaStream_t stream) {
    const Model model = {{kVocabulary, kHidden, 1, 1, arena, stream},
                         {kIntermediate, kHidden, 0.03f, 2, arena, stream},
                         {kIntermediate, kHidden, 0.03f, 3, arena, stream},
                         {kHidden, kIntermediate, 0.03f, 4, arena, stream}};
    // Constant weights must have arrived before the first call.
    check(cudaStreamSynchronize(stream));
    Ffn ffn(model, arena, stream);

    std::vector<int> ids(kTokens);
    std::vector<float> result(size_t{kTokens} * kHidden);
    int *device_ids = take<int>(arena, ids.size());
    bf16 *x = take<bf16>(arena, result.size());
    float *device_result = take<float>(arena, result.size());

    cudaGraph_t graph = nullptr;
    cudaGraphExec_t step = nullptr;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    embed<<<kTokens, kThreads, 0, stream>>>(device_ids, model.table.device, x);
    ffn.queue_in_place(x);
    widen<<<kTokens, kThreads, 0, stream>>>(x, device_result);
    check(cudaGetLastError());
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&step, graph));

    bool right = true;
    for (int i = 0; i < kSteps; i++) {
        std::iota(ids.begin(), ids.end(), i * kTokens);
        check(cudaMemcpyAsync(device_ids, ids.data(), ids.size() * sizeof(int),
                              cudaMemcpyHostToDevice, stream));
        check(cudaGraphLaunch(step, stream));
        check(cudaMemcpyAsync(result.data(), device_result, result.size() * sizeof(float),
                              cudaMemcpyDeviceToHost, stream));
        check(cudaStreamSynchronize(stream));
        for (size_t token = 0; token < ids.size(); token++) {
            const double error = error_of(model, &result[token * kHidden], ids[token]);
            std::printf("step %d, id %2d: error %.1e\n", i, ids[token], error);
            right = right && error <= kTolerance; // NaN fails.
        }
    }
    // The graph goes before the operation and the workspace that it uses.
    check(cudaGraphExecDestroy(step));
    check(cudaGraphDestroy(graph));
    return right;
}

} // namespace

int main() {
    if (ffk_cuda_device_count() == 0) {
        std::fputs("This example needs a GPU.\n", stderr);
        return kExitWithoutGpu;
    }
    Arena arena;
    arena.capacity = size_t{256} << 20;
    cudaStream_t stream = nullptr;
    check(cudaMalloc(&arena.block, arena.capacity));
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));

    const bool right = steps_are_right(arena, stream);

    check(cudaStreamDestroy(stream));
    check(cudaFree(arena.block));
    std::puts(right ? "passed" : "FAILED");
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
