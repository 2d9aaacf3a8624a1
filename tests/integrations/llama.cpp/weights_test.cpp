// Nothing but ffk ever sees packed bytes.
#include "fixture.h"

#include <ggml-backend-impl.h>

#include <thread>

namespace {

using Bytes = std::vector<char>;

// An FFN that has run, and so is packed.
class Packed {
  public:
    explicit Packed(ggml_backend_dev_t device) : net(device), ffn(net), bytes(read<char>(ffn.up)) {
        net.plan(ffn(net, x = net.input(kHidden, 2)));
        for (int i = 0; i < 3; i++)
            y = net.run();
    }

    Net net;
    Ffn ffn;
    Bytes bytes; // Of up, as in the file.
    ggml_tensor *x;
    std::vector<float> y;
};

// Reads the device's memory behind the back of the hooks, by way of a buffer that has none.
Bytes stored_bytes(const ggml_tensor *tensor, ggml_backend_t backend) {
    ggml_backend_buffer bare = {.buft = tensor->buffer->buft};
    ggml_tensor alias = *tensor;
    alias.buffer = &bare;
    Bytes bytes(ggml_nbytes(tensor));
    ggml_backend_tensor_get_async(backend, &alias, bytes.data(), 0, bytes.size());
    ggml_backend_synchronize(backend);
    return bytes;
}

TEST_P(Llama, EveryWayOfReadingGivesTheFilesBytes) {
    Packed model(device);
    ggml_tensor *up = model.ffn.up, *spare = model.net.weights(up->type, kHidden, kWide);
    const size_t size = model.bytes.size(), half = size / 2;
    const std::function<void(char *)> readers[] = {
        [&](char *to) { ggml_backend_tensor_get(up, to, 0, size); },
        [&](char *to) { ggml_backend_tensor_get_2d(up, to, 0, half, 2, half, half); },
        [&](char *to) {
            ggml_backend_tensor_get_async(model.net.backend(), up, to, 0, size);
            ggml_backend_synchronize(model.net.backend());
        },
        [&](char *to) { // The first tensor's buffer does the work.
            const ggml_tensor *tensors[] = {spare, up};
            Bytes both(1 + size);
            const size_t offsets[] = {0, 0}, sizes[] = {1, size}, places[] = {0, 1};
            ggml_backend_tensor_get_n(tensors, both.data(), offsets, sizes, places, 2);
            std::copy(both.begin() + 1, both.end(), to);
        },
        [&](char *to) {
            ggml_tensor *view = ggml_view_2d(model.net, up, kHidden, kWide / 2, up->nb[1], half);
            ggml_backend_view_init(view);
            ggml_backend_tensor_get(view, to + half, 0, half);
            ggml_backend_tensor_get(up, to, 0, half);
        },
        [&](char *to) {
            ggml_backend_tensor_copy(up, spare);
            ggml_backend_tensor_get(spare, to, 0, size);
        }};
    for (const auto &reader : readers) {
        SCOPED_TRACE(&reader - readers);
        EXPECT_FALSE(stored_bytes(up, model.net.backend()) == model.bytes);
        Bytes got(size);
        reader(got.data());
        EXPECT_TRUE(got == model.bytes);
        take_calls();
        EXPECT_TRUE(model.net.run() == model.y);
        EXPECT_EQ(take_calls(), Calls{"norm ffn silu residual"});
    }
}

TEST_P(Llama, WritesToPackedWeightsTakeEffect) {
    const std::function<void(ggml_tensor *)> writers[] = {
        [](ggml_tensor *up) {
            const Bytes zeros(3 * up->nb[1]);
            ggml_backend_tensor_set(up, zeros.data(), 7 * up->nb[1], zeros.size());
        },
        [](ggml_tensor *up) { ggml_backend_tensor_memset(up, 0, up->nb[1], 200 * up->nb[1]); },
        [](ggml_tensor *up) { ggml_backend_buffer_clear(up->buffer, 0); }};
    for (const auto &write : writers) {
        Packed model(device), reference(nullptr);
        write(model.ffn.up);
        write(reference.ffn.up);
        expect_close(model.net.run(), reference.net.run());
    }
}

TEST_P(Llama, AMatrixLargerThanTheScratchIsPackedInSlices) {
    const auto build = [](Net &net) {
        ggml_tensor *matrices = net.weights(GGML_TYPE_Q8_0, 1024, 96, 100);
        ggml_tensor *x = net.input(1024, 1, 1);
        // The first slice ends within expert 80.
        return ggml_mul_mat_id(net, matrices, x, net.integers({0, 79, 80, 81, 99}, 5));
    };
    expect(build, {"linear"});
    Net net(device);
    ggml_tensor *y = build(net);
    const Bytes bytes = read<char>(y->src[0]);
    net.plan(y);
    net.run();
    EXPECT_TRUE(read<char>(y->src[0]) == bytes);
}

TEST_P(Llama, TiedEmbeddingsStayWithGgml) {
    expect(
        [](Net &net) {
            ggml_tensor *table = net.weights(GGML_TYPE_Q8_0, kHidden, 64);
            ggml_tensor *x = ggml_get_rows(net, table, net.integers({3, 60}, 2));
            return ggml_mul_mat(net, table, Ffn(net)(net, x));
        },
        {"norm ffn silu residual"}, kRounded);
}

TEST_P(Llama, AViewInAnotherContextTakesTheWeightsBackForGood) {
    Packed model(device), reference(nullptr);
    Net other(device), other_reference;
    for (auto [net, owner] : {std::pair{&other, &model}, {&other_reference, &reference}}) {
        ggml_tensor *up = owner->ffn.up;
        ggml_tensor *rows = ggml_view_2d(*net, up, kHidden, 64, up->nb[1], 32 * up->nb[1]);
        net->plan(ggml_mul_mat(*net, rows, owner->x));
    }
    for (int round = 0; round < 3; round++) {
        expect_close(other.run(), other_reference.run(), kRounded);
        take_calls();
        expect_close(model.net.run(), reference.y, kRounded);
        if (round == 0) {
            EXPECT_EQ(take_calls(), (Calls{"linear", "linear residual"}));
        }
    }
}

TEST_P(Llama, NewWeightsInTheMemoryOfFreedOnesArePackedAfresh) {
    for (const ggml_type type : {GGML_TYPE_Q4_0, GGML_TYPE_Q4_0, GGML_TYPE_Q4_K, GGML_TYPE_Q4_0})
        expect(
            [&](Net &net) {
                ggml_tensor *matrix = net.weights(type, kHidden, 64);
                return ggml_mul_mat(net, matrix, net.input(kHidden, 1));
            },
            {"linear"});
}

TEST_P(Llama, ContextsOnSeveralThreadsShareWeightsThatAreBeingRead) {
    Packed model(device);
    const auto infer = [&] {
        Net net(device);
        net.plan(Ffn(model.ffn)(net, model.x));
        for (int i = 0; i < 10; i++)
            EXPECT_TRUE(net.run() == model.y);
    };
    const std::jthread one(infer), another(infer);
    for (int i = 0; i < 10; i++) {
        EXPECT_TRUE(read<char>(model.ffn.up) == model.bytes);
        EXPECT_TRUE(model.net.run() == model.y);
    }
}

} // namespace
