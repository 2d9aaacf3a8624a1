// Where each bit of a packed matrix lies. core/packed.h has the bands, steps and windows.
//
// A band has four strips of 8 rows. Lane 4g + t of a warp holds row g of a strip, and of each 8
// columns the pair 2t and 2t + 1, which is what mma and wgmma want of their first operand. A step
// has 16 such pairs for a lane, in kBits words. The first four words of all lanes, or two of
// fewer, make one plane and the rest a second, so that a warp's loads are contiguous.
#pragma once

#include "cuda/formats/codes.cuh"
#include "cuda/formats/decoders.cuh"
#include "cuda/formats/readers.cuh"

namespace ffk::formats {

constexpr int kStripRows = 8, kStrips = FFK_PACKED_ROWS / kStripRows, kStepPairs = 16;
constexpr int kStepGroups = FFK_PACKED_COLS / kGroupValues;
constexpr uint32_t kEachHalf = 0x00010001;

// ---- Pairs in words. `two` has the even column's code in its low half, and the odd one's in its
// high half. `words` is anything that can be indexed. ---------------------------------------------

// The low halves of the words are one string of bits, and so are the high halves. A shift and a
// mask then give a pair. Signed codes are stored with 128 added.
template <int kBits, bool kSigned> struct IntegerPairs {
    static constexpr uint32_t kFlip = kSigned ? 128 * kEachHalf : 0;

    static FFK_DEVICE uint32_t low_bits(int count) { return ((1u << count) - 1) * kEachHalf; }

    static FFK_DEVICE void insert(uint32_t (&words)[kBits], int pair, uint32_t two) {
        const int word = pair * kBits / 16, shift = pair * kBits % 16,
                  fits = min(16 - shift, kBits);
        two ^= kFlip;
        words[word] |= (two & low_bits(fits)) << shift;
        if (fits < kBits)
            words[word + 1] |= two >> fits & low_bits(kBits - fits);
    }

    template <class Words> static FFK_DEVICE uint32_t stored(const Words &words, int pair) {
        const int word = pair * kBits / 16, shift = pair * kBits % 16,
                  fits = min(16 - shift, kBits);
        if (kBits == 8 && shift > 0)
            return __byte_perm(words[word], 0, 0x4341);
        const uint32_t low = words[word] >> shift & low_bits(fits);
        return fits < kBits ? low | (words[word + 1] << fits & (low_bits(kBits) ^ low_bits(fits)))
                            : low;
    }

    template <class Words> static FFK_DEVICE uint32_t extract(const Words &words, int pair) {
        return stored(words, pair) ^ kFlip;
    }
};

// A bf16 wants an e2m1 code's sign in bit 15 and the rest from bit 6 on. The four pairs of a word
// lie where the fewest instructions take them there.
struct E2m1Pairs {
    static FFK_DEVICE int size_at(int pair) { return 0x9036 >> pair % 4 * 4 & 15; }
    static FFK_DEVICE int sign_at(int pair) { return 0xedcf >> pair % 4 * 4 & 15; }

    static FFK_DEVICE void insert(uint32_t (&words)[4], int pair, uint32_t two) {
        words[pair / 4] |= (two & 7 * kEachHalf) << size_at(pair) | (two >> 3 & kEachHalf)
                                                                        << sign_at(pair);
    }

    template <class Words> static FFK_DEVICE uint32_t extract(const Words &words, int pair) {
        const uint32_t word = words[pair / 4];
        return (word >> size_at(pair) & 7 * kEachHalf) | (word >> sign_at(pair) & kEachHalf) << 3;
    }

    // As a bf16 that is 2^126 times too small, subnormals included. A product makes two shifts.
    static FFK_DEVICE uint32_t tiny_bf16(const uint32_t (&words)[4], int pair) {
        const uint32_t word = words[pair / 4];
        const uint32_t moved = pair % 4 == 0   ? word
                               : pair % 4 == 1 ? word << 3
                               : pair % 4 == 2 ? (word & 0x2007 * kEachHalf) * 0x44
                                               : (word >> 3 & 0x09c0 * kEachHalf) * 0x11;
        return moved & 0x81c0 * kEachHalf;
    }
};

// The instruction that converts e4m3 takes two neighbouring bytes.
struct E4m3Pairs {
    static FFK_DEVICE void insert(uint32_t (&words)[8], int pair, uint32_t two) {
        words[pair / 2] |= __byte_perm(two, 0, 0x4420) << pair % 2 * 16;
    }

