// How the kernels on packed weights find the scales and zero points of a grouped format. Those stay
// in the caller's planes, and take the place of a block's header: lane t of a quad reads what the
// step's group t needs.
#pragma once

#include "cuda/formats/operands.cuh"
#include "cuda/packed/args.cuh"

namespace ffk::packed {

// For upper strips that follow each other, and as many lower ones. A block format has its
// scales with its codes, so for that this only passes the decoder's factors on.
template <class Format, bool = Format::kIsGrouped> class GroupScales {
  public:
    FFK_DEVICE GroupScales(const Args &, int, unsigned, unsigned) {}

    static FFK_DEVICE typename Format::Header settled(typename Format::Header header, int) {
        return header;
    }
    static FFK_DEVICE formats::Factors factors(typename Format::Header header, int group, int t) {
        return Format::factors(header, group, t);
    }
};

template <class Format> class GroupScales<Format, true> {
    static constexpr bool kIntegers = Format::kCode == FFK_CODE_INTEGER;

  public:
    // `upper` and `lower` are this lane's rows of the first strips.
    FFK_DEVICE GroupScales(const Args &args, int expert, unsigned upper, unsigned lower)
        : args_(args) {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const ffk_offsets offsets =
                args.listed ? offsets_of(args.banks[half], expert) : ffk_offsets{};
            scales_[half] = args.scales.data[half] + offsets.scales;
            zeros_[half] = args.zeros[half].data + offsets.zeros;
            rows_[half] = half == 0 ? upper : lower;
        }
    }

    // Only issues loads. Padding takes the scales of the last row and column.
    FFK_DEVICE typename Format::Header fetch(unsigned step, int pair, int half) const {
        const Args::Scales &grid = args_.scales;
        const unsigned row = min(rows_[half] + pair * formats::kStripRows, args_.rows - 1);
        const unsigned col = step * FFK_PACKED_COLS + index_in_quad() * formats::kGroupValues;
        const auto group_of = [&](unsigned at) {
            return (min(at, args_.cols - 1) + grid.col_offset) >> grid.col_shift;
        };
        const auto scale_at = [&](unsigned group) {
            return scales_[half] + (row * grid.row_pitch[half] + group * grid.col_pitch);
        };
        const unsigned group = group_of(col);
        if constexpr (!kIntegers) {
            return {load_scale_bits<1>(scale_at(group)),
                    load_scale_bits<1>(scale_at(group_of(col + 16)))};
        } else {
            const Args::Zeros &zeros = args_.zeros[half];
            uint32_t word = 1 << (Format::kBits - 1);
            if (zeros.present) {
                const char *at = zeros_[half] +
                                 (((row + zeros.row_offset) >> zeros.row_shift) * zeros.row_pitch +
                                  group * zeros.col_pitch);
                word = zeros.row_shift == 0 ? load_scale_bits<1>(at) : load_scale_bits<4>(at);
            }
            return {load_scale_bits<2>(scale_at(group)), word};
        }
    }

    // What fetch() loaded, as factors() takes it.
    FFK_DEVICE typename Format::Header settled(typename Format::Header header, int half) const {
        if constexpr (kIntegers) {
            // Strips are 8 rows apart, so a lane has the same field of every word.
            const Args::Zeros &zeros = args_.zeros[half];
            const unsigned field = (rows_[half] + zeros.row_offset) % 8;
            header.second =
                (header.second + zeros.addend) >> (zeros.shifts >> 8 * field & 31) & zeros.mask;
        }
        return header;
    }

    FFK_DEVICE formats::Factors factors(typename Format::Header header, int, int t) const {
        const ffk_type type = args_.scales.type;
        if constexpr (kIntegers) {
            return {type == FFK_TYPE_F16 ? formats::float_of_f16(header.first)
                                         : __uint_as_float(header.first << 16),
                    0.0f, header.second};
        } else { // A code stands for twice its value.
            const uint32_t bits = t < 2 ? header.first : header.second;
            return {0.5f * (type == FFK_TYPE_E4M3 ? __low2float(e4m3x2_to_f16x2(bits))
                                                  : float_of_bits(bits, FFK_TYPE_UE8M0))};
        }
    }

  private:
    const Args &args_;
    const char *scales_[2], *zeros_[2];
    unsigned rows_[2];
};

} // namespace ffk::packed
