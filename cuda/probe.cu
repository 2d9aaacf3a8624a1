// Finds out whether the build has code for the current device. Every kernel is compiled for the
// same architectures, so an empty one speaks for all.
#include "cuda/launch.h"

namespace ffk {
namespace {

__global__ void probe() {}

} // namespace
} // namespace ffk

cudaError_t ffk_cuda_probe(bool *hopper) {
    cudaFuncAttributes attributes;
    const cudaError_t error = cudaFuncGetAttributes(&attributes, ffk::probe);
    *hopper = error == cudaSuccess && attributes.ptxVersion >= 90;
    return error;
}
