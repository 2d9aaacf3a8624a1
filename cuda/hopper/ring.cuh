// A ring of stages in shared memory, between the warps that feed it and those that multiply. Each
// stage has an mbarrier that says it is filled, and one that says it is drained.
#pragma once

#include "core/kernels.h"
#include "cuda/hopper/ptx.cuh"

namespace ffk::hopper {

// A position in a ring, and how often it has gone round, modulo 2.
struct Cursor {
    unsigned stage = 0, lap = 0;
};

FFK_DEVICE char *align_to_swizzle(char *shared) {
    return shared + (-shared_address(shared) & (FFK_SWIZZLE_BYTES - 1));
}

class Ring {
  public:
    // `barriers` has room for 2 * FFK_RING_MAX_DEPTH.
    FFK_DEVICE Ring(uint64_t *barriers, char *memory, unsigned stage_bytes, unsigned depth)
        : barriers_(barriers), memory_(memory), stage_bytes_(stage_bytes), depth_(depth) {}

    // All threads call it, and then pass a barrier of the block. A stage is filled after `arrivals`
    // and the bytes that they announce, and drained after `releases`.
    FFK_DEVICE void initialise(int arrivals, int releases) const {
        if (threadIdx.x < depth_) {
            barrier_init(filled(threadIdx.x), arrivals);
            barrier_init(drained(threadIdx.x), releases);
            publish_barriers();
        }
    }

    FFK_DEVICE char *memory(unsigned stage) const { return memory_ + stage * stage_bytes_; }
    FFK_DEVICE uint64_t *filled(unsigned stage) const { return barriers_ + stage; }

    FFK_DEVICE void advance(Cursor &cursor) const {
        if (++cursor.stage == depth_) {
            cursor.stage = 0;
            cursor.lap ^= 1;
        }
    }

    // Calls copy(i, stage) for each i below `count`, as soon as the next stage is free.
    template <class Copy> FFK_DEVICE void fill(Cursor &cursor, unsigned count, Copy copy) const {
#pragma unroll 1
        for (unsigned i = 0; i < count; i++, advance(cursor)) {
            // On the first lap this asks for the phase before the first, and passes at once.
            barrier_wait(drained(cursor.stage), cursor.lap ^ 1);
            copy(i, cursor.stage);
        }
    }

    FFK_DEVICE void wait(Cursor cursor) const { barrier_wait(filled(cursor.stage), cursor.lap); }

    // For a stage that wgmma has read, on behalf of the whole warp.
    FFK_DEVICE void release(unsigned stage) const {
        if (lane_index() == 0)
            barrier_arrive(drained(stage));
    }

    // The same where `blocks` blocks of a cluster fill each other's rings, or where one fills its
    // own. All that does not depend on the stage is worked out once.
    class Releaser {
      public:
        FFK_DEVICE Releaser(const Ring &ring, unsigned blocks, unsigned own_rank)
            : first_(pinned(
                  address_in_block(ring.drained(0), own_rank + (lane_index() & (blocks - 1))))),
              arrives_(pinned(static_cast<unsigned>(lane_index()) < blocks ? 1u : 0u)) {}

        FFK_DEVICE void operator()(unsigned stage) const {
            barrier_arrive_in_block_if(arrives_, first_ + stage * 8);
        }

      private:
        uint32_t first_, arrives_;
    };

    // For a stage that each thread has read itself.
    FFK_DEVICE void release_own(unsigned stage) const { barrier_arrive(drained(stage)); }

  private:
    FFK_DEVICE uint64_t *drained(unsigned stage) const {
        return barriers_ + FFK_RING_MAX_DEPTH + stage;
    }

    uint64_t *barriers_;
    char *memory_;
    unsigned stage_bytes_, depth_;
};

} // namespace ffk::hopper
