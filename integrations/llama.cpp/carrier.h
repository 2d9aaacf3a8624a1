// A carrier is a node that stands for a step in the graph that ggml runs. ggml gives it its turn
// on the stream, and captures it like any other. It captures again when a node's bytes change, so a
// carrier holds all that its launches depend on.
#ifndef FFK_LLAMA_CARRIER_H
#define FFK_LLAMA_CARRIER_H

#include "match.h"

namespace ffk_llama {

struct Call {
    const ffk_op *op;
    ffk_stream *stream;
    uint64_t epoch;    // Of the weights. The address of `op` alone could recur.
    void *shared_x;    // If set, x is read from here, as bf16...
    uint32_t writes_x; // ...after this call has put it there, unless an earlier one did.
    uint32_t epsilon;  // The bits of that of a norm which it applies on the way.
    void *detour;      // If set, y is written here and then copied, as it overlaps an input.
};

// run_carrier() of hooks.h runs it. With `shared_norm`, it stands for that too, and writes its
// result to call.shared_x alone.
ggml_tensor make_carrier(const Step &step, Call call, const std::optional<Step> &shared_norm);

} // namespace ffk_llama

#endif
