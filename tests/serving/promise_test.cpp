// When a caller may reuse an input in host memory, and when y is ready there.
#include "tests/host/streams/recording.h"
#include "tests/moe/fixture.h"
#include "tests/serving/host_views.h"

#include <atomic>
#include <chrono>

namespace ffk_test {
namespace {

using namespace std::chrono_literals;

constexpr Case expert{.inputs = 144, .intermediate = 48, .outputs = 40, .residual_type = BF16};
constexpr std::array token_counts{1, 9, 600};

// The host is then far ahead of a GPU's stream, so whatever leans on their being in step is caught.
void delay(const Device &device) {
    require(ffk_stream_call(
        device.stream(), [](void *) { std::this_thread::sleep_for(3ms); }, nullptr));
}

// Holds a GPU's stream until it is destroyed, or for five seconds if the test itself is held.
class Hold {
  public:
    explicit Hold(Device device) : device_(std::move(device)) {
        require(ffk_stream_call(device_.stream(), wait, &released_));
    }
    Hold(const Hold &) = delete;
    ~Hold() {
        released_ = true;
        ffk_stream_synchronize(device_.stream());
    }

  private:
    static void wait(void *released) {
        for (int i = 0; i < 5000 && !*static_cast<std::atomic<bool> *>(released); i++)
            std::this_thread::sleep_for(1ms);
    }

    Device device_;
    std::atomic<bool> released_ = false;
};

// One call to a mixture, so that it has every kind of input. Its first run gives the answer, and
// does the work of a first use, which might wait for the device and so hide a race.
struct Request {
    Request(const Device &device, const MoeOperation &op, const MoeProblem &values,
            const Layout &inputs, const Layout &y)
        : problem(values), call(device, problem, {inputs, y, inputs}, inputs), want(call.run(op)),
          op_(op.get()), stream_(device.stream()) {
        EXPECT_TRUE(is_right(want, problem, op.explain(call.args)));
        call.reset();
        device.synchronize();
    }

    void queue() const { require(ffk_run(op_, stream_, &call.args)); }

    void write_inputs() const {
        write_directly(*call.args.x, problem.x);
        write_directly(*call.args.residual, problem.residual);
        write_directly(*call.args.expert_ids, as_matrix(problem.given.ids));
        write_directly(*call.args.expert_weights, problem.given.weights);
    }

    void poison_inputs() const {
        const ffk_args &args = call.args;
        for (const ffk_view *view : {args.x, args.residual, args.expert_ids, args.expert_weights})
            write_directly(*view, poisoned(view->type, view->rows, view->cols));
    }

    AssertionResult y_is_ready() const { return same_bits(read_directly(*call.args.y), want); }

    MoeProblem problem;
    MoeCall call;
    Matrix want;

  private:
    ffk_op *op_;
    ffk_stream *stream_;
};

class PromiseTest : public MoeTest {
  protected:
    void SetUp() override {
        MoeTest::SetUp();
        if (!device.context())
            return;
        device = device.with_new_stream();
        op = std::make_unique<MoeOperation>(device, whole.mixture);
    }

    Request request(int64_t tokens, const Layout &inputs, const Layout &y, int64_t first = 0) {
        return {device, *op, tokens_of(whole, first, tokens), inputs, y};
    }

