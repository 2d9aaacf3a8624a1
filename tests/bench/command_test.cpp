// `ffk bench` on the CPU, with shapes so small that only its bookkeeping is tested.
#include "command.h"

#include <ffk/ffk.h>

#include <algorithm>

namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

TEST_F(BenchCommand, WritesTheFixedColumnsFirst) {
    ASSERT_EQ(
        rows("ffn --impl ffk --shapes 48x40 --formats bf16 --tokens 3 --variants none").size(), 1u);
    EXPECT_THAT(file(), StartsWith("suite,op,format,hidden,intermediate,experts,tokens,impl,"
                                   "device,mode,median_us,floor_us,error,"));
    EXPECT_THAT(file(), HasSubstr("\nffn,ffn,bf16,48,40,1,3,ffk,cpu,chained,"));
    EXPECT_THAT(out, AllOf(HasSubstr("48x40"), HasSubstr("too small to stay cold")));
}

TEST_F(BenchCommand, ChecksEveryFormat) {
    auto all = rows("ffn --impl ffk --shapes 136x130 --tokens 5 --variants none");
    EXPECT_THAT(column(all, "format"), ElementsAre("bf16", "f16", "f32", "fp8", "w8a16", "w8a8"));
    for (const Row &row : all) {
        EXPECT_GT(std::stod(row.at("error")), 0);
        EXPECT_LE(std::stod(row.at("error")), std::stod(row.at("tolerance")));
    }
}

TEST_F(BenchCommand, ChecksEveryBlockFormatOfTheLibrary) {
    int checked = 0;
    for (int type = 1; const ffk_type_info *info = ffk_type_describe(ffk_type(type)); type++) {
        if (!info->is_block)
            continue;
        const std::string name = std::string(type == FFK_TYPE_NVFP4 ? "gguf_" : "") + info->name,
                          formats = " --formats " + name + "," + name + "_a8";
        auto layers = rows("ffn --impl ffk --shapes 256x256 --tokens 2 --variants none" + formats);
        EXPECT_THAT(column(layers, "format"), ElementsAre(name, name + "_a8"));
        EXPECT_THAT(column(layers, "verdict"), testing::Each("ok"));
        auto decoded = rows("dequant --shapes 5x512 --impl ffk" + formats);
        EXPECT_THAT(column(decoded, "format"), ElementsAre(name));
        EXPECT_THAT(column(decoded, "error"), ElementsAre("0"));
        checked++;
    }
    EXPECT_GE(checked, 14);
}

TEST_F(BenchCommand, ChecksTheFormatsWithSmallGroups) {
    const std::vector<std::string> names{"int4_g128", "int4_g32", "int4_g128_zp", "int8_g128",
                                         "nvfp4"};
    const std::string formats =
        " --impl ffk --formats int4_g128,int4_g32,int4_g128_zp,int8_g128,nvfp4";
    for (const char *suite :
         {"ffn --shapes 256x132 --tokens 2 --variants none",
          "moe --shapes 256x132 --tokens 2 --experts 3 --top-k 2 --routing uniform --variants none",
          "dequant --shapes 13x512"}) {
        auto all = rows(suite + formats);
        EXPECT_EQ(column(all, "format"), names) << suite;
        EXPECT_THAT(column(all, "verdict"), testing::Each("ok")) << suite;
    }
}

TEST_F(BenchCommand, TakesTwoBlockFormatsByDefault) {
    EXPECT_THAT(column(rows("ffn --impl ffk --shapes 32x32 --tokens 1 --variants none"), "format"),
                ElementsAre("bf16", "f16", "f32", "fp8", "w8a16", "w8a8", "q4_0", "q8_0"));
    EXPECT_THAT(column(rows("dequant --shapes 5x256 --impl ffk"), "format"),
                ElementsAre("fp8", "q4_0", "q8_0"));
}

TEST_F(BenchCommand, AddsVariantsAtTheEndsOfTheTokenList) {
    auto all = rows("ffn --impl ffk --shapes 32x32 --formats f32 --tokens 3,1,2");
    EXPECT_THAT(column(all, "tokens"), ElementsAre("1", "1", "1", "2", "3", "3", "3"));
    EXPECT_THAT(column(all, "variant"),
                ElementsAre("", "borrowed", "norm+residual", "", "", "borrowed", "norm+residual"));
}

