#include "tests/host/api/profiler.h"

#include <nvtx3/nvToolsExt.h>

#include <cstring>
#include <utility>

namespace ffk_test {
namespace {

thread_local Ranges ranges;

// Other libraries in the process, such as cuBLASLt, have domains too.
char ffk_domain, other_domain;

nvtxDomainHandle_t create_domain(const char *name) {
    char *const domain = std::strcmp(name, "ffk") == 0 ? &ffk_domain : &other_domain;
    return reinterpret_cast<nvtxDomainHandle_t>(domain);
}

int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *range) {
    if (domain != create_domain("ffk"))
        return 0;
    const bool is_text = range->messageType == NVTX_MESSAGE_TYPE_ASCII;
    ranges.names.emplace_back(is_text ? range->message.ascii : "");
    return ranges.open++;
}

int pop(nvtxDomainHandle_t domain) {
    if (domain != create_domain("ffk"))
        return 0;
    if (ranges.open > 0)
        return --ranges.open;
    ranges.stray_ends++;
    return -1;
}

} // namespace

Ranges take_ranges() {
    return std::exchange(ranges, {});
}

} // namespace ffk_test

// NVTX calls this once for each library that uses it. It returns whether it succeeded.
extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
    const auto *callbacks =
        static_cast<const NvtxExportTableCallbacks *>(get_table(NVTX_ETID_CALLBACKS));
    NvtxFunctionTable slots = nullptr;
    unsigned count = 0;
    if (!callbacks || !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &slots, &count))
        return 0;
    const auto set = [&](NvtxCallbackIdCore2 id, auto *function) {
        *slots[id] = reinterpret_cast<NvtxFunctionPointer>(function);
    };
    set(NVTX_CBID_CORE2_DomainCreateA, ffk_test::create_domain);
    set(NVTX_CBID_CORE2_DomainRangePushEx, ffk_test::push);
    set(NVTX_CBID_CORE2_DomainRangePop, ffk_test::pop);
    return 1;
}
