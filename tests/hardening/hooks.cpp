#include "tests/hardening/hooks.h"

namespace ffk_test {

Hooks::Hooks(const Device &device, Faults *faults)
    : device_(device.with_new_stream()), faults_(faults) {}

Hooks::~Hooks() {
    EXPECT_EQ(live_.size(), 0U) << "allocations were never released";
}

void *Hooks::allocate(void *user, ffk_memory memory, size_t bytes, size_t alignment, void *) {
    Hooks &self = *static_cast<Hooks *>(user);
    const std::lock_guard lock(self.mutex_);
    self.requests++;
    if (self.faults_ && self.faults_->strikes())
        return nullptr;
    const Device &source = memory == FFK_MEMORY_HOST ? self.host_ : self.device_;
    auto buffer = std::make_unique<Buffer>(source, bytes, memory);
    source.synchronize();
    void *pointer = buffer->data();
    EXPECT_EQ(reinterpret_cast<uintptr_t>(pointer) % alignment, 0U);
    self.live_[pointer] = {memory, std::move(buffer)};
    self.device_bytes += memory == FFK_MEMORY_DEVICE ? bytes : 0;
    return pointer;
}

void Hooks::release(void *user, ffk_memory memory, void *pointer, size_t bytes) {
    Hooks &self = *static_cast<Hooks *>(user);
    const std::lock_guard lock(self.mutex_);
    const auto entry = self.live_.extract(pointer);
    ASSERT_TRUE(entry) << "a pointer was released that is not live";
    const auto &[given_memory, buffer] = entry.mapped();
    EXPECT_EQ(memory, given_memory);
    EXPECT_EQ(bytes, buffer->size());
    EXPECT_NO_THROW(buffer->check_guards(buffer->size()));
    self.device_bytes -= memory == FFK_MEMORY_DEVICE ? bytes : 0;
}

int HookedTest::fail_each_hook(const std::function<void(Faults &, const Device &)> &scenario,
                               int most) {
    return fail_each_allocation(
        [&](Faults &faults) {
            Hooks hooks(device, &faults);
            scenario(faults, open({.allocator = &hooks.table, .threads = 2}));
        },
        most);
}

OwnedOp attempt_op(Faults &faults, const Device &device,
                   const std::function<ffk_status(ffk_op **)> &create) {
    ffk_op *op = nullptr;
    faults.attempt([&] {
        const ffk_status status = create(&op);
        EXPECT_EQ(op != nullptr, status == FFK_OK);
        return status;
    });
    return OwnedOp(device, op);
}

} // namespace ffk_test
