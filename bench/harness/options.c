#include "bench/harness/options.h"

#include "bench/harness/formats.h"
#include "bench/harness/status.h"
#include "reference/reference.h"

#include <stdlib.h>

const char *const bench_mode_names[BENCH_MODE_COUNT] = {"chained", "isolated", "host"};
const char *const bench_routing_names[BENCH_ROUTING_COUNT] = {"uniform", "zipf"};
const char *const bench_memory_names[BENCH_MEMORY_COUNT] = {"pageable", "pinned"};
static const char *const suite_names[BENCH_SUITE_COUNT] = {
    "ffn", "dequant", "int8", "pipeline", "moe", "serving", "roundtrip", "scan"};
const char *const bench_variant_names[BENCH_VARIANT_COUNT] = {
    "constant", "borrowed",          "norm+residual",     "batch-invariant",
    "f32",      "f32-norm+residual", "f32+norm+residual", "a8"};
static const char *const impl_names[BENCH_IMPL_COUNT] = {
    "ffk", "cublaslt", "cublaslt-bf16", "dp4a", "copy", "openblas", "ggml"};
static const char *const variants_names[] = {"some", "none", "all"};
static const char *const isa_names[] = {
    [FFK_ISA_BEST] = "best",         [FFK_ISA_PORTABLE] = "portable",       [FFK_ISA_AVX2] = "avx2",
    [FFK_ISA_AVX512] = "avx512",     [FFK_ISA_AVX512_VNNI] = "avx512_vnni", [FFK_ISA_NEON] = "neon",
    [FFK_ISA_NEON_DOT] = "neon_dot", [FFK_ISA_AVX512_BF16] = "avx512_bf16",
};
static const char *const plans_names[] = {"best", "all"};

/* Keeps the product of three sizes, in bytes, inside 64 bits. */
static const int64_t largest_size = 1 << 20;

enum {
    FLAG_SHAPES = 1,
    FLAG_FORMATS,
    FLAG_TOKENS,
    FLAG_MODES,
    FLAG_IMPL,
    FLAG_ISA,
    FLAG_SHARED_MEMORY,
    FLAG_VARIANTS,
    FLAG_WITH,
    FLAG_PLANS,
    FLAG_TUNE,
    FLAG_REPEATS,
    FLAG_CSV,
    FLAG_JSON,
    FLAG_EXPERTS,
    FLAG_TOP_K,
    FLAG_ROUTING,
    FLAG_MEMORY,
    FLAG_REQUESTS,
    FLAG_CALLERS,
    FLAG_ITERATIONS,
    FLAG_OUTPUT
};

static const arg_flag flags[] = {
    {FLAG_SHAPES, "shapes", "LIST",
     "such as 2048x768: hidden x intermediate; for dequant\nand int8, outputs x inputs"},
    {FLAG_FORMATS, "formats", "LIST", "of those below (the suite's)"},
    {FLAG_TOKENS, "tokens", "LIST", "batch sizes (the suite's)"},
    {FLAG_TOKENS, "batches", "LIST", "the same as --tokens"},
    {FLAG_MODES, "modes", "LIST",
     "chained: calls back to back; on a GPU also isolated:\n"
     "another kernel between calls; host: uncaptured calls,\non the caller's clock"},
    {FLAG_IMPL, "impl", "LIST",
     "ffk, copy, openblas, ggml, dp4a, cublaslt, or its one\n"
     "pipeline cublaslt-bf16 (all that can run)"},
    {FLAG_ISA, "isa", "NAME", "the newest CPU instructions for ffk, such as avx2"},
    {FLAG_SHARED_MEMORY, "shared-memory", "BYTES",
     "the most that a block of ffk's may use on a GPU"},
    {FLAG_VARIANTS, "variants", "none|some|all",
     "at which batch sizes to add variants of ffn, routing,\n"
     "host time, and int8's scale modes and output types\n(some: the smallest and the largest)"},
    {FLAG_PLANS, "plans", "best|all",
     "all adds a row for each plan of an ffn or moe call,\nbut for hopeless ones (best)"},
    {FLAG_TUNE, "tune", NULL, "tune first; the untuned plan becomes a variant"},
    {FLAG_REPEATS, "repeats", "N",
     "samples behind each median (11; 31 for serving and\nroundtrip on a GPU; 3 for scan)"},
    {FLAG_CSV, "csv", "FILE", "write every row, with more columns than the table has"},
    {FLAG_JSON, "json", "FILE", "the same as JSON"},
    {FLAG_WITH, "with", "LIST",
     "ffn: which variants; constant, borrowed, norm+residual,\n"
     "batch-invariant (these four), f32, f32-norm+residual,\nf32+norm+residual, a8"},
    {FLAG_EXPERTS, "experts", "N", "moe, serving, scan: how many"},
    {FLAG_TOP_K, "top-k", "N", "moe: experts for each token"},
    {FLAG_ROUTING, "routing", "LIST", "moe: uniform, zipf (both)"},
    {FLAG_MEMORY, "memory", "LIST", "serving, roundtrip: pageable, pinned (both on a GPU)"},
    {FLAG_REQUESTS, "requests", "N", "serving: how many (512)"},
    {FLAG_CALLERS, "callers", "N", "serving: threads that wait for their answers (64)"},
    {FLAG_ITERATIONS, "iterations", "N", "scan: samples of each batch in each repeat (20)"},
    {FLAG_OUTPUT, "output", "FOLDER", "scan: where each run gets a new folder (ffk-scan)"},
    {0},
};

