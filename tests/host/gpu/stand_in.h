// A stand-in for the CUDA runtime and driver, on a machine with two cards. It runs no kernel. It
// records which device each call works on, by the runtime's rule: that of the thread's current
// context, or else device 0, whose primary context the call then creates.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <set>
#include <string>

namespace ffk_test {

struct StandIn {
    int driver_version = CUDART_VERSION; // 0: there is no driver.
    int compute_capability = 90;
    bool has_pools = true;
    cudaError_t kernel_error = cudaSuccess; // From loading a kernel.

    // The names of the calls that needed a context.
    std::set<std::string> calls_on[2];
    std::set<std::string> calls_heeding_captures; // Those made outside the relaxed capture mode.
};

struct ThreadState {
    CUcontext context = nullptr;
    CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

    bool operator==(const ThreadState &) const = default;
};

// One thread may use it at a time.
extern StandIn stand_in;
ThreadState &this_thread_state();
CUcontext primary_context(int device);

} // namespace ffk_test