TEST_F(BenchCommand, TimesTheVariantsThatAreNamed) {
    const std::string all = "constant,borrowed,norm+residual,batch-invariant,f32,"
                            "f32-norm+residual,f32+norm+residual,a8";
    const std::string command = "ffn --impl ffk --shapes 256x256 --tokens 2 --with ";
    for (const std::string format : {"fp8", "w8a16", "q6_k"}) {
        auto timed = rows(command + all + " --formats " + format);
        ASSERT_EQ(column(timed, "variant"), split("," + all, ','));
        EXPECT_THAT(column(timed, "verdict"), testing::Each("ok"));
        // An f32 y saves the last rounding, and 8-bit activations add a coarse one.
        EXPECT_LT(number(timed[5], "error"), number(timed[0], "error"));
        EXPECT_GT(number(timed[8], "error"), 2 * number(timed[0], "error"));
    }
    EXPECT_THAT(column(rows(command + "f32,a8 --formats f32,w8a8"), "variant"),
                ElementsAre("", "", "f32"));
}

TEST_F(BenchCommand, ListsPlansWithTheirKernels) {
    auto all =
        rows("ffn --impl ffk --shapes 32x32 --formats f16 --tokens 1 --variants none --plans all");
    ASSERT_GE(all.size(), 2u);
    EXPECT_EQ(all[1].at("variant"), "plan 0");
    EXPECT_EQ(all[1].at("kernels"), all[0].at("kernels"));
    EXPECT_THAT(out, HasSubstr("plan 0"));
}

TEST_F(BenchCommand, StandAloneKernelsAreExact) {
    auto all = rows("dequant int8 --shapes 130x33 --tokens 3");
    ASSERT_EQ(all.size(), 2u + 4 * 4); // ffk and a copy; then scale modes times output types.
    EXPECT_THAT(column(all, "error"), testing::Each("0"));
    EXPECT_EQ(all[1].at("impl"), "copy");
    EXPECT_EQ(all.back().at("op") + " " + all.back().at("scales") + " " + all.back().at("output"),
              "int8_gemv tensor i32");
}

TEST_F(BenchCommand, ChecksEveryPartOfThePipeline) {
    auto all = rows("pipeline --shapes 64x96 --tokens 1,7 --impl ffk");
    EXPECT_THAT(column(all, "op"),
                ElementsAre("stack", "stack", "ffn", "linear", "linear", "layer"));
    EXPECT_THAT(column(all, "tokens"), ElementsAre("1", "7", "6", "1", "7", "6"));
    for (const Row &row : all) {
        EXPECT_EQ(row.at("format"), "q4_0_a8");
        EXPECT_GT(std::stod(row.at("error")), 0);
        EXPECT_LE(std::stod(row.at("error")), std::stod(row.at("tolerance")));
    }
    EXPECT_NE(run("pipeline --shapes 64x40"), 0);
    EXPECT_THAT(err, HasSubstr("multiple of 32"));
}

TEST_F(BenchCommand, ChecksOpenBlasOrSaysThatItIsMissing) {
    auto all = rows("pipeline --shapes 64x96 --impl openblas");
    ASSERT_THAT(column(all, "impl"), ElementsAre("openblas"));
    if (all[0].at("verdict") == "MISSING") {
        ASSERT_THAT(err, HasSubstr("libopenblas.so.0"));
        GTEST_SKIP() << "OpenBLAS is not installed.";
    }
    EXPECT_EQ(all[0].at("verdict"), "ok");
}

TEST_F(BenchCommand, ChecksGgmlOrSaysThatItIsMissing) {
    auto all = rows("ffn roundtrip --shapes 64x96 --formats q8_0_a8 --tokens 2 --impl ggml");
    ASSERT_GE(all.size(), 2u);
    EXPECT_THAT(column(all, "impl"), testing::Each("ggml"));
    EXPECT_EQ(all.back().at("suite"), "roundtrip");
    if (all[0].at("verdict") == "MISSING") {
        ASSERT_THAT(err, HasSubstr("libggml"));
        GTEST_SKIP() << "ggml is not installed.";
    }
    EXPECT_THAT(column(all, "verdict"), testing::Each("ok"));
}

