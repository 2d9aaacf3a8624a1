#include "tests/hardening/faults.h"

#include "tests/support/fixture.h"

namespace ffk_test {

bool Faults::strikes() {
    if (!armed_)
        return false;
    if (struck_)
        return lasting_;
    struck_ = countdown_-- == 0;
    return struck_;
}

void Faults::attempt(const std::function<ffk_status()> &step) {
    const bool struck_before = struck_;
    armed_ = !struck_before;
    ffk_status status = step();
    armed_ = false;
    if (struck_ && !struck_before) {
        EXPECT_TRUE(refused(status, FFK_ERROR_OUT_OF_MEMORY, "memory"));
        if (status != FFK_OK)
            status = step();
    }
    require(status);
}

int fail_each_allocation(const std::function<void(Faults &)> &scenario, int most) {
    int first = 0;
    for (; first < most && !testing::Test::HasFailure(); first++)
        for (const bool lasting : {false, true}) {
            SCOPED_TRACE(text("allocation %d fails%s", first, lasting ? ", and the rest" : ""));
            Faults faults(first, lasting);
            scenario(faults);
            if (!faults.has_struck())
                return first;
        }
    return first;
}

} // namespace ffk_test