void bench_print_help(void) {
    puts("usage: ffk bench [SUITE...] [OPTION]...\n"
         "\n"
         "Times ffk with cold weights beside a plain read of them (the floor) and its peers, and\n"
         "checks every answer. docs/benchmarks.md has the details.\n"
         "\n"
         "  ffn        a dense layer\n"
         "  dequant    ffk_dequantize(), beside a copy\n"
         "  int8       ffk_int8_gemv()\n"
         "  pipeline   a stack of 21 FFNs, one matrix, and a full layer with attention\n"
         "  moe        a routed layer: 128 experts, top 8 (16 and 4 on a CPU)\n"
         "  serving    512 one-token requests from host memory to 64 experts: by one thread,\n"
         "             by 64, and gathered into calls of a mixture\n"
         "  roundtrip  one expert, from x in host memory until y is ready there\n"
         "  scan       8 experts at batches of 1 to 256, with every sample kept in a new folder\n"
         "\n"
         "With no suite named, all but scan run; with --shapes, moe and serving are left out too.\n"
         "An option for certain suites needs one of them to be named. Lists are separated by\n"
         "commas, and defaults are in parentheses.\n"
         "\n"
         "options:");
    arg_print_flags(flags);
    printf("\nformats, of which those that end in a8 round activations to 8 bits:");
    for (int i = 0; bench_format_at(i); i++)
        printf("%s%s", i % 10 ? " " : "\n  ", bench_format_at(i)->name);
    puts("\n\n"
         "LOSS marks a time above the best peer's. DIP marks a batch that takes noticeably less\n"
         "time on a GPU than a smaller one. The exit status is 1 if ffk fails or gives a wrong\n"
         "answer, and 2 for bad input.");
}

static ffk_status set_number(const char *flag, const char *text, int64_t most, int *number) {
    int64_t value = 0;
    BENCH_TRY(arg_integer(flag, text, 1, most, &value));
    *number = (int)value;
    return FFK_OK;
}

static ffk_status set_formats(const char *flag, const char *text, arg_set *set) {
    const char *names[ARG_MAX_CHOICES];
    int count = 0;
    for (; bench_format_at(count); count++)
        names[count] = bench_format_at(count)->name;
    return arg_choices(flag, text, names, count, set);
}

