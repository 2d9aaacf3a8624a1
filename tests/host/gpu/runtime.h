// Where the tests' own CUDA runtime meets the library's.
#pragma once

#include "tests/support/device.h"

#include <cuda_runtime_api.h>

#include <stdexcept>

namespace ffk_test {

inline void require_cuda(cudaError_t error) {
    if (error != cudaSuccess)
        throw std::runtime_error(cudaGetErrorString(error));
}

inline cudaStream_t native_stream(const Device &device) {
    return static_cast<cudaStream_t>(ffk_stream_get_native(device.stream()));
}

} // namespace ffk_test
