// The arguments of one run, in a device's memory.
#pragma once

#include "tests/support/operation.h"

namespace ffk_test {

// The input whose view y is.
enum class InPlace {
    no,
    x,
    residual,
    both
};

struct CallLayout {
    Layout x, y, residual;
    InPlace in_place = InPlace::no;
};

// Whose workspace a run takes. With views in pinned memory, each has plans of its own.
enum class Scratch {
    callers,
    streams
};

class Call {
  public:
    // For InPlace::both, the problem's residual must equal its x.
    Call(const Device &device, const Problem &problem, const CallLayout &layout = {});
    // The same for any operation. Of `y` only the type and the shape count.
    Call(const Device &device, const Matrix &x, const Matrix &residual, const Matrix &y,
         const CallLayout &layout);
    virtual ~Call();

    ffk_args args; // Valid as it stands, and tests may change it.

    PlacedMatrix &x() { return *x_; }
    PlacedMatrix &y() { return *y_; }

    // Poisons y, or restores the input that it overwrites.
    void reset();

    // Resets, runs and returns y.
    Matrix run(const OwnedOp &op) { return run(op, args); }

    // As run(). The caller's workspace is poisoned, guarded, and just the size that the plan needs.
    Matrix run_plan(const OwnedOp &op, int32_t plan, Scratch scratch = Scratch::callers);
    ffk_plan_info explain_plan(const OwnedOp &op, int32_t plan, Scratch scratch) const;

    // Throws if an input other than y has changed.
    virtual void check_inputs() const;

  private:
    Matrix run(const OwnedOp &op, const ffk_args &planned);

    Device device_;
    CallLayout layout_;
    Matrix x_values_, residual_values_;
    std::shared_ptr<PlacedMatrix> x_, residual_, y_;
    std::unique_ptr<Buffer> workspace_;
};

} // namespace ffk_test
