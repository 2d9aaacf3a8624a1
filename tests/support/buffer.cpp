#include "tests/support/buffer.h"

#include "tests/support/text.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>

namespace ffk_test {
namespace {

constexpr size_t guard_bytes = 1024;

// Points to `size` bytes that end where an unreadable page begins.
std::shared_ptr<void> map_before_fence(size_t size) {
    const size_t page = sysconf(_SC_PAGESIZE);
    const size_t usable = (size + page - 1) / page * page;
    void *base = mmap(nullptr, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED || (usable > 0 && mprotect(base, usable, PROT_READ | PROT_WRITE) != 0))
        throw std::runtime_error(text("cannot map %zu bytes", size));
    return {static_cast<uint8_t *>(base) + usable - size,
            [=](void *) { munmap(base, usable + page); }};
}

std::shared_ptr<void> allocate(const Device &device, ffk_memory memory, size_t size) {
    ffk_buffer *buffer = nullptr;
    require(ffk_buffer_create(device.context(), memory, size, &buffer));
    return {ffk_buffer_data(buffer), [=](void *) { ffk_buffer_destroy(buffer); }};
}

} // namespace

Buffer::Buffer(Device device, size_t size, ffk_memory memory, bool exact)
    : device_(std::move(device)), size_(size), guard_(exact ? 0 : guard_bytes) {
    allocation_ = exact && !device_.is_gpu() ? map_before_fence(size)
                                             : allocate(device_, memory, size + 2 * guard_);
    data_ = static_cast<uint8_t *>(allocation_.get()) + guard_;
    fill_with_poison(size);
}

Buffer::~Buffer() {
    ffk_stream_synchronize(device_.stream());
}

void Buffer::write(const std::vector<uint8_t> &bytes, size_t offset) {
    if (!bytes.empty())
        require(ffk_copy(device_.stream(), data_ + offset, bytes.data(), bytes.size()));
    device_.synchronize();
}

std::vector<uint8_t> Buffer::read(size_t offset, size_t size) const {
    std::vector<uint8_t> bytes(size);
    if (size > 0)
        require(ffk_copy(device_.stream(), bytes.data(), data_ + offset, size));
    device_.synchronize();
    return bytes;
}

// One piece comes from the host, and copies on the device double it.
void Buffer::fill_with_poison(size_t size) {
    static const std::vector<uint8_t> seed(64 << 10, poison);
    uint8_t *const start = data_ - guard_;
    const size_t total = size + 2 * guard_;
    for (size_t done = 0; done < total;) {
        const size_t piece = std::min(total - done, done == 0 ? seed.size() : done);
        require(ffk_copy(device_.stream(), start + done, done == 0 ? seed.data() : start, piece));
        done += piece;
    }
}

void Buffer::check_guards(size_t size) const {
    if (guard_ == 0)
        return;
    std::vector<uint8_t> guards(2 * guard_);
    require(ffk_copy(device_.stream(), &guards[0], data_ - guard_, guard_));
    require(ffk_copy(device_.stream(), &guards[guard_], data_ + size, guard_));
    device_.synchronize();
    for (size_t i = 0; i < guards.size(); i++)
        if (guards[i] != poison)
            throw std::runtime_error(text("a buffer of %zu bytes was written at byte %ld", size,
                                          int64_t(i < guard_ ? i : i + size) - int64_t(guard_)));
}

} // namespace ffk_test
