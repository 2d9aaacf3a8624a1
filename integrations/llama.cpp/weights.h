// Which memory holds packed weights. They are packed in place when ffk first multiplies by them,
// and unpacked in place before anything else reads or writes them.
#ifndef FFK_LLAMA_WEIGHTS_H
#define FFK_LLAMA_WEIGHTS_H

#include "tensors.h"

#include <ggml-backend.h>

#include <map>
#include <set>
#include <shared_mutex>

namespace ffk_llama {

// It lasts as long as the process, like ggml's own devices, since weights outlive back ends.
struct Device {
    ffk_context *context;
    ffk_stream *stream; // For packing.
    ffk_buffer *scratch = nullptr;
    std::set<ggml_backend_t> backends;
};

// Contexts on several threads may share a model. So whoever queues work on weights, or calls a
// const function, holds `mutex` shared. The other functions need it exclusively, and wait for the
// device before they move a byte.
class Weights {
  public:
    std::shared_mutex mutex;

    // Changes whenever packed weights cease to be, which ends all that was planned on them.
    uint64_t epoch() const { return epoch_; }

    bool is_packed(const ggml_tensor *tensor) const;
    bool is_barred(Range range) const;
    bool holds_packed(Range range) const;

    // Afterwards the tensor is either packed or barred.
    void pack(Device &device, const ggml_tensor *tensor);

    // A kernel of ggml's uses the range, so it is unpacked and never packed again.
    void bar(Range range);

    // Until ffk next multiplies by it.
    void unpack(Range range);

    // The range is a new buffer, so whatever lay there has been freed.
    void forget(Range range);

  private:
    struct Entry {
        Range range;
        Device *device; // Null if the range is barred.
        ffk_weights matrix;
    };
    using Entries = std::map<uintptr_t, Entry>; // By their ends. They never overlap.

    // The first entry that overlaps the range, or else the end.
    Entries::const_iterator find(Range range) const;

    Entries entries_;
    uint64_t epoch_ = 1;
};

Weights &all_weights();

} // namespace ffk_llama

#endif
