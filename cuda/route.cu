// ffk_moe_route(). A block takes a token, and a thread an expert, whose slot is the number of
// experts that rank above it. That is more work than picking the best in turn, but none of it is
// serial.
#include "cuda/epilogue.cuh"
#include "cuda/launch.cuh"

namespace ffk {
namespace {

constexpr int kMaxThreads = 1024;

// Keys order as their floats do, with NaN below all of them, and kOut below NaN.
constexpr uint32_t kOut = 0, kNan = 1, kSign = 0x80000000u;

FFK_DEVICE uint32_t key_of(float value) {
    const uint32_t bits = __float_as_uint(__fadd_rn(value, 0.0f)); // -0 ties with 0.
    return isnan(value) ? kNan : bits ^ (bits >= kSign ? ~0u : kSign);
}

FFK_DEVICE float value_of(uint32_t key) {
    return __uint_as_float(key ^ (key >= kSign ? kSign : ~0u));
}

// How many of the keys come before number `own`. They are padded with kOut to a multiple of four.
FFK_DEVICE int rank_of(const uint32_t *keys, int count, int own) {
    const uint32_t key = keys[own];
    int rank = 0;
#pragma unroll 4
    for (int first = 0; first < count; first += 4) {
        const uint4 four = *reinterpret_cast<const uint4 *>(keys + first);
        const uint32_t bar = first + 4 <= own ? key - 1 : key; // Earlier ones win a tie.
        rank += (four.x > bar) + (four.y > bar) + (four.z > bar) + (four.w > bar);
    }
#pragma unroll 1
    for (int other = own / 4 * 4; other < own; other++)
        rank += keys[other] == key;
    return rank;
}

constexpr __host__ FFK_DEVICE int padded(int64_t count) {
    return static_cast<int>((count + 3) / 4 * 4);
}

class Router {
  public:
    FFK_DEVICE Router(const ffk_route_step &step, uint32_t *memory)
        : step_(step), rule_(step.rule), experts_(static_cast<int>(step.logits.cols)),
          keys_(memory), group_keys_(keys_ + 2 * padded(experts_)),
          scores_(reinterpret_cast<float *>(keys_ + padded(experts_))) {
        if (threadIdx.x < 4 && experts_ + threadIdx.x < padded(experts_))
            keys_[experts_ + threadIdx.x] = kOut;
        if (threadIdx.x < 4 && rule_.groups + threadIdx.x < padded(rule_.groups))
            group_keys_[rule_.groups + threadIdx.x] = kOut;
    }

    // Of the scorings that need no other logit.
    FFK_DEVICE float own_score(float logit) const {
        if (rule_.scoring == FFK_SCORING_SIGMOID)
            return __frcp_rn(1.0f + expf(-logit));
        return sqrtf(fmaxf(logit, 0.0f) + log1pf(expf(-fabsf(logit))));
    }

    FFK_DEVICE void score() const {
        const bool softmax = rule_.scoring == FFK_SCORING_SOFTMAX;
        uint32_t largest = kOut;
        share_out(experts_, [&](int e) {
            keys_[e] = key_of(load_value(row_of(step_.logits, blockIdx.x), step_.logits.type, e));
            largest = max(largest, keys_[e]);
        });
        const float top =
            value_of(pool(largest, [](uint32_t own) { return __reduce_max_sync(kAllLanes, own); }));
        float sum = 0.0f;
        share_out(experts_, [&](int e) {
            const float logit = value_of(keys_[e]);
            scores_[e] = softmax ? expf(logit - top) : own_score(logit);
            sum += scores_[e];
        });
        const float factor =
            softmax ? __frcp_rn(pool(sum, [](float own) { return lanes_sum(own); })) : 1.0f;
        share_out(experts_, [&](int e) {
            scores_[e] = __fmul_rn(scores_[e], factor);
            if (rule_.bias.type != FFK_TYPE_NONE || rule_.groups > 0)
                keys_[e] = key_of(scores_[e] + load_optional(rule_.bias.data, rule_.bias.type, e));
        });
        __syncthreads();
    }

