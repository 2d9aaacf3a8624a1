#include "tests/support/device.h"

#include "tests/support/text.h"

#include <stdexcept>

namespace ffk_test {

void require(ffk_status status) {
    if (status != FFK_OK)
        throw std::runtime_error(text("%s: %s", ffk_status_name(status), ffk_last_error()));
}

bool is_reached(const Event &event) {
    bool reached = false;
    require(ffk_event_poll(event.get(), &reached));
    return reached;
}

Device::Device(ffk_context_desc desc) : gpu_(desc.device == FFK_DEVICE_CUDA) {
    desc.struct_size = sizeof desc;
    ffk_context *context = nullptr;
    require(ffk_context_create(&desc, &context));
    context_.reset(context, ffk_context_destroy);
    stream_ = with_new_stream().stream_;
}

Device Device::with_new_stream() const {
    Device sibling = *this;
    ffk_stream *stream = nullptr;
    require(ffk_stream_create(context(), &stream));
    // Holding the context here makes it outlive the stream, in whatever order members are replaced.
    sibling.stream_.reset(stream, [context = context_](ffk_stream *finished) {
        ffk_stream_synchronize(finished);
        ffk_stream_destroy(finished);
    });
    return sibling;
}

Event Device::new_event() const {
    ffk_event *event = nullptr;
    require(ffk_event_create(context(), &event));
    return {event, [context = context_](ffk_event *finished) { ffk_event_destroy(finished); }};
}

} // namespace ffk_test
