// One warp's packed weights, loaded straight into the registers that mma.sync takes them from.
#pragma once

#include "cuda/packed/slots.cuh"
#include "cuda/packed/windows.cuh"

namespace ffk::packed {

using formats::kStripRows;

// kPairs upper strips that follow each other, and as many lower ones.
template <class Format, int kPairs> class Strips {
    using Layout = formats::Packed<Format>;
    static constexpr int kFirst = Layout::kFirstWords;
    static constexpr bool kScaled = formats::Operands<Format>::kScaled;

  public:
    struct Step {
        formats::Strip<Format> strips[kPairs][2];
        uint32_t scale; // From a plane of scales: that of strip t, counted as in `strips`.
        Slots slots;    // Of a grouped format, likewise.
    };

    // `offsets` lead from the weights of `args` to the expert's, for the upper and the lower
    // strips.
    FFK_DEVICE Strips(const Args &args, int expert, const int64_t (&offsets)[2], unsigned upper_row,
                      unsigned lower_row)
        : scales_(args, expert, index_in_quad() % 2 == 1, own_row(upper_row, lower_row)),
          slots_(args,
                 (index_in_quad() % 2 == 1 ? band_of(args, offsets, 1, lower_row)
                                           : band_of(args, offsets, 0, upper_row)) +
                     Layout::kCodeBytes,
                 own_row(upper_row, lower_row) % FFK_PACKED_ROWS),
          windows_(args) {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const unsigned row = half == 0 ? upper_row : lower_row;
            const unsigned own = row % FFK_PACKED_ROWS + quad_index(),
                           slot = 4 * own + index_in_quad();
            codes_[half] = pinned(band_of(args, offsets, half, row) + Layout::word_at(slot, 0));
            rest_[half] =
                static_cast<int>(Layout::word_at(slot, kFirst) - Layout::word_at(slot, 0));
            headers_[half] = windows_.place(own, -static_cast<int>(Layout::word_at(slot, 0)));
        }
    }

    FFK_DEVICE Step fetch(unsigned step) const {
        Step loaded;
#pragma unroll
        for (int i = 0; i < 2 * kPairs; i++) {
            const int pair = i / 2, half = i % 2;
            formats::Strip<Format> &strip = loaded.strips[pair][half];
            load_weight_words<kFirst>(strip.words, codes(step, pair, half));
            if constexpr (Layout::kRestWords > 0)
                load_weight_words<Layout::kRestWords>(strip.words + kFirst, rest(step, pair, half));
            if constexpr (!Format::kIsGrouped)
                strip.header = windows_.load(headers(step, half), headers_[half], step, pair);
        }
        if constexpr (Format::kIsGrouped)
            loaded.slots = slots_.fetch(step);
        if constexpr (!kScaled)
            loaded.scale = scales_.fetch(step);
        return loaded;
    }

    // Prefetches are not merged, so each lane asks for a line of its own, and most for none.
    FFK_DEVICE void prefetch(unsigned step) const {
        constexpr int kLineLanes = 128 / (4 * kFirst); // Whose first words share one.
        const int turn = lane_index() % kLineLanes, half = turn % 2, pair = turn / 2 % kPairs;
        const char *const own = (half == 0 ? codes_[0] : codes_[1]) + windows_.at(step);
        const char *const first = own + Layout::codes_at(step);
        if (turn < 2 * kPairs)
            prefetch_to_l2(first + pair * kWarpSize * 4 * kFirst);
        else if (Layout::kRestWords > 0 && turn < 4 * kPairs)
            prefetch_to_l2(first + (half == 0 ? rest_[0] : rest_[1]) +
                           pair * kWarpSize * 4 * Layout::kRestWords);
        if constexpr (Format::kIsGrouped) {
            if (lane_index() < 2 * kPairs)
                prefetch_to_l2(slots_.address(step));
        } else if (kScaled && lane_index() < 2 * kPairs) {
            prefetch_to_l2(own + Layout::headers_at(step) +
                           (half == 0 ? headers_[0].scale : headers_[1].scale) +
                           Layout::header_at(pair * kStripRows, 0));
        }
    }

    // `factors` are for set_e4m3_factors().
    FFK_DEVICE auto decoder(const Step &loaded, int pair, [[maybe_unused]] unsigned step,
                            [[maybe_unused]] float2 factors = {1.0f, 1.0f}) const {
        if constexpr (Format::kIsGrouped) {
            return slots_.decoder(loaded.slots, pair);
        } else {
            const auto &strips = loaded.strips[pair];
            formats::Operands<Format> operands(windows_, strips[0].header, strips[1].header, step);
            if constexpr (formats::Operands<Format>::kTinyE4m3)
                operands.set_e4m3_factors(strips[0], strips[1], factors);
            return operands;
        }
    }

    // Of strip t, from a plane of scales.
    FFK_DEVICE float scale(const Step &loaded) const { return scales_.value(loaded.scale); }

  private:
    // This lane's row of strip t.
    static FFK_DEVICE unsigned own_row(unsigned upper_row, unsigned lower_row) {
        return (index_in_quad() % 2 == 1 ? lower_row : upper_row) +
               index_in_quad() / 2 % kPairs * kStripRows + quad_index();
    }
    static FFK_DEVICE const char *band_of(const Args &args, const int64_t (&offsets)[2], int half,
                                          unsigned row) {
        return args.weights[half] + row / FFK_PACKED_ROWS * args.band_bytes + offsets[half];
    }

    FFK_DEVICE const char *codes(unsigned step, int pair, int half) const {
        return codes_[half] + (windows_.at(step) + Layout::codes_at(step)) +
               pair * kWarpSize * 4 * kFirst;
    }
    FFK_DEVICE const char *rest(unsigned step, int pair, int half) const {
        return codes(step, 0, half) + rest_[half] + pair * kWarpSize * 4 * Layout::kRestWords;
    }
    FFK_DEVICE const char *headers(unsigned step, int half) const {
        return codes_[half] + (windows_.at(step) + Layout::headers_at(step));
    }

    const char *codes_[2]; // This lane's first word, in step 0.
    int rest_[2];          // From there, within a plane.
    HeaderPlace headers_[2];
    RowScales scales_;
    RowSlots<Format> slots_;
    Windows<Format> windows_;
};

} // namespace ffk::packed
