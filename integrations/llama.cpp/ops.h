// The operations of ffk that compute steps. They borrow packed weights, and hold no device memory.
#ifndef FFK_LLAMA_OPS_H
#define FFK_LLAMA_OPS_H

#include "match.h"

#include <array>
#include <map>
#include <memory>
#include <string>

namespace ffk_llama {

class Ops {
  public:
    // A step gets the same operation in every graph that has it.
    const ffk_op *get(ffk_stream *stream, const Step &step);

    // Such as "32 FFNs, 0 routed blocks and 129 other products, with 4403.5 MiB of weights".
    std::string summary() const;

  private:
    using Key = std::array<uint64_t, 15>;
    struct Destroy {
        void operator()(ffk_op *op) const { ffk_op_destroy(op); }
    };

    std::map<Key, std::unique_ptr<ffk_op, Destroy>> ops_;
};

} // namespace ffk_llama

#endif
