#include "tests/support/call.h"

#include <stdexcept>

namespace ffk_test {

Call::Call(const Device &device, const Problem &problem, const CallLayout &layout)
    : Call(device, problem.x, problem.residual,
           Matrix(problem.y_type, problem.x.rows, problem.layer.outputs()), layout) {}

Call::Call(const Device &device, const Matrix &x, const Matrix &residual, const Matrix &y,
           const CallLayout &layout)
    : device_(device), layout_(layout), x_values_(x), residual_values_(residual) {
    const auto place = [&](const Matrix &matrix, Layout where) {
        return std::make_shared<PlacedMatrix>(device, matrix, where, where.of_companions());
    };
    x_ = place(x, layout.x);
    if (residual)
        residual_ = layout.in_place == InPlace::both ? x_ : place(residual, layout.residual);
    if (layout.in_place == InPlace::no)
        y_ = place(poisoned(y.type, y.rows, y.cols), layout.y);
    else
        y_ = layout.in_place == InPlace::residual ? residual_ : x_;
    args = {FFK_SIZED(ffk_args), .x = &x_->view, .y = &y_->view,
            .residual = residual_ ? &residual_->view : nullptr};
}

Call::~Call() = default;

void Call::reset() {
    if (layout_.in_place == InPlace::no)
        y_->fill_with_poison();
    else
        y_->write(y_ == x_ ? x_values_ : residual_values_);
}

Matrix Call::run(const OwnedOp &op, const ffk_args &planned) {
    reset();
    require(ffk_run(op.get(), device_.stream(), &planned));
    return y_->read();
}

ffk_plan_info Call::explain_plan(const OwnedOp &op, int32_t plan, Scratch scratch) const {
    alignas(256) static uint8_t never_read;
    ffk_args planned = args;
    planned.plan = plan;
    planned.workspace = scratch == Scratch::callers ? &never_read : nullptr;
    planned.workspace_bytes = 0;
    return op.explain(planned);
}

// Without fresh poison, what the plan before left in the workspace could stand in for a bad step.
Matrix Call::run_plan(const OwnedOp &op, int32_t plan, Scratch scratch) {
    ffk_args planned = args;
    planned.plan = plan;
    if (scratch == Scratch::streams)
        return run(op, planned);
    const size_t bytes = explain_plan(op, plan, scratch).workspace_bytes;
    const int64_t tokens = (args.expert_ids ? args.expert_ids : args.x)->rows;
    if (bytes > op.workspace_bytes(tokens))
        throw std::runtime_error("the plan needs more than ffk_op_workspace_bytes() reports");
    // An exact buffer on a CPU is aligned only as far as its size is.
    const bool exact = layout_.y.exact && (device_.is_gpu() || bytes % 256 == 0);
    if (!workspace_ || workspace_->size() < bytes || layout_.y.exact)
        workspace_ = std::make_unique<Buffer>(device_, bytes, FFK_MEMORY_DEVICE, exact);
    else
        workspace_->fill_with_poison(bytes);
    planned.workspace = workspace_->data();
    planned.workspace_bytes = bytes;

    Matrix y = run(op, planned);
    workspace_->check_guards(bytes);
    return y;
}

void Call::check_inputs() const {
    if (x_ != y_ && x_->read().bytes != x_values_.bytes)
        throw std::runtime_error("x was written");
    if (residual_ && residual_ != y_ && residual_->read().bytes != residual_values_.bytes)
        throw std::runtime_error("the residual was written");
}

} // namespace ffk_test
