// The instantiations of the streaming kernel. Each format's are in a file of its own, and
// host/plan/streaming.c knows which exist.
#pragma once

#include "host/step.h"

namespace ffk::streaming {

struct Variant {
    ffk_type x_type; // FFK_TYPE_NONE ends a list.
    ffk_loader loader;
    int token_tile, depth;
    void (*function)(ffk_projection);
};

extern const Variant kBf16Variants[], kF16Variants[], kF32Variants[], kE4m3Variants[],
    kI8Variants[];

} // namespace ffk::streaming
