#include "tests/hardening/meter.h"

#include <gtest/gtest.h>
#include <jansson.h>

#include <bit>
#include <cerrno>
#include <cstring>

namespace ffk_test {
namespace {

thread_local Meter *current;

template <typename Allocate> void *metered(size_t size, Allocate allocate, bool may_refuse = true) {
    if (!current)
        return allocate();
    return current->grants(size, may_refuse) ? current->note(allocate()) : nullptr;
}

} // namespace

// The compiler and the linker choose these names: see CMakeLists.txt.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size);
void *__real_strdup(const char *text);
void __real_free(void *pointer);

void __sanitizer_cov_trace_pc() {
    if (current)
        current->blocks++;
}

void *__wrap_malloc(size_t size) {
    return metered(size, [&] { return __real_malloc(size); });
}

void *__wrap_calloc(size_t count, size_t size) {
    return metered(count * size, [&] { return __real_calloc(count, size); });
}

void *__wrap_realloc(void *old, size_t size) {
    return metered(size, [&] {
        if (current)
            current->forget(old);
        return __real_realloc(old, size);
    });
}

void *__wrap_strdup(const char *text) {
    return metered(std::strlen(text) + 1, [&] { return __real_strdup(text); });
}

void __wrap_free(void *pointer) {
    if (current)
        current->forget(pointer);
    __real_free(pointer);
}
}
// NOLINTEND(bugprone-reserved-identifier)

Meter::Meter(Faults *faults) : faults_(faults) {
    // Jansson misreads or overruns a token if its buffer cannot double, as docs/limits.md says. So
    // it is never refused the sizes that the buffer grows to.
    const auto for_jansson = [](size_t size) {
        const bool may_be_token = size >= 32 && std::has_single_bit(size);
        return metered(size, [&] { return __real_malloc(size); }, !may_be_token);
    };
    json_set_alloc_funcs(for_jansson, __wrap_free);
    current = this;
}

Meter::~Meter() {
    current = nullptr;
    EXPECT_EQ(live_.size(), 0U) << "allocations were never freed";
}

bool Meter::grants(size_t size, bool may_refuse) {
    allocations++;
    bytes += static_cast<int64_t>(size);
    if (!may_refuse || !faults_ || !faults_->strikes())
        return true;
    errno = ENOMEM;
    return false;
}

void *Meter::note(void *pointer) {
    if (pointer && faults_)
        live_.insert(pointer);
    return pointer;
}

} // namespace ffk_test