    const MoeProblem whole = make_problem(with(expert, 640), {});
    std::unique_ptr<MoeOperation> op;
};

FFK_DEVICE_SUITE_OF(Promises, PromiseTest);

TEST_P(Promises, PageableInputsMayBeReusedWhenTheCallReturns) {
    for (const int64_t tokens : token_counts)
        for (const Layout &y : {Layout{}, pinned}) {
            Request r = request(tokens, pageable, y);
            delay(device);
            r.queue();
            r.poison_inputs();
            EXPECT_TRUE(same_bits(r.call.y().read(), r.want)) << tokens << " tokens";
        }
}

TEST_P(Promises, APageableYIsReadyWhenTheCallReturns) {
    for (const int64_t tokens : token_counts)
        for (const Layout &inputs : {Layout{}, pinned, pageable}) {
            const Request r = request(tokens, inputs, pageable);
            delay(device);
            r.queue();
            EXPECT_TRUE(r.y_is_ready()) << tokens << " tokens";
        }
}

TEST_P(Promises, PinnedInputsAreReadInTheStreamsOrder) {
    for (const int64_t tokens : token_counts)
        for (const Layout &y : {Layout{}, pinned, pageable}) {
            Request r = request(tokens, pinned, y);
            r.poison_inputs();
            delay(device);
            require(ffk_stream_call(
                device.stream(), [](void *p) { static_cast<Request *>(p)->write_inputs(); }, &r));
            r.queue();
            require(ffk_stream_call(
                device.stream(), [](void *p) { static_cast<Request *>(p)->poison_inputs(); }, &r));
            EXPECT_TRUE(same_bits(r.call.y().read(), r.want)) << tokens << " tokens";
        }
}

TEST_P(Promises, APinnedYIsReadyWhenTheStreamHasPassedTheCall) {
    const Event event = device.new_event();
    const std::function<void()> waits[] = {
        [&] { poll_until_idle(device); },
        [&] { device.synchronize(); },
        [&] {
            require(ffk_event_record(event.get(), device.stream()));
            require(ffk_event_synchronize(event.get()));
        },
    };
    for (const int64_t tokens : token_counts)
        for (const auto &wait : waits) {
            const Request r = request(tokens, pinned, pinned);
            delay(device);
            r.queue();
            wait();
            EXPECT_TRUE(r.y_is_ready()) << tokens << " tokens";
        }
}

// A later call must not take over whatever holds an earlier one's copies.
TEST_P(Promises, ManyCallsMayBeQueuedAtOnce) {
    for (const Layout &inputs : {pinned, pageable}) {
        std::vector<std::unique_ptr<Request>> requests;
        for (const int64_t tokens : {1, 1, 9, 1, 130, 2, 600, 600, 1, 70})
            requests.emplace_back(
                new Request(request(tokens, inputs, pinned, std::ssize(requests))));
        // A new stream has still to grow, with calls in flight.
        for (const Device &lane : {device, device.with_new_stream()}) {
            delay(lane);
            for (const auto &r : requests)
                require(ffk_run(op->get(), lane.stream(), &r->call.args));
            poll_until_idle(lane);
            for (const auto &r : requests) {
                EXPECT_TRUE(r->y_is_ready()) << r->want.rows << " tokens";
                r->call.reset();
            }
            device.synchronize();
        }
    }
}

TEST_P(Promises, OnlyAGpuIsStillBusyWhenACallOnPinnedMemoryReturns) {
    EXPECT_TRUE(is_idle(device));
    for (const int64_t tokens : token_counts) {
        const Request r = request(tokens, pinned, pinned);
        {
            const auto hold = device.is_gpu() ? std::make_unique<Hold>(device) : nullptr;
            r.queue();
            EXPECT_EQ(is_idle(device), !device.is_gpu()) << tokens << " tokens";
        }
        EXPECT_TRUE(is_idle(device));
        EXPECT_TRUE(r.y_is_ready()) << tokens << " tokens";
    }
}

TEST_P(Promises, PollingNeedsAStreamThatIsNotRecording) {
    bool idle = false;
    EXPECT_TRUE(refused(ffk_stream_poll(nullptr, &idle), FFK_ERROR_INVALID, "stream NULL"));
    EXPECT_TRUE(refused(ffk_stream_poll(device.stream(), nullptr), FFK_ERROR_INVALID, "idle NULL"));
    record(device, [&] {
        EXPECT_TRUE(refused(ffk_stream_poll(device.stream(), &idle), FFK_ERROR_INVALID, "record"));
    });
}

// The longer run in between makes the stream outgrow what the graph uses.
TEST_P(Promises, AGraphReadsPinnedViewsAnew) {
    for (const int64_t tokens : {1, 9, 130}) {
        const Device lane = device.with_new_stream();
        Request r = request(tokens, pinned, pinned);
        const Request other = request(tokens, pinned, pinned, 7);
        require(ffk_op_prepare(op->get(), lane.stream(), tokens));
        const OwnedGraph graph =
            record(lane, [&] { require(ffk_run(op->get(), lane.stream(), &r.call.args)); });
        require(ffk_graph_launch(graph.get(), lane.stream()));
        poll_until_idle(lane);
        EXPECT_TRUE(r.y_is_ready()) << tokens << " tokens";

        const Request longer = request(600, pageable, pageable);
        require(ffk_run(op->get(), lane.stream(), &longer.call.args));
        r.problem = other.problem;
        r.want = other.want;
        r.write_inputs();
        require(ffk_graph_launch(graph.get(), lane.stream()));
        poll_until_idle(lane);
        EXPECT_TRUE(r.y_is_ready()) << tokens << " tokens";
    }
}

TEST_P(Promises, AGraphWithTheCallersWorkspaceOutlivesItsStream) {
    for (const int64_t tokens : {1, 130}) {
        Request r = request(tokens, pinned, pinned);
        const Buffer workspace(device, op->workspace_bytes(tokens));
        r.call.args.workspace = workspace.data();
        r.call.args.workspace_bytes = workspace.size();
        Device lane = device.with_new_stream();
        const OwnedGraph graph =
            record(lane, [&] { require(ffk_run(op->get(), lane.stream(), &r.call.args)); });
        lane = {};
        require(ffk_graph_launch(graph.get(), device.stream()));
        poll_until_idle(device);
        EXPECT_TRUE(r.y_is_ready()) << tokens << " tokens";
    }
}

FFK_SUITE_ON(PromisesOfAGpu, PromiseTest, FFK_DEVICE_CUDA);

TEST_P(PromisesOfAGpu, PageableMemoryIsRefusedDuringCapture) {
    const std::pair<const ffk_view * ffk_args::*, const char *> views[] = {
        {&ffk_args::x, "x"},
        {&ffk_args::y, "y"},
        {&ffk_args::residual, "residual"},
        {&ffk_args::expert_ids, "expert_ids"},
        {&ffk_args::expert_weights, "expert_weights"}};
    const Request r = request(9, pinned, pinned), unpinned = request(9, pageable, pageable);
    const OwnedGraph graph = record(device, [&] {
        for (const auto &[view, name] : views) {
            ffk_args args = r.call.args;
            args.*view = unpinned.call.args.*view;
            EXPECT_TRUE(refused(ffk_run(op->get(), device.stream(), &args), FFK_ERROR_INVALID,
                                text("%s pageable capture", name)));
        }
        r.queue();
    });
    require(ffk_graph_launch(graph.get(), device.stream()));
    poll_until_idle(device);
    EXPECT_TRUE(r.y_is_ready());
    EXPECT_EQ(read_directly(*unpinned.call.args.y).bytes, poisoned(BF16, 9, 40).bytes);
}

} // namespace
} // namespace ffk_test
