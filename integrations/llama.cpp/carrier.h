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
    uint64_t writes_x; // ...after this call has put it there, unless an earlier one did.
    void *detour;      // If set, y is written here and then copied, as it overlaps an input.
};

// run_carrier() of hooks.h runs it.
ggml_tensor make_carrier(const Step &step, const Call &call);

} // namespace ffk_llama

#endif
