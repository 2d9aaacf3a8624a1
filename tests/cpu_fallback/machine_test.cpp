// How many threads a context gets by default. Quotas are read from made-up cgroup trees.
#include "cpu_fallback/machine.h"
#include "tests/cpu_fallback/cpu.h"

#include <filesystem>
#include <fstream>
#include <sched.h>
#include <thread>
#include <unistd.h>

namespace ffk_test {
namespace {

constexpr int64_t no_quota = INT64_MAX;

class Container : public testing::Test {
  protected:
    ~Container() override { std::filesystem::remove_all(folder); }

    void append(const std::string &name, const std::string &line) const {
        const std::filesystem::path path = folder + name;
        std::filesystem::create_directories(path.parent_path());
        std::ofstream(path, std::ios::app) << line << "\n";
    }

    void mount(const std::string &root, const std::string &point, const std::string &kind) const {
        append("mountinfo", "37 36 0:33 " + root + " " + folder + point + " rw shared:9 - " + kind);
    }

    void mount_v2(const std::string &cgroup) const {
        append("cgroup", "0::" + cgroup);
        mount("/", "v2", "cgroup2 cgroup2 rw");
    }

    void set_v1_quota(const std::string &cgroup, const std::string &quota) const {
        append(cgroup + "/cpu.cfs_quota_us", quota);
        append(cgroup + "/cpu.cfs_period_us", "100000");
    }

    int64_t quota() const { return ffk_cpu_cgroup_quota(cgroup.c_str(), mountinfo.c_str()); }

    const std::string folder = testing::TempDir() + "ffk_cgroup_" + std::to_string(getpid()) + "/";
    const std::string cgroup = folder + "cgroup", mountinfo = folder + "mountinfo";
};

TEST_F(Container, AQuotaOfTwoAllowsAtMostTwoThreads) {
    mount_v2("/");
    append("v2/cpu.max", "200000 100000");
    EXPECT_EQ(quota(), 2);
    EXPECT_LE(ffk_cpu_allowed_threads(cgroup.c_str(), mountinfo.c_str()), 2);
}

TEST_F(Container, APartOfAProcessorAllowsOneThread) {
    mount_v2("/");
    append("v2/cpu.max", "25000 100000");
    EXPECT_EQ(quota(), 1);
    EXPECT_EQ(ffk_cpu_allowed_threads(cgroup.c_str(), mountinfo.c_str()), 1);
}

TEST_F(Container, TheTightestParentCountsRoundedDown) {
    mount_v2("/pods/pod/app");
    append("v2/pods/cpu.max", "800000 100000");
    append("v2/pods/pod/cpu.max", "175000 50000");
    append("v2/pods/pod/app/cpu.max", "max 100000");
    append("v2/pods/other/cpu.max", "100000 100000");
    EXPECT_EQ(quota(), 3);
}

TEST_F(Container, V1BesideOtherControllers) {
    append("cgroup", "3:cpuset:/small\n2:cpuacct,cpu:/job\n1:name=systemd:/small");
    mount_v2("/");
    mount("/", "cpuset", "cgroup cgroup rw,cpuset");
    mount("/", "cpu", "cgroup cgroup rw,cpuacct,cpu");
    set_v1_quota("cpu", "-1");
    set_v1_quota("cpu/job", "400000");
    set_v1_quota("cpu/small", "100000");
    set_v1_quota("cpuset/job", "100000");
    EXPECT_EQ(quota(), 4);
}

TEST_F(Container, AMountThatShowsPartOfTheHierarchy) {
    append("cgroup", "1:cpu:/docker/a\\x2db/inner");
    mount("/docker/a\\134x2db", "my\\040cpu", "cgroup cgroup rw,cpu");
    mount("/docker/a", "stranger", "cgroup cgroup rw,cpu");
    set_v1_quota("my cpu/inner", "200000");
    set_v1_quota("stranger", "100000");
    EXPECT_EQ(quota(), 2);
}

TEST_F(Container, MissingOrBrokenFilesMeanNoQuota) {
    EXPECT_EQ(quota(), no_quota);
    append("mountinfo", "\n - \n1 2 - cgroup2\n1 2 3 / - cgroup\n1 2 3 / /none rw - cgroup");
    append("cgroup", "\n0\n0:");
    mount_v2("/");
    append("v2/cpu.max", "200000 0");
    EXPECT_EQ(quota(), no_quota);
}

TEST_F(Container, TheTightestLimitOnMemoryCounts) {
    const auto memory = [&] { return ffk_cpu_cgroup_memory(cgroup.c_str(), mountinfo.c_str()); };
    mount_v2("/pod/app");
    append("v2/pod/app/memory.max", "max");
    EXPECT_EQ(memory(), no_quota);
    append("v2/pod/memory.max", "3000000000");
    EXPECT_EQ(memory(), 3000000000);
    append("v2/pod/app/memory.high", "2000000000");
    EXPECT_EQ(memory(), 2000000000);

    append("cgroup", "4:memory:/job");
    mount("/", "memory", "cgroup cgroup rw,memory");
    append("memory/job/memory.limit_in_bytes", "1000000");
    EXPECT_EQ(memory(), 1000000);
    EXPECT_EQ(quota(), no_quota);
}

TEST(Machine, TheAffinityMaskLimitsTheThreads) {
    std::jthread([] {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(sched_getcpu(), &one);
        ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
        EXPECT_EQ(info_of(open_cpu()).processors, 1);
    }).join();
}

TEST(Machine, IsDescribed) {
    const Device device = open_cpu();
    EXPECT_STRNE(info_of(device).name, "");
    EXPECT_GT(info_of(device).memory_bytes, 1 << 20);
    EXPECT_EQ(info_of(device).processors,
              ffk_cpu_allowed_threads("/proc/self/cgroup", "/proc/self/mountinfo"));
}

} // namespace
} // namespace ffk_test
