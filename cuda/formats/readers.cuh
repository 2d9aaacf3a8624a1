// The ways in which a decoder reads the bytes of a block.
#pragma once

#include "cuda/values.cuh"

namespace ffk::formats {

// kAlignment is all that the block's address promises: 1, 2 or 8.
template <int kAlignment> struct BlockAt {
    const uint8_t *bytes;

    FFK_DEVICE uint32_t one(int at) const { return bytes[at]; }
    FFK_DEVICE uint32_t two(int at) const {
        return kAlignment >= 2 ? *reinterpret_cast<const uint16_t *>(bytes + at)
                               : one(at) | one(at + 1) << 8;
    }
    FFK_DEVICE uint2 eight(int at, int lane_at, int shift) const {
        const auto word = [&](int i) {
            return two(at + lane_at + i) | two(at + lane_at + i + 2) << 16;
        };
        const uint2 words = kAlignment == 8 ? *reinterpret_cast<const uint2 *>(bytes + at + lane_at)
                                            : uint2{word(0), word(4)};
        return {words.x >> shift, words.y >> shift};
    }
};

// A block in shared memory, `offset` bytes after `start`. Unless it is aligned, whole words are
// read around it. If the offset is a constant, what depends on the alignment is worked out only
// once.
template <bool kAligned> struct SharedBlock {
    const uint8_t *start;
    int offset;

    FFK_DEVICE uint32_t one(int at) const { return start[offset + at]; }
    FFK_DEVICE uint32_t two(int at) const {
        return *reinterpret_cast<const uint16_t *>(start + offset + at);
    }

    FFK_DEVICE uint2 eight(int at, int lane_at, int shift) const {
        at += offset;
        if constexpr (kAligned) {
            const uint2 words = *reinterpret_cast<const uint2 *>(start + lane_at + at);
            return {words.x >> shift, words.y >> shift};
        } else {
            const uint8_t *near = start + lane_at + at % 4;
            const uint32_t skew = shared_address(near) % 4;
            const uint32_t *words = reinterpret_cast<const uint32_t *>(near - skew) + at / 4;
            return {__funnelshift_r(words[0], words[1], skew * 8 + shift),
                    __funnelshift_r(words[1], words[2], skew * 8 + shift)};
        }
    }
};

} // namespace ffk::formats
