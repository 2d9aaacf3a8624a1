// Makes the work lists of a mixture of experts: a counting sort of the pairs by expert.
//
// Blocks exchange nothing. Each counts all the pairs, which takes less time than a second launch
// would, and then places its own slice of them. The first few also write one list of tiles each.
#include "cuda/experts.cuh"
#include "cuda/launch.cuh"

namespace ffk {
namespace {

constexpr int kMaxThreads = 1024, kMaxBlocks = 32;

// The sum of `value` over the threads before this one. All threads call it.
template <class T> FFK_DEVICE T sum_before(T value, T *total = nullptr) {
    __shared__ T of_warp[kMaxThreads / kWarpSize];
    const auto scan = [](T sum) {
#pragma unroll
        for (int distance = 1; distance < kWarpSize; distance *= 2) {
            const T earlier = __shfl_up_sync(kAllLanes, sum, distance);
            sum += lane_index() >= distance ? earlier : 0;
        }
        return sum;
    };
    const T in_warp = scan(value);
    __syncthreads(); // Slower warps may still be reading the last call's sums.
    if (lane_index() == kWarpSize - 1)
        of_warp[warp_index()] = in_warp;
    __syncthreads();
    const T own =
        lane_index() < static_cast<int>(blockDim.x / kWarpSize) ? of_warp[lane_index()] : 0;
    const T through = scan(own);
    if (total != nullptr)
        *total = __shfl_sync(kAllLanes, through, kWarpSize - 1);
    return __shfl_sync(kAllLanes, through - own, warp_index()) + in_warp - value;
}

// There is a bin for each expert, and a last one for the pairs that none takes. A thread has kBatch
// ids in flight, which a short sort would pay for in fetching the code.
template <int kBatch> class Sorter {
  public:
    FFK_DEVICE Sorter(const ffk_sort_step &step, int *memory)
        : step_(step), bins_(step.ids.experts + 1), earlier_(memory), later_(memory + bins_) {
        const int share = (bins_ + static_cast<int>(blockDim.x) - 1) / static_cast<int>(blockDim.x);
        first_bin_ = min(static_cast<int>(threadIdx.x) * share, bins_);
        end_bin_ = min(first_bin_ + share, bins_);
        const unsigned slice = (step.rows + gridDim.x - 1) / gridDim.x;
        first_pair_ = blockIdx.x * slice;
        end_pair_ = min(first_pair_ + slice, static_cast<unsigned>(step.rows));
#pragma unroll 1
        for (int bin = first_bin_; bin < end_bin_; bin++)
            earlier_[bin] = later_[bin] = 0;
        __syncthreads();
    }

    FFK_DEVICE void count_ids() const {
        visit_pairs(0, step_.rows, [&](ffk_pair pair, int bin) {
            atomicAdd((static_cast<unsigned>(pair.row) < first_pair_ ? earlier_ : later_) + bin, 1);
        });
        __syncthreads();
    }

    // Cuts the caller's groups to the rows of this chunk. The last bin takes all that are left.
    FFK_DEVICE void read_counts() const {
        const int64_t end = step_.first_row + step_.rows;
        const auto count_of = [&](int bin) {
            return bin + 1 == bins_
                       ? end
                       : min(max(load_index<false>(step_.counts, step_.count_type, bin),
                                 int64_t{0}),
                             end);
        };
        const auto place_of = [&](int64_t row) { return min(max(row, step_.first_row), end); };
        int64_t own = 0;
#pragma unroll 1
        for (int bin = first_bin_; bin < end_bin_; bin++)
            own += count_of(bin);
        int64_t row = sum_before(own);
#pragma unroll 1
        for (int bin = first_bin_; bin < end_bin_; bin++) {
            const int64_t start = row;
            row += count_of(bin);
            later_[bin] = static_cast<int>(place_of(row) - place_of(start));
        }
    }

    // The place of the first pair of this thread's bins.
    FFK_DEVICE int first_place() const {
        int own = 0;
#pragma unroll 1
        for (int bin = first_bin_; bin < end_bin_; bin++)
            own += rows_of(bin);
        return sum_before(own);
    }

    FFK_DEVICE void write_tiles(const ffk_tile_list &list, int place) const {
        const int end_bin = min(end_bin_, bins_ - !step_.lists_dropped);
        const auto store = [&](int index, int expert, int first, int rows) {
            reinterpret_cast<int4 *>(list.tiles)[index] = {expert, first, rows, 0};
        };
        int own = 0, total = 0;
#pragma unroll 1
        for (int bin = first_bin_; bin < end_bin; bin++)
            own += (rows_of(bin) + list.tile_rows - 1) / list.tile_rows;
        int index = sum_before(own, &total);
#pragma unroll 1
        for (int bin = first_bin_; bin < end_bin; place += rows_of(bin++))
#pragma unroll 1
            for (int done = 0; done < rows_of(bin); done += list.tile_rows)
                store(index++, bin + 1 < bins_ ? bin : -1, place + done,
                      min(list.tile_rows, rows_of(bin) - done));
#pragma unroll 1
        for (index = total + static_cast<int>(threadIdx.x); index < list.length;
             index += static_cast<int>(blockDim.x))
            store(index, -1, 0, 0);
    }

    FFK_DEVICE void place_pairs(int place) const {
#pragma unroll 1
        for (int bin = first_bin_; bin < end_bin_; bin++) {
            const int rows = rows_of(bin);
            earlier_[bin] += place;
            place += rows;
        }
        __syncthreads();
        visit_pairs(first_pair_, end_pair_, [&](ffk_pair pair, int bin) {
            reinterpret_cast<int2 *>(step_.pairs)[atomicAdd(earlier_ + bin, 1)] = {pair.row,
                                                                                   pair.token};
        });
    }

  private:
    FFK_DEVICE int rows_of(int bin) const { return earlier_[bin] + later_[bin]; }

    // With a branch between two loads, the first would be widened before the second is asked for.
    template <class Id>
    FFK_DEVICE void load_ids(unsigned first, unsigned end, int64_t (&loaded)[kBatch]) const {
#pragma unroll
        for (unsigned i = 0; i < kBatch; i++)
            loaded[i] = load_id_as<false, Id>(step_.ids, min(first + i * blockDim.x, end - 1));
    }

    template <class Visit>
    FFK_DEVICE void visit_pairs(unsigned first, unsigned end, Visit visit) const {
        const ffk_ids &ids = step_.ids;
#pragma unroll 1
        for (first += threadIdx.x; first < end; first += kBatch * blockDim.x) {
            int64_t loaded[kBatch];
            if (ids.type == FFK_TYPE_I32)
                load_ids<int32_t>(first, end, loaded);
            else
                load_ids<int64_t>(first, end, loaded);
#pragma unroll
            for (unsigned i = 0, row = first; i < kBatch; i++, row += blockDim.x) {
                if (row < end) {
                    const int expert = expert_of<false>(ids, loaded[i]);
                    visit(ffk_pair{static_cast<int32_t>(row),
                                   static_cast<int32_t>(token_of_pair(ids, row))},
                          expert < 0 ? ids.experts : expert);
                }
            }
        }
    }

    const ffk_sort_step &step_;
    int bins_;
    int *earlier_, *later_; // The pairs of each bin before this block's slice, and from it on.
    int first_bin_, end_bin_;
    unsigned first_pair_, end_pair_;
};

template <int kBatch>
__global__ void __launch_bounds__(kMaxThreads) sort(const __grid_constant__ ffk_sort_step step) {
    extern __shared__ int counters[];
    let_next_kernel_start();
    const Sorter<kBatch> sorter(step, counters);
    const bool has_ids = step.ids.type != FFK_TYPE_NONE;
    wait_for_previous_kernel();
    if (has_ids)
        sorter.count_ids();
    else
        sorter.read_counts();
    const int place = sorter.first_place();
    if (blockIdx.x < static_cast<unsigned>(step.list_count))
        sorter.write_tiles(step.lists[blockIdx.x], place);
    if (has_ids)
        sorter.place_pairs(place);
}

} // namespace
} // namespace ffk

cudaError_t ffk_launch_sort(const ffk_launch *launch, const ffk_sort_step *step) {
    using namespace ffk;
    const int64_t bins = step->ids.experts + 1;
    const int64_t pairs = step->ids.type != FFK_TYPE_NONE ? step->rows : 0;
    const int64_t threads = ffk_min(ffk_round_up(ffk_max(bins, pairs), kWarpSize), kMaxThreads);
    const int64_t blocks = ffk_max(ffk_min(pairs / kMaxThreads, kMaxBlocks), step->list_count);
    return launch_kernel(pairs > kMaxThreads ? sort<8> : sort<1>, *launch,
                         {static_cast<unsigned>(blocks), static_cast<unsigned>(threads),
                          static_cast<size_t>(2 * bins) * sizeof(int)},
                         *step);
}
