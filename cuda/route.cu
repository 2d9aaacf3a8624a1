// ffk_moe_route(). A warp takes a token, and lane i its experts i, i + 32 and so on.
#include "cuda/epilogue.cuh"
#include "cuda/launch.cuh"

namespace ffk {
namespace {

// Keys order as their floats do, with NaN below all of them, and kOut below NaN.
constexpr uint32_t kOut = 0, kNan = 1, kSign = 0x80000000u;

FFK_DEVICE uint32_t key_of(float value) {
    const uint32_t bits = __float_as_uint(__fadd_rn(value, 0.0f)); // -0 ties with 0.
    return isnan(value) ? kNan : bits ^ (bits >= kSign ? ~0u : kSign);
}

FFK_DEVICE float value_of(uint32_t key) {
    return __uint_as_float(key ^ (key >= kSign ? kSign : ~0u));
}

class Router {
  public:
    FFK_DEVICE Router(const ffk_route_step &step, uint32_t *memory)
        : step_(step), rule_(step.rule), experts_(static_cast<int>(step.logits.cols)),
          keys_(memory), scores_(reinterpret_cast<float *>(memory + experts_)),
          notes_(memory + 2 * experts_) {}

    FFK_DEVICE void score() const {
        const char *logits = row_of(step_.logits, blockIdx.x);
        uint32_t largest = kOut;
#pragma unroll 4
        for (int e = lane_index(); e < experts_; e += kWarpSize) {
            keys_[e] = key_of(load_value(logits, step_.logits.type, e));
            largest = max(largest, keys_[e]);
        }
        const float top = value_of(__reduce_max_sync(kAllLanes, largest));
        const bool softmax = rule_.scoring == FFK_SCORING_SOFTMAX;
        float sum = 0.0f;
#pragma unroll 4
        for (int e = lane_index(); e < experts_; e += kWarpSize) {
            const float logit = value_of(keys_[e]);
            scores_[e] = softmax ? expf(logit - top) : 1.0f / (1.0f + expf(-logit));
            sum += scores_[e];
        }
        const float factor = softmax ? 1.0f / lanes_sum(sum) : 1.0f;
        const bool by_score = rule_.bias.type != FFK_TYPE_NONE || rule_.groups > 0;
#pragma unroll 4
        for (int e = lane_index(); e < experts_; e += kWarpSize) {
            scores_[e] = __fmul_rn(scores_[e], factor);
            if (by_score)
                keys_[e] = key_of(scores_[e] + load_optional(rule_.bias.data, rule_.bias.type, e));
        }
        __syncwarp();
    }

    // A lane takes a group.
    FFK_DEVICE void drop_groups() const {
        const int size = experts_ / rule_.groups;
        for (int group = lane_index(); group < rule_.groups; group += kWarpSize) {
            uint32_t best = kOut, second = kOut;
#pragma unroll 8
            for (int i = 0; i < size;
                 i++) { // Each starts elsewhere, to stay off the others' banks.
                const uint32_t key =
                    keys_[group * size + (i + group < size ? i + group : (i + group) % size)];
                second = max(second, min(best, key));
                best = max(best, key);
            }
            notes_[group] = key_of(value_of(best) + value_of(second));
        }
        __syncwarp();
        for (int e = lane_index(); e < experts_; e += kWarpSize) {
            const int group = e / size;
            int ahead = 0;
            for (int other = 0; other < rule_.groups; other++)
                ahead += notes_[other] + (other < group ? 1u : 0u) > notes_[group];
            if (ahead >= rule_.top_groups)
                keys_[e] = kOut;
        }
        __syncwarp();
    }

    // Leaves the chosen experts in the notes.
    FFK_DEVICE void choose() const {
        for (int slot = 0; slot < step_.ids.cols; slot++) {
            uint32_t best = kOut, own = 0;
#pragma unroll 4
            for (int e = lane_index(); e < experts_; e += kWarpSize) {
                own = keys_[e] > best ? e : own;
                best = max(best, keys_[e]);
            }
            const bool leads = best == __reduce_max_sync(kAllLanes, best);
            if (own == __reduce_min_sync(kAllLanes, leads ? own : ~0u) && leads) {
                keys_[own] = kOut;
                notes_[slot] = own;
            }
        }
        __syncwarp();
    }

    FFK_DEVICE void write() const {
        float sum = 0.0f;
        for (int slot = lane_index(); slot < step_.ids.cols; slot += kWarpSize)
            sum += scores_[notes_[slot]];
        const float divisor = rule_.renormalize ? lanes_sum(sum) + 1e-20f : 1.0f;
        char *ids = row_of(step_.ids, blockIdx.x);
        for (int slot = lane_index(); slot < step_.ids.cols; slot += kWarpSize) {
            if (step_.ids.type == FFK_TYPE_I32)
                reinterpret_cast<uint32_t *>(ids)[slot] = notes_[slot];
            else
                reinterpret_cast<int64_t *>(ids)[slot] = notes_[slot];
            store_value(row_of(step_.weights, blockIdx.x), step_.weights.type, slot,
                        scores_[notes_[slot]] / divisor * rule_.scale);
        }
    }

  private:
    const ffk_route_step &step_;
    const ffk_route_rule &rule_;
    int experts_;
    uint32_t *keys_;
    float *scores_;
    uint32_t *notes_; // The keys of the groups, and later the chosen experts.
};

__global__ void __launch_bounds__(kWarpSize) route(const __grid_constant__ ffk_route_step step) {
    extern __shared__ uint32_t memory[];
    const Router router(step, memory);
    let_next_kernel_start();
    wait_for_previous_kernel();
    router.score();
    if (step.rule.groups > 0)
        router.drop_groups();
    router.choose();
    router.write();
}

} // namespace
} // namespace ffk

cudaError_t ffk_launch_route(const ffk_launch *launch, const ffk_route_step *step) {
    using namespace ffk;
    static_assert(3 * FFK_MAX_EXPERTS * sizeof(uint32_t) <= 48 << 10);
    const int64_t words = 2 * step->logits.cols + ffk_max(step->ids.cols, step->rule.groups);
    return launch_kernel(route, *launch,
                         {static_cast<unsigned>(step->logits.rows), kWarpSize,
                          static_cast<size_t>(words) * sizeof(uint32_t)},
                         *step);
}
