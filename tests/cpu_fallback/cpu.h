// What the tests of the CPU back end share.
#pragma once

#include "tests/support/case.h"
#include "tests/support/compare.h"

namespace ffk_test {

inline Device open_cpu(ffk_context_desc desc = {}) {
    desc.device = FFK_DEVICE_CPU;
    return Device(desc);
}

inline ffk_context_info info_of(const Device &device) {
    ffk_context_info info{FFK_SIZED(ffk_context_info)};
    require(ffk_context_get_info(device.context(), &info));
    return info;
}

// With a poisoned workspace, and the guards checked.
inline Matrix run(const Device &device, const Problem &problem, const Case &recipe = {}) {
    const Operation op(device, problem.layer, recipe.placement);
    return Call(device, problem, recipe.call).run_plan(op, 0);
}

} // namespace ffk_test