static int compare_counts(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static ffk_status set_tokens(const char *flag, const char *text, bench_counts *tokens) {
    BENCH_TRY(arg_counts(flag, text, largest_size, BENCH_MAX_LIST, tokens->values, &tokens->count));
    qsort(tokens->values, (size_t)tokens->count, sizeof tokens->values[0], compare_counts);
    return FFK_OK;
}

#define NAMES(array) array, BENCH_COUNT(array)

static ffk_status set_flag(const arg_flag *flag, const char *text, void *user) {
    bench_options *options = user;
    const char *name = flag->name;
    int index = 0;
    /* clang-format off */
    switch (flag->id) {
    case FLAG_CALLERS:    return set_number(name, text, BENCH_MAX_CALLERS, &options->callers);
    case FLAG_CSV:        return arg_text(name, text, &options->csv_path);
    case FLAG_EXPERTS:    return set_number(name, text, FFK_MAX_EXPERTS, &options->experts);
    case FLAG_FORMATS:    return set_formats(name, text, &options->formats);
    case FLAG_IMPL:       return arg_choices(name, text, NAMES(impl_names), &options->impls);
    case FLAG_ITERATIONS: return set_number(name, text, BENCH_MAX_REPEATS, &options->iterations);
    case FLAG_JSON:       return arg_text(name, text, &options->json_path);
    case FLAG_MODES:      return arg_choices(name, text, NAMES(bench_mode_names), &options->modes);
    case FLAG_OUTPUT:     return arg_text(name, text, &options->output);
    case FLAG_REPEATS:    return set_number(name, text, BENCH_MAX_REPEATS, &options->repeats);
    case FLAG_REQUESTS:   return set_number(name, text, largest_size, &options->requests);
    case FLAG_TOKENS:     return set_tokens(name, text, &options->tokens);
    case FLAG_TOP_K:      return set_number(name, text, FFK_MAX_EXPERTS, &options->top_k);
    /* clang-format on */
    case FLAG_MEMORY:
        return arg_choices(name, text, NAMES(bench_memory_names), &options->memories);
    case FLAG_ROUTING:
        return arg_choices(name, text, NAMES(bench_routing_names), &options->routings);
    case FLAG_WITH:
        return arg_choices(name, text, NAMES(bench_variant_names), &options->with);
    case FLAG_SHAPES:
        return arg_shapes(name, text, largest_size, BENCH_MAX_LIST, options->shapes.values,
                          &options->shapes.count);
    case FLAG_SHARED_MEMORY:
        return set_number(name, text, INT32_MAX, &options->context.shared_memory_limit);
    case FLAG_ISA:
        BENCH_TRY(arg_choice(name, text, NAMES(isa_names), &index));
        options->context.isa_limit = (ffk_isa)index;
        return FFK_OK;
    case FLAG_PLANS:
        BENCH_TRY(arg_choice(name, text, NAMES(plans_names), &index));
        options->all_plans = index == 1;
        return FFK_OK;
    case FLAG_VARIANTS:
        BENCH_TRY(arg_choice(name, text, NAMES(variants_names), &index));
        options->variants = (bench_variants)index;
        return FFK_OK;
    default:
        options->tune = true;
        return FFK_OK;
    }
}

#define NAMED(suite) options->suites.has[BENCH_SUITE_##suite]

/* A flag that no suite of the run reads is a mistake, and would give figures for something else. */
static ffk_status check_scopes(const bench_options *options) {
    const struct {
        const char *flag;
        bool given, read;
        const char *names;
    } scopes[] = {
        {"--with", options->with.any, NAMED(FFN), "ffn"},
        {"--experts", options->experts, NAMED(MOE) || NAMED(SERVING) || NAMED(SCAN),
         "moe, serving or scan"},
        {"--top-k", options->top_k, NAMED(MOE), "moe"},
        {"--routing", options->routings.any, NAMED(MOE), "moe"},
        {"--memory", options->memories.any, NAMED(SERVING) || NAMED(ROUNDTRIP),
         "serving or roundtrip"},
        {"--requests", options->requests, NAMED(SERVING), "serving"},
        {"--callers", options->callers, NAMED(SERVING), "serving"},
        {"--iterations", options->iterations, NAMED(SCAN), "scan"},
        {"--output", options->output, NAMED(SCAN), "scan"},
    };
    for (int i = 0; i < BENCH_COUNT(scopes); i++)
        if (scopes[i].given && !scopes[i].read)
            return bench_fail(FFK_ERROR_INVALID, "%s needs the suite %s to be named",
                              scopes[i].flag, scopes[i].names);
    if (options->with.any && options->variants == BENCH_VARIANTS_NONE)
        return bench_fail(FFK_ERROR_INVALID, "--with names variants, but --variants is none");
    return FFK_OK;
}

/* Default formats are left out where they do not fit, but a named one must. */
static ffk_status check_format(const bench_options *options, const bench_format *format) {
    const bool whole_layers = !options->suites.any || NAMED(FFN) || NAMED(MOE) || NAMED(SERVING) ||
                              NAMED(ROUNDTRIP) || NAMED(SCAN);
    for (int i = 0; i < options->shapes.count; i++) {
        if (whole_layers)
            BENCH_TRY(bench_check_width(format, options->shapes.values[i].first));
        if (whole_layers || NAMED(DEQUANT))
            BENCH_TRY(bench_check_width(format, options->shapes.values[i].second));
    }
    return reference_require_decoder(format->weight_type);
}

ffk_status bench_parse_options(int argc, char **argv, bench_options *options) {
    *options = (bench_options){0};
    arg_common common = {.context = &options->context};
    BENCH_TRY(arg_parse(argc, argv, flags, set_flag, options, &common));
    options->help = common.help;
    for (int i = 0; i < common.operand_count; i++)
        BENCH_TRY(arg_choices(NULL, common.operands[i], NAMES(suite_names), &options->suites));
    BENCH_TRY(check_scopes(options));
    for (int i = 0; bench_format_at(i); i++)
        if (options->formats.has[i])
            BENCH_TRY(check_format(options, bench_format_at(i)));
    return FFK_OK;
}
