// Kernels that stand for the caller's own. Each lets a dependent launch begin at once, and only
// then does its work, so whatever touches memory before it has waited is caught.
#pragma once

#include "tests/host/gpu/runtime.h"

namespace ffk_test {

// Copies after a millisecond.
void copy_late(cudaStream_t stream, void *to, const void *from, size_t bytes);

// Fills the scratch, pauses, adds the number of bytes that have changed to `damage`, and leaves
// 0xFF behind.
void use_scratch(cudaStream_t stream, void *scratch, size_t bytes, unsigned *damage);

// Runs until the host sets the pinned flag, or for five seconds.
void wait_for_flag(cudaStream_t stream, const volatile int *flag);

} // namespace ffk_test