TEST_F(BenchCommand, WritesJson) {
    ASSERT_EQ(run("dequant --shapes 8x8 --json " + path), 0);
    EXPECT_THAT(file(), AllOf(StartsWith("[\n  {\"suite\": \"dequant\", "), HasSubstr("},\n  {"),
                              HasSubstr("\"target_us\": null"), EndsWith("}\n]\n")));
}

TEST_F(BenchCommand, LeavesOutTheSuitesOfManyExpertsUnlessNamed) {
    Strings suites = column(rows("--shapes 40x24 --tokens 1 --formats fp8 --impl ffk"), "suite");
    suites.erase(std::unique(suites.begin(), suites.end()), suites.end());
    EXPECT_THAT(suites, ElementsAre("ffn", "dequant", "int8", "roundtrip"));
}

TEST_F(BenchCommand, PrintsHelp) {
    EXPECT_EQ(run("--help"), 0);
    EXPECT_THAT(out, StartsWith("usage: ffk bench"));
}

TEST_F(BenchCommand, NamesBadInput) {
    const char *const cases[][2] = {
        {"attention", "'attention'"},
        {"--bogus", "unknown option --bogus"},
        {"-xy", "unknown option -x"},
        {"--csv", "--csv needs a value"},
        {"--formats bf16,bf17", "'bf17'"},
        {"--impl ffk,", "--impl is ''"},
        {"--modes warm", "'warm'"},
        {"--isa sse2", "'sse2'"},
        {"--plans 3", "'3'"},
        {"--variants many", "'many'"},
        {"--shapes 2048", "'2048'"},
        {"--shapes 0x8", "'0x8'"},
        {"--shapes 8x99999999999999999999", "'8x99999999999999999999'"},
        {"ffn --shapes 96x256 --formats q4_k", "96; q4_k needs a multiple of 256"},
        {"dequant --shapes 8x48 --formats q8_0", "48; q8_0 needs a multiple of 32"},
        {"--tokens 1,-2", "'1,-2'"},
        {"--repeats 0", "--repeats is '0'"},
        {"--threads 2.5", "--threads is '2.5'"},
        {"--device cuda:", "'cuda:'"},
        {"--device tpu", "'tpu'"},
        {"--tune=1", "takes no value"},
        {"--csv no/such/folder.csv", "'no/such/folder.csv'"},
        {"moe --experts 4 --top-k 5", "--top-k is 5; it must be at most the 4 experts"},
        {"moe --experts 4097", "--experts is '4097'"},
        {"moe --routing skewed", "'skewed'"},
        {"moe --shapes 96x256 --formats q4_k", "96; q4_k needs a multiple of 256"},
        {"serving --experts 2000", "serving takes at most 1024"},
        {"serving --requests 4 --callers 5", "at most the 4 requests"},
        {"roundtrip --memory device", "'device'"},
        {"scan --batches 0", "--batches is '0'"},
        {"scan --output /dev/null/runs", "'/dev/null/runs'"},
        {"scan --output=", "--output is empty"},
        {"ffn --experts 4", "--experts needs the suite moe, serving or scan"},
        {"moe --with f32", "--with needs the suite ffn"},
        {"ffn --with f32 --variants none", "--variants is none"},
        {"ffn --impl cublaslt-bf16", "nothing to measure on cpu"},
        {"--output runs", "--output needs the suite scan"},
        {"int8 --shapes 8x8 --impl dp4a", "nothing to measure on cpu"},
    };
    for (const auto &[arguments, message] : cases) {
        EXPECT_EQ(run(arguments), 2) << arguments;
        EXPECT_THAT(err, HasSubstr(message));
        EXPECT_EQ(out, "");
    }
}

TEST_F(BenchCommand, FailsWithoutTheDeviceMemoryOrDisk) {
    EXPECT_EQ(run("--device cuda:999"), 1);
    EXPECT_EQ(run("ffn --shapes 1048576x1048576"), 1);
    EXPECT_THAT(err, HasSubstr("memory"));
    EXPECT_EQ(run("dequant --shapes 8x8 --csv /dev/full"), 1);
    EXPECT_THAT(err, HasSubstr("cannot write '/dev/full'"));
}

TEST_F(BenchCommand, ReportsACallThatFfkRefuses) {
    EXPECT_EQ(run("int8 --shapes 1x131072 --tokens 1 --variants none"), 1);
    EXPECT_THAT(out, HasSubstr("FAILED"));
    EXPECT_THAT(err, HasSubstr("131072"));
}

} // namespace
