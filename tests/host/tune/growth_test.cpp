// How the work on a tuning cache grows with its entries. It counts basic blocks, and needs no
// clock.
#include "tests/host/tune/lines.h"
#include "tests/host/tune/simulated.h"

#include <filesystem>
#include <unistd.h>

namespace {
thread_local int64_t blocks_run;
}

// The compiler chooses this name: see CMakeLists.txt.
extern "C" void __sanitizer_cov_trace_pc() { // NOLINT(bugprone-reserved-identifier)
    blocks_run++;
}

namespace ffk_test {
namespace {

// Of importing the entries, saving them to a new file, and saving them over themselves.
using Work = std::array<int64_t, 3>;

// The entries differ in one field, which `format` makes from their number.
Work work_for(int entries, const char *field, const char *format) {
    std::string lines;
    for (int i = 1; i <= entries; i++)
        lines += sealed(with_field(entry(), field, text(format, i)));
    const std::string path = testing::TempDir() + text("ffk-growth-%d.txt", getpid());
    const SimulatedGpu gpu;
    Work work{};
    blocks_run = 0;
    EXPECT_EQ(gpu.import(lines).taken, entries);
    work[0] = std::exchange(blocks_run, 0);
    for (int save = 1; save <= 2; save++) {
        require(ffk_tuning_save(gpu.device.context(), path.c_str()));
        work[save] = std::exchange(blocks_run, 0);
        EXPECT_EQ(std::filesystem::file_size(path), lines.size());
    }
    std::filesystem::remove(path);
    return work;
}

TEST(TuningGrowth, SixteenTimesTheEntriesAreSixteenTimesTheWork) {
    // Many layers, many batch sizes of one layer, and layers whose keys share their low bits.
    const std::pair<const char *, const char *> kinds[] = {
        {"layout", "%016x"}, {"tokens", "1%05d"}, {"layout", "%08x00000000"}};
    for (const auto &[field, format] : kinds) {
        const Work few = work_for(1000, field, format), many = work_for(16000, field, format);
        for (size_t i = 0; i < few.size(); i++) {
            EXPECT_GT(few[i], 1000);
            // A look-up takes four more steps in a tree that is 16 times as large.
            EXPECT_LT(many[i], 18 * few[i]) << "stage " << i << " with " << field << " " << format;
        }
    }
}

} // namespace
} // namespace ffk_test
