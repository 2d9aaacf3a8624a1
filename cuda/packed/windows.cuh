// How the kernels on packed weights find a window, and in it the header that lane t of a quad needs
// for the step's group t. A block format has all that as constants. The slots of a grouped format
// depend on its groups and zero points.
#pragma once

#include "cuda/formats/operands.cuh"
#include "cuda/packed/args.cuh"

namespace ffk::packed {

// From the start of a window's headers, or from wherever `base` was counted.
struct HeaderPlace {
    int scale, zero;
};

template <class Format, bool = Format::kIsGrouped> class Windows {
    using Layout = formats::Packed<Format>;

  public:
    explicit FFK_DEVICE Windows(const Args &) {}

    static FFK_DEVICE unsigned bytes() { return Layout::kWindowBytes; }
    static FFK_DEVICE uint64_t at(unsigned step) { return Layout::window_at(step); }

    static FFK_DEVICE HeaderPlace place(unsigned row, int base) {
        return {base + static_cast<int>(Layout::header_at(row, index_in_quad())), 0};
    }

    // Of the row that lies `strips` strips further on. It only issues loads.
    static FFK_DEVICE typename Format::Header load(const char *headers, HeaderPlace place,
                                                   unsigned step, int strips = 0) {
        return Layout::load_header(headers + place.scale +
                                       Layout::header_at(strips * formats::kStripRows, 0),
                                   Layout::group_in_block(step, index_in_quad()));
    }

    static FFK_DEVICE formats::Factors factors(typename Format::Header header, int group, int t) {
        return Format::factors(header, group, t);
    }
};

template <class Format> class Windows<Format, true> {
  public:
    explicit FFK_DEVICE Windows(const Args &args) : slots_(args.slots) {}

    FFK_DEVICE unsigned bytes() const { return slots_.window_bytes; }
    FFK_DEVICE uint64_t at(unsigned step) const { return uint64_t{step} * bytes(); }

    FFK_DEVICE HeaderPlace place(unsigned row, int base) const {
        const int slot = static_cast<int>((4 * row + index_in_quad()) >> slots_.shift);
        return {base + 2 * slot, base + static_cast<int>(slots_.zeros_at) + slot};
    }

    FFK_DEVICE typename Format::Header load(const char *headers, HeaderPlace place,
                                            unsigned) const {
        return {load_bits(headers + place.scale, 2),
                slots_.has_zeros ? load_bits(headers + place.zero, 1) : 1u << (Format::kBits - 1)};
    }

    FFK_DEVICE formats::Factors factors(typename Format::Header header, int, int) const {
        return {slots_.is_f16 ? formats::float_of_f16(header.scale)
                              : __uint_as_float(header.scale << 16),
                0.0f, header.zero};
    }

  private:
    const Args::Slots &slots_;
};

} // namespace ffk::packed