    template <class Words> static FFK_DEVICE uint32_t extract(const Words &words, int pair) {
        return __byte_perm(words[pair / 2], 0, pair % 2 == 0 ? 0x4140 : 0x4342);
    }

    // As a bf16 that is 2^120 times too small, subnormals included, and 480 times that for NaN.
    static FFK_DEVICE uint32_t tiny_bf16(const uint32_t (&words)[8], int pair) {
        return bytes_or_signs(words[pair / 2], 0, pair % 2 == 0 ? 0x9180 : 0xb3a2) * 16 &
               0x87f0 * kEachHalf;
    }
};

// One look-up serves the four nibbles of half a word. Its even bytes are one pair, and its odd ones
// the next.
struct TablePairs {
    static FFK_DEVICE int shift_of(int pair) { return pair / 2 % 2 * 16 + pair % 2 * 4; }

    static FFK_DEVICE void insert(uint32_t (&words)[4], int pair, uint32_t two) {
        words[pair / 4] |= __byte_perm(two, 0, 0x4420) << shift_of(pair);
    }

    template <class Words> static FFK_DEVICE uint32_t extract(const Words &words, int pair) {
        return __byte_perm(words[pair / 4] >> shift_of(pair) & 0x0f0f, 0, 0x4140);
    }

    // The table's values, with 128 added.
    static FFK_DEVICE uint32_t stored(const uint32_t (&words)[4], int pair) {
        const uint32_t four = look_up(words[pair / 4], pair / 2 % 2),
                       odd = __byte_perm(four, 0, 0x4341);
        // A product in place of a mask, since the look-ups keep the integer pipe busy.
        return pair % 2 == 0 ? four - odd * 256 : odd;
    }
};

template <ffk_code kCode, int kBits, bool kSigned> struct PairsOf;
template <> struct PairsOf<FFK_CODE_TABLE, 4, false> : TablePairs {};
template <int kBits, bool kSigned>
struct PairsOf<FFK_CODE_INTEGER, kBits, kSigned> : IntegerPairs<kBits, kSigned> {};
template <> struct PairsOf<FFK_CODE_FLOAT, 4, false> : E2m1Pairs {};
template <> struct PairsOf<FFK_CODE_FLOAT, 8, false> : E4m3Pairs {};

// ---- Words and headers in a band. Offsets count bytes. ------------------------------------------

template <class Format> struct Packed {
    using Pairs = PairsOf<Format::kCode, Format::kBits, Format::kSigned>;

    static constexpr int kWords = Format::kBits, kFirstWords = kWords < 4 ? 2 : 4,
                         kRestWords = kWords - kFirstWords;
    static constexpr int kCodeBytes = ffk_packed_code_bytes(Format::kType);
    static constexpr int kUnitSteps = ffk_packed_unit_cols(Format::kType) / FFK_PACKED_COLS;
    static constexpr int kUnitBlocks = kUnitSteps * FFK_PACKED_COLS / Format::kValues; // Of a row.
    static constexpr int kHeaderBytes = Format::kBytes - Format::kValues * Format::kBits / 8;
    // Both leave out the slots of a format that is no block.
    static constexpr int kUnitBytes = FFK_PACKED_ROWS * kUnitBlocks * Format::kBytes;
    static constexpr int kWindowBytes = kUnitBytes - (kUnitSteps - 1) * kCodeBytes;
    static_assert(kUnitSteps <= 2 && kWindowBytes % FFK_PACKED_ALIGNMENT == 0);

    static FFK_DEVICE bool is_second(unsigned step) { return step % kUnitSteps == 1; }

    // From the start of the band.
    static FFK_DEVICE uint64_t window_at(unsigned step) {
        return uint64_t{step / kUnitSteps} * kUnitBytes + (is_second(step) ? kCodeBytes : 0);
    }

    static FFK_DEVICE uint64_t window_at(unsigned step, const ffk_matrix &matrix) {
        return Format::kIsBlock ? window_at(step) : uint64_t{step} * ffk_window_bytes(&matrix);
    }

    // From the start of the window.
    static FFK_DEVICE unsigned codes_at(unsigned step) {
        return is_second(step) ? kWindowBytes - kCodeBytes : 0;
    }
    static FFK_DEVICE unsigned headers_at(unsigned step) {
        return is_second(step) ? 0 : kCodeBytes;
    }

    // From the start of the codes. `slot` is 32 * strip + lane, and so 4 * row + t.
    static FFK_DEVICE unsigned word_at(unsigned slot, int word) {
        constexpr unsigned kFirstPlane = kStrips * kWarpSize * kFirstWords * 4;
        return word < kFirstWords ? (slot * kFirstWords + word) * 4
                                  : kFirstPlane + (slot * kRestWords + word - kFirstWords) * 4;
    }

    // Which group of its block a group of the step is.
    static FFK_DEVICE int group_in_block(unsigned step, unsigned group) {
        return static_cast<int>((step % kUnitSteps * kStepGroups + group) %
                                (Format::kValues / kGroupValues));
    }

    // From the start of the headers, that of the block which holds one of the step's groups.
    static FFK_DEVICE unsigned header_at(unsigned row, unsigned group) {
        return (row * kUnitBlocks + group * kGroupValues / Format::kValues) * kHeaderBytes;
    }

    static FFK_DEVICE typename Format::Header load_header(const char *header, int group_in_block) {
        constexpr int kAligned = kHeaderBytes % 8 == 0 ? 8 : Format::kAlignment;
        const auto *block = reinterpret_cast<const uint8_t *>(header) - Format::kHeaderAt;
        if constexpr (Format::kHeaderAt + kHeaderBytes > Format::kBytes)
            return Format::header(WrappedHeader{{block}}, group_in_block);
        else
            return Format::header(BlockAt<kAligned>{block}, group_in_block);
    }

    // Where in its block a byte of a header lies.
    static FFK_DEVICE int place_in_block(int byte) {
        return (Format::kHeaderAt + byte) % Format::kBytes;
    }

  private:
    struct WrappedHeader {
        BlockAt<Format::kAlignment> block;

        FFK_DEVICE uint32_t two(int at) const {
            return block.two(at < Format::kHeaderAt ? at + Format::kBytes : at);
        }
    };
};

// The slot of one weight of a matrix that holds its scales.
struct Slot {
    char *scale, *zero;
};

FFK_DEVICE Slot slot_at(const ffk_matrix &matrix, int64_t row, int64_t col) {
    const ffk_slots slots = ffk_slots_of(&matrix);
    const int codes = ffk_packed_code_bytes(matrix.type),
              own = static_cast<int>(row % FFK_PACKED_ROWS);
    char *const first =
        row_of(matrix, row - own) + col / FFK_PACKED_COLS * (codes + slots.bytes) + codes;
    const int64_t index = own * slots.per_row + col % FFK_PACKED_COLS / slots.cols;
    return {first + index * slots.scale_bytes, first + slots.zeros_at + index};
}

// One piece of a packed matrix in global memory, for the kernels that take any layout.
template <class Format> class PackedPiece {
    using Layout = Packed<Format>;

  public:
    FFK_DEVICE PackedPiece(const ffk_matrix &matrix, int64_t row, unsigned col)
        : row_(row % FFK_PACKED_ROWS), step_(col / FFK_PACKED_COLS),
          pair_(col % FFK_PACKED_COLS / kPiece),
          window_(row_of(matrix, row - row_) + Layout::window_at(step_, matrix)) {}

    FFK_DEVICE uint2 codes() const {
        uint32_t two[4];
#pragma unroll
        for (unsigned t = 0; t < 4; t++)
            two[t] =
                Layout::Pairs::extract(SlotWords{window_ + Layout::codes_at(step_), 4 * row_ + t},
                                       static_cast<int>(pair_));
        return {__byte_perm(two[0], two[1], 0x6420), __byte_perm(two[2], two[3], 0x6420)};
    }

    FFK_DEVICE int group() const { return Layout::group_in_block(step_, pair_ / 4); }
    FFK_DEVICE const char *header() const {
        return window_ + Layout::headers_at(step_) + Layout::header_at(row_, pair_ / 4);
    }

  private:
    struct SlotWords {
        const char *codes;
        unsigned slot;

        FFK_DEVICE uint32_t operator[](int word) const {
            return *reinterpret_cast<const uint32_t *>(codes + Layout::word_at(slot, word));
        }
    };

    unsigned row_, step_, pair_;
    const char *window_;
};

} // namespace ffk::formats
