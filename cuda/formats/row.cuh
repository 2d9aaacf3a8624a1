// A format's row of the table in core/formats.h, as constants for templates.
#pragma once

#include "cuda/values.cuh"

namespace ffk::formats {

template <ffk_type kType> struct Row;

#define FFK_ROW(ID, name, values, bytes, align, code, bits, group, offset, ...)                    \
    template <> struct Row<FFK_TYPE_##ID> {                                                        \
        static constexpr ffk_type kType = FFK_TYPE_##ID;                                           \
        static constexpr ffk_code kCode = FFK_CODE_##code;                                         \
        static constexpr int kValues = values, kBytes = bytes, kAlignment = align, kBits = bits,   \
                             kGroup = group;                                                       \
        static constexpr bool kHasOffset = offset, kIsBlock = ffk_is_block(kType),                 \
                              kIsGrouped = ffk_is_grouped(kType);                                  \
    };
FFK_QUANTISED_FORMATS(FFK_ROW)
#undef FFK_ROW

} // namespace ffk::formats
