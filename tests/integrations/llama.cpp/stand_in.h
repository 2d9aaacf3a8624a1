// A ggml device that stands for the CUDA one, and is hooked in the same way. Its memory is not the
// host's as far as ggml knows, its kernels are the CPU's, and it replays a graph whose number it
// has just seen, as a CUDA graph would be.
#ifndef FFK_TESTS_LLAMA_STAND_IN_H
#define FFK_TESTS_LLAMA_STAND_IN_H

#include <ggml-backend.h>

ggml_backend_dev_t stand_in_device();

#endif
