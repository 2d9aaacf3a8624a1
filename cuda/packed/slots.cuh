// The scales and zero points of a grouped format, for a warp that reads its weights from global
// memory. Lane t of a quad reads a step's slots for its row of strip t, which takes two loads and
// three registers, where a load for each strip would take eight of both.
#pragma once

#include "cuda/formats/operands.cuh"
#include "cuda/packed/args.cuh"

namespace ffk::packed {

// Four slots, among which are all of a row's.
struct Slots {
    uint2 scales;
    uint32_t zeros;
};

// For the pair of strips whose slots two neighbouring lanes have.
template <class Format> class SlotOperands {
    using Operands = formats::Operands<Format>;
    using Pair = __nv_bfloat162;

  public:
    // `selectors` are for __byte_perm(), and pick the scale of each of the four groups.
    FFK_DEVICE SlotOperands(const Args &args, const Slots &slots, uint32_t selectors, int lane)
        : lane_(lane) {
        const uint32_t zero_selectors = (selectors >> 1 & 0x03030303) | 0x40404040;
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const uint32_t bits =
                bytes_or_signs(slots.scales.x, slots.scales.y, selectors >> 16 * i);
            const Pair converted = __float22bfloat162_rn(__half22float2(bit_cast<__half2>(bits)));
            own_[i].scales = Operands::raised(
                bit_cast<Pair>(args.slots.is_f16 ? bit_cast<uint32_t>(converted) : bits));
            own_[i].offsets = Operands::offsets_of(
                own_[i].scales, bytes_or_signs(slots.zeros, 0x80, zero_selectors >> 16 * i));
        }
    }

    // For each index in turn.
    FFK_DEVICE formats::GroupOperands group(const formats::Strip<Format> &upper,
                                            const formats::Strip<Format> &lower, int index) {
#pragma unroll
        for (int half = 0; half < 2 && index % 2 == 0; half++)
            rows_[half] = {Operands::from_lane(own_[index / 2].scales, lane_ + half),
                           Operands::from_lane(own_[index / 2].offsets, lane_ + half)};
        formats::GroupOperands operands;
#pragma unroll
        for (int i = 0; i < 8; i++)
            operands.words[i] = bit_cast<uint32_t>(
                Operands::decode(i % 2 == 0 ? upper : lower, index % 2, 4 * index + i / 2,
                                 rows_[i % 2].scales, rows_[i % 2].offsets));
        return operands;
    }

  private:
    struct TwoGroups {
        Pair scales, offsets;
    };

    TwoGroups own_[2], rows_[2] = {};
    int lane_;
};

template <class Format> class RowSlots {
  public:
    // `headers` are those of a band's first window. All lanes call this.
    FFK_DEVICE RowSlots(const Args &args, const char *headers, unsigned row) : args_(args) {
        if constexpr (!Format::kIsGrouped)
            return;
        const unsigned four = row >> args.slots.shift;
        uint32_t selectors = 0;
#pragma unroll
        for (unsigned group = 0; group < formats::kStepGroups; group++)
            selectors |= (0x10 + 0x22 * ((4 * row + group) >> args.slots.shift & 3)) << 8 * group;
        selectors_ = held(selectors);
        scales_ = pinned(headers + 8 * four);
        to_zeros_ = held(args.slots.zeros_at - 4 * four);
    }

    FFK_DEVICE const char *address(unsigned step) const {
        return scales_ + uint64_t{step} * args_.slots.window_bytes;
    }

    FFK_DEVICE Slots fetch(unsigned step) const {
        return {*reinterpret_cast<const uint2 *>(address(step)),
                args_.slots.has_zeros ? load_bits(address(step) + to_zeros_, 4)
                                      : formats::kEachByte << (Format::kBits - 1)};
    }

    FFK_DEVICE SlotOperands<Format> decoder(const Slots &slots, int pair) const {
        return {args_, slots, selectors_, 2 * pair};
    }

  private:
    const Args &args_;
    const char *scales_ = nullptr;
    uint32_t to_zeros_ = 0, selectors_ = 0;
};

} // namespace ffk::packed
