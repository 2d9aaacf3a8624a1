// An expert server: many callers, each with its own stream, and host memory in and out.
#include "tests/moe/fixture.h"
#include "tests/serving/host_views.h"
#include "tests/support/random.h"

#include <ffk/checkpoint.h>

#include <atomic>
#include <cstring>
#include <future>
#include <latch>
#include <mutex>

namespace ffk_test {
namespace {

constexpr int callers = 64;

std::vector<uint8_t> safetensors_of(const Layer &layer) {
    ffk_writer *writer = nullptr;
    require(ffk_writer_create(nullptr, &writer));
    const std::shared_ptr<ffk_writer> owner(writer, ffk_writer_destroy);
    for (const auto &[name, weights] :
         {std::pair{"gate", &layer.gate}, {"up", &layer.up}, {"down", &layer.down}}) {
        const Matrix &matrix = weights->matrix;
        const std::string path = text("model.layers.0.mlp.%s_proj.weight", name);
        const int64_t shape[] = {matrix.rows, matrix.cols};
        const ffk_tensor tensor{FFK_SIZED(ffk_tensor),
                                .name = path.c_str(),
                                .type = matrix.type,
                                .rank = 2,
                                .shape = shape,
                                .data = matrix.bytes.data(),
                                .bytes = std::ssize(matrix.bytes)};
        require(ffk_writer_add_tensor(writer, &tensor));
    }
    const void *data = nullptr;
    size_t bytes = 0;
    require(ffk_writer_finish(writer, &data, &bytes));
    return {static_cast<const uint8_t *>(data), static_cast<const uint8_t *>(data) + bytes};
}

struct Expert {
    std::vector<uint8_t> file;
    Matrix x;
    Expected y;
};

// Holds a few experts and evicts the oldest. Its lock is held around no call of ffk, and an evicted
// expert is destroyed by the last thread that was using it.
class Cache {
  public:
    using Op = std::shared_ptr<ffk_op>;

    Op find_or_load(const Expert &expert, const Device &lane) {
        if (Op found = find(expert))
            return found;
        Op loaded = load(expert.file, lane), evicted;
        const std::scoped_lock lock(mutex_);
        resident_.emplace_back(&expert, loaded);
        if (resident_.size() > capacity) {
            evicted = std::move(resident_.front().second);
            resident_.pop_front();
            evictions++;
        }
        return loaded;
    }

    std::atomic<int> hits = 0, evictions = 0;

  private:
    static constexpr size_t capacity = 4;

    Op find(const Expert &expert) {
        const std::scoped_lock lock(mutex_);
        for (const auto &[held, op] : resident_)
            if (held == &expert) {
                hits++;
                return op;
            }
        return nullptr;
    }

    // The bytes are wiped afterwards, so an operation that still reads them is wrong.
    static Op load(std::vector<uint8_t> file, const Device &lane) {
        ffk_checkpoint *checkpoint = nullptr;
        require(ffk_checkpoint_open_memory(file.data(), file.size(), nullptr, &checkpoint));
        ffk_op *op = nullptr;
        const ffk_status status =
            ffk_checkpoint_load_layer(checkpoint, lane.stream(), 0, nullptr, &op);
        ffk_checkpoint_close(checkpoint);
        explicit_bzero(file.data(), file.size());
        require(status);
        return {op, ffk_op_destroy};
    }

    std::mutex mutex_;
    std::deque<std::pair<const Expert *, Op>> resident_;
};

class ServingTest : public MoeTest {
  protected:
    // The context is new, so the callers also race for whatever it does on first use.
    void SetUp() override {
        MoeTest::SetUp();
        if (device.context())
            device = open({.threads = device.is_gpu() ? 0 : 4});
    }

    // Half of the callers have pinned memory, and half pageable.
    void serve(const std::function<AssertionResult(const Device &, Layout, Random &)> &caller) {
        std::latch start(callers);
        std::vector<std::future<AssertionResult>> results;
        for (int i = 0; i < callers; i++)
            results.push_back(std::async(std::launch::async, [&, i] {
                Random random(i);
                start.arrive_and_wait();
                return caller(device.with_new_stream(), i % 2 ? pinned : pageable, random);
            }));
        for (std::future<AssertionResult> &result : results)
            EXPECT_TRUE(result.get());
    }
};

FFK_DEVICE_SUITE_OF(Serving, ServingTest);

Expected rows_of(const Expected &whole, int64_t first, int64_t count) {
    const auto cut = [&](const std::vector<double> &all) {
        return std::vector(all.begin() + first * whole.cols,
                           all.begin() + (first + count) * whole.cols);
    };
    return {count, whole.cols, cut(whole.values), cut(whole.bounds)};
}

TEST_P(Serving, QuickThreadsServeWhileExpertsAreLoadedAndEvicted) {
    constexpr Case recipe{.tokens = 24, .inputs = 256, .intermediate = 192, .outputs = 256};
    std::vector<Expert> experts;
    for (const ffk_type type : {BF16, BF16, BF16, F16, F16, F32}) {
        Case own = with(recipe, recipe.tokens, type);
        own.seed = experts.size();
        const Problem problem = make_problem(own);
        experts.push_back(
            {safetensors_of(problem.layer), problem.x, reference(problem, Pipeline::cublaslt)});
    }
    Cache cache;
    serve([&](const Device &lane, Layout memory, Random &random) {
        PlacedMatrix x(lane, experts[0].x, memory);
        PlacedMatrix y(lane, Matrix(BF16, recipe.tokens, recipe.outputs), memory);
        const ffk_args args{FFK_SIZED(ffk_args), .x = &x.view, .y = &y.view};
        for (int request = 0; request < 12; request++) {
            const Expert &expert = experts[random.next() % experts.size()];
            const int64_t tokens = x.view.rows = y.view.rows = random.pick({1, 1, 1, 1, 3, 20});
            const int64_t first = random.between(0, recipe.tokens - tokens);
            write_directly(x.view, expert.x.slice(first, tokens));
            write_directly(y.view, poisoned(BF16, tokens, recipe.outputs));
            const Cache::Op op = cache.find_or_load(expert, lane);
            require(ffk_run(op.get(), lane.stream(), &args));
            if (memory.memory == FFK_MEMORY_PINNED)
                poll_until_idle(lane);
            const AssertionResult right =
                within_bounds(read_directly(y.view), rows_of(expert.y, first, tokens));
            if (!right)
                return right;
        }
        return testing::AssertionSuccess();
    });
    EXPECT_GT(cache.hits, callers);
    EXPECT_GT(cache.evictions, std::ssize(experts));
}

TEST_P(Serving, QuickThreadsShareAMixture) {
    const Case recipe{.tokens = 24, .inputs = 256, .intermediate = 96, .outputs = 256};
    const MoeProblem whole =
        make_problem(recipe, {.form = Form::routed, .shared_intermediate = 64});
    const Expected expected = reference(whole, Pipeline::cublaslt);
    const MoeOperation op(device, whole.mixture);
    serve([&](const Device &lane, Layout memory, Random &random) {
        AssertionResult right = testing::AssertionSuccess();
        for (int request = 0; request < 3 && right; request++) {
            const int64_t tokens = random.pick({1, 1, 3, 20});
            const int64_t first = random.between(0, recipe.tokens - tokens);
            Call call(lane, whole.x.slice(first, tokens), {}, Matrix(BF16, tokens, recipe.outputs),
                      {memory, memory});
            right = within_bounds(call.run(op), rows_of(expected, first, tokens));
        }
        return right;
    });
}

} // namespace
} // namespace ffk_test
