// A context and a stream on it. Copies share both, and the last one destroys them.
#pragma once

#include <ffk/ffk.h>

#include <memory>

namespace ffk_test {

// Throws the library's message unless the status is FFK_OK, which fails the test.
void require(ffk_status status);

using Event = std::shared_ptr<ffk_event>;

bool is_reached(const Event &event);

class Device {
  public:
    Device() = default;
    explicit Device(ffk_context_desc desc); // struct_size is filled in.

    Device with_new_stream() const;
    Event new_event() const;

    ffk_context *context() const { return context_.get(); }
    ffk_stream *stream() const { return stream_.get(); }
    bool is_gpu() const { return gpu_; }
    void synchronize() const { require(ffk_stream_synchronize(stream())); }

  private:
    std::shared_ptr<ffk_context> context_;
    std::shared_ptr<ffk_stream> stream_;
    bool gpu_ = false;
};

} // namespace ffk_test