    FFK_DEVICE void drop_groups() const {
        const int size = experts_ / rule_.groups;
        share_out(rule_.groups, [&](int group) {
            uint32_t best = kOut, second = kOut;
#pragma unroll 4
            for (int e = group * size; e < (group + 1) * size; e++) {
                second = max(second, min(best, keys_[e]));
                best = max(best, keys_[e]);
            }
            group_keys_[group] = key_of(value_of(best) + value_of(second));
        });
        __syncthreads();
        share_out(experts_, [&](int e) {
            if (rank_of(group_keys_, rule_.groups, e / size) >= rule_.top_groups)
                keys_[e] = kOut;
        });
        __syncthreads();
    }

    FFK_DEVICE void choose() const {
        const int top_k = static_cast<int>(step_.ids.cols);
        auto *chosen = reinterpret_cast<uint16_t *>(group_keys_);
        share_out(experts_, [&](int e) {
            const int slot = keys_[e] == kOut ? top_k : rank_of(keys_, experts_, e);
            if (slot < top_k)
                chosen[slot] = static_cast<uint16_t>(e);
        });
        __syncthreads();
        float sum = 0.0f;
#pragma unroll 1
        for (int slot = lane_index(); slot < top_k; slot += kWarpSize)
            sum += scores_[chosen[slot]];
        const float divisor = rule_.renormalize ? lanes_sum(sum) + 1e-20f : 1.0f;
        char *ids = row_of(step_.ids, blockIdx.x);
        share_out(top_k, [&](int slot) {
            if (step_.ids.type == FFK_TYPE_I32)
                reinterpret_cast<int32_t *>(ids)[slot] = chosen[slot];
            else
                reinterpret_cast<int64_t *>(ids)[slot] = chosen[slot];
            store_value(row_of(step_.weights, blockIdx.x), step_.weights.type, slot,
                        scores_[chosen[slot]] / divisor * rule_.scale);
        });
    }

  private:
    // Rolled, because this kernel's time goes into fetching its code.
    template <class Work> static FFK_DEVICE void share_out(int count, Work work) {
#pragma unroll 1
        for (int i = static_cast<int>(threadIdx.x); i < count; i += static_cast<int>(blockDim.x))
            work(i);
    }

    // Reduces over the block with a function that does so over a warp, and to which 0 is neutral.
    // Each use has shared memory of its own.
    template <class T, class Reduce> static FFK_DEVICE T pool(T value, Reduce reduce) {
        __shared__ T of_warp[kMaxThreads / kWarpSize];
        value = reduce(value);
        if (lane_index() == 0)
            of_warp[warp_index()] = value;
        __syncthreads();
        return reduce(
            lane_index() < static_cast<int>(blockDim.x / kWarpSize) ? of_warp[lane_index()] : 0);
    }

    const ffk_route_step &step_;
    const ffk_route_rule &rule_;
    int experts_;
    uint32_t *keys_, *group_keys_; // The chosen experts later take the place of the second.
    float *scores_;
};

__global__ void __launch_bounds__(kMaxThreads) route(const __grid_constant__ ffk_route_step step) {
    extern __shared__ uint4 memory[];
    let_next_kernel_start();
    const Router router(step, reinterpret_cast<uint32_t *>(memory));
    wait_for_previous_kernel();
    router.score();
    if (step.rule.groups > 0)
        router.drop_groups();
    router.choose();
}

} // namespace
} // namespace ffk

cudaError_t ffk_launch_route(const ffk_launch *launch, const ffk_route_step *step) {
    using namespace ffk;
    const int64_t experts = step->logits.cols;
    const int64_t bytes = int64_t{8} * padded(experts) +
                          ffk_max(int64_t{4} * padded(step->rule.groups), 2 * step->ids.cols);
    return launch_kernel(
        route, *launch,
        {static_cast<unsigned>(step->logits.rows),
         static_cast<unsigned>(ffk_min(ffk_round_up(experts, kWarpSize), kMaxThreads)),
         static_cast<size_t>(bytes)},
        *step);
}
