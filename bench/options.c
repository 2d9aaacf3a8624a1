#include "options.h"

#include "matrix.h"
#include "status.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const char *const bench_mode_names[BENCH_MODE_COUNT] = {"chained", "isolated", "host"};
const char *const bench_routing_names[BENCH_ROUTING_COUNT] = {"uniform", "zipf"};
const char *const bench_memory_names[BENCH_MEMORY_COUNT] = {"pageable", "pinned"};
static const char *const suite_names[BENCH_SUITE_COUNT] = {
    "ffn", "dequant", "int8", "pipeline", "moe", "serving", "roundtrip", "scan"};
static const char *const impl_names[BENCH_IMPL_COUNT] = {"ffk",  "cublaslt", "dp4a",
                                                         "copy", "openblas", "ggml"};
static const char *const variants_names[] = {"some", "none", "all"};
static const char *const isa_names[] = {
    [FFK_ISA_BEST] = "best",         [FFK_ISA_PORTABLE] = "portable",       [FFK_ISA_AVX2] = "avx2",
    [FFK_ISA_AVX512] = "avx512",     [FFK_ISA_AVX512_VNNI] = "avx512_vnni", [FFK_ISA_NEON] = "neon",
    [FFK_ISA_NEON_DOT] = "neon_dot", [FFK_ISA_AVX512_BF16] = "avx512_bf16",
};
static const char *const plans_names[] = {"best", "all"};

/* Keeps the product of three sizes, in bytes, inside 64 bits. */
static const int64_t largest_size = 1 << 20;

/* Reads a number from `least` to `most` and moves past it. */
static bool take_number(const char **text, int64_t least, int64_t most, int64_t *number) {
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    *number = strtoll(*text, &end, 10);
    *text = end;
    return *number >= least && *number <= most;
}

static bool take_character(const char **text, char character) {
    if (**text != character)
        return false;
    ++*text;
    return true;
}

static ffk_status parse_number(const char *flag, const char *text, int most, int *number) {
    const char *rest = text;
    int64_t value;
    if (!take_number(&rest, 1, most, &value) || *rest)
        return bench_fail(FFK_ERROR_INVALID, "%s is '%s'; it must be a number from 1 to %d", flag,
                          text, most);
    *number = (int)value;
    return FFK_OK;
}

static ffk_status find_name(const char *what, const char *text, size_t length,
                            const char *const *names, int count, int *index) {
    char choices[256] = "";
    for (*index = 0; *index < count; ++*index) {
        if (strlen(names[*index]) == length && memcmp(names[*index], text, length) == 0)
            return FFK_OK;
        size_t used = strlen(choices);
        snprintf(choices + used, sizeof choices - used, "%s%s", used ? ", " : "", names[*index]);
    }
    return bench_fail(FFK_ERROR_INVALID, "%s '%.*s' is unknown; the choices are %s", what,
                      (int)length, text, choices);
}

static ffk_status parse_names(const char *what, const char *text, const char *const *names,
                              int count, unsigned *set) {
    do {
        size_t length = strcspn(text, ",");
        int index;
        BENCH_TRY(find_name(what, text, length, names, count, &index));
        *set |= 1u << index;
        text += length;
    } while (take_character(&text, ','));
    return FFK_OK;
}

static ffk_status parse_formats(const char *text, unsigned *set) {
    const char *names[BENCH_FORMAT_COUNT];
    for (int i = 0; i < BENCH_FORMAT_COUNT; i++)
        names[i] = bench_formats[i].name;
    return parse_names("--formats", text, names, BENCH_FORMAT_COUNT, set);
}

static int compare_counts(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static ffk_status parse_tokens(const char *flag, const char *text, bench_counts *tokens) {
    const char *rest = text;
    bool valid;
    do {
        valid = tokens->count < BENCH_MAX_LIST &&
                take_number(&rest, 1, largest_size, &tokens->values[tokens->count]);
        tokens->count++;
    } while (valid && take_character(&rest, ','));
    if (!valid || *rest)
        return bench_fail(FFK_ERROR_INVALID,
                          "%s is '%.200s'; it must list up to %d numbers from 1 to %" PRId64, flag,
                          text, BENCH_MAX_LIST, largest_size);
    qsort(tokens->values, (size_t)tokens->count, sizeof tokens->values[0], compare_counts);
    return FFK_OK;
}

static bool take_shape(const char **text, bench_shape *shape) {
    return take_number(text, 1, largest_size, &shape->first) && take_character(text, 'x') &&
           take_number(text, 1, largest_size, &shape->second);
}

static ffk_status parse_shapes(const char *text, bench_shapes *shapes) {
    const char *rest = text;
    bool valid;
    do {
        valid = shapes->count < BENCH_MAX_LIST && take_shape(&rest, &shapes->values[shapes->count]);
        shapes->count++;
    } while (valid && take_character(&rest, ','));
    if (!valid || *rest)
        return bench_fail(FFK_ERROR_INVALID,
                          "--shapes is '%.200s'; it must list up to %d shapes such as 2048x768, "
                          "with sizes from 1 to %" PRId64,
                          text, BENCH_MAX_LIST, largest_size);
    return FFK_OK;
}

static ffk_status parse_device(const char *text, ffk_context_desc *context) {
    int64_t ordinal = 0;
    const char *rest = "";
    bool valid = true;
    if (strncmp(text, "cuda", 4) == 0) {
        context->device = FFK_DEVICE_CUDA;
        rest = text + 4;
        valid = !take_character(&rest, ':') || take_number(&rest, 0, INT32_MAX, &ordinal);
    } else if (strcmp(text, "cpu") == 0) {
        context->device = FFK_DEVICE_CPU;
    } else {
        context->device = FFK_DEVICE_AUTO;
        valid = strcmp(text, "auto") == 0;
    }
    if (!valid || *rest)
        return bench_fail(FFK_ERROR_INVALID,
                          "--device is '%s'; it must be auto, cpu, cuda or cuda:N", text);
    context->ordinal = (int32_t)ordinal;
    return FFK_OK;
}

static const struct option flags[] = {
    {"batches", required_argument, NULL, 'b'},
    {"callers", required_argument, NULL, 'C'},
    {"csv", required_argument, NULL, 'c'},
    {"device", required_argument, NULL, 'd'},
    {"experts", required_argument, NULL, 'e'},
    {"formats", required_argument, NULL, 'f'},
    {"help", no_argument, NULL, 'h'},
    {"impl", required_argument, NULL, 'i'},
    {"isa", required_argument, NULL, 'a'},
    {"iterations", required_argument, NULL, 'I'},
    {"json", required_argument, NULL, 'j'},
    {"memory", required_argument, NULL, 'M'},
    {"modes", required_argument, NULL, 'm'},
    {"output", required_argument, NULL, 'o'},
    {"plans", required_argument, NULL, 'p'},
    {"repeats", required_argument, NULL, 'r'},
    {"requests", required_argument, NULL, 'q'},
    {"routing", required_argument, NULL, 'R'},
    {"shapes", required_argument, NULL, 's'},
    {"threads", required_argument, NULL, 'T'},
    {"tokens", required_argument, NULL, 't'},
    {"top-k", required_argument, NULL, 'k'},
    {"tune", no_argument, NULL, 'u'},
    {"variants", required_argument, NULL, 'v'},
    {0},
};

enum {
    OPERAND = 1 /* What getopt_long() calls an argument that is no flag. */
};

static ffk_status apply_flag(int flag, const char *text, bench_options *options) {
    int index;
    switch (flag) {
    case 'a':
        BENCH_TRY(
            find_name("--isa", text, strlen(text), isa_names, BENCH_COUNT(isa_names), &index));
        options->context.isa_limit = (ffk_isa)index;
        return FFK_OK;
    case 'b':
        return parse_tokens("--batches", text, &options->tokens);
    case 'C':
        return parse_number("--callers", text, BENCH_MAX_CALLERS, &options->callers);
    case 'c':
        options->csv_path = text;
        return FFK_OK;
    case 'd':
        return parse_device(text, &options->context);
    case 'e':
        return parse_number("--experts", text, FFK_MAX_EXPERTS, &options->experts);
    case 'f':
        return parse_formats(text, &options->formats);
    case 'h':
        options->help = true;
        return FFK_OK;
    case 'i':
        return parse_names("--impl", text, impl_names, BENCH_IMPL_COUNT, &options->impls);
    case 'I':
        return parse_number("--iterations", text, BENCH_MAX_REPEATS, &options->iterations);
    case 'j':
        options->json_path = text;
        return FFK_OK;
    case 'k':
        return parse_number("--top-k", text, FFK_MAX_EXPERTS, &options->top_k);
    case 'M':
        return parse_names("--memory", text, bench_memory_names, BENCH_MEMORY_COUNT,
                           &options->memories);
    case 'm':
        return parse_names("--modes", text, bench_mode_names, BENCH_MODE_COUNT, &options->modes);
    case 'o':
        options->output = text;
        return FFK_OK;
    case 'p':
        BENCH_TRY(find_name("--plans", text, strlen(text), plans_names, BENCH_COUNT(plans_names),
                            &index));
        options->all_plans = index == 1;
        return FFK_OK;
    case 'q':
        return parse_number("--requests", text, (int)largest_size, &options->requests);
    case 'r':
        return parse_number("--repeats", text, BENCH_MAX_REPEATS, &options->repeats);
    case 'R':
        return parse_names("--routing", text, bench_routing_names, BENCH_ROUTING_COUNT,
                           &options->routings);
    case 's':
        return parse_shapes(text, &options->shapes);
    case 'T':
        return parse_number("--threads", text, 1024, &options->context.threads);
    case 't':
        return parse_tokens("--tokens", text, &options->tokens);
    case 'u':
        options->tune = true;
        return FFK_OK;
    case 'v':
        BENCH_TRY(find_name("--variants", text, strlen(text), variants_names,
                            BENCH_COUNT(variants_names), &index));
        options->variants = (bench_variants)index;
        return FFK_OK;
    default:
        return parse_names("the suite", text, suite_names, BENCH_SUITE_COUNT, &options->suites);
    }
}

#define SUITE(name) (1u << BENCH_SUITE_##name)

/* A flag that no suite of the run reads is a mistake, and would give figures for something else. */
static ffk_status check_scopes(const bench_options *options) {
    const struct {
        const char *flag;
        bool given;
        unsigned suites;
        const char *names;
    } scopes[] = {
        {"--experts", options->experts, SUITE(MOE) | SUITE(SERVING) | SUITE(SCAN),
         "moe, serving or scan"},
        {"--top-k", options->top_k, SUITE(MOE), "moe"},
        {"--routing", options->routings, SUITE(MOE), "moe"},
        {"--memory", options->memories, SUITE(SERVING) | SUITE(ROUNDTRIP), "serving or roundtrip"},
        {"--requests", options->requests, SUITE(SERVING), "serving"},
        {"--callers", options->callers, SUITE(SERVING), "serving"},
        {"--iterations", options->iterations, SUITE(SCAN), "scan"},
        {"--output", options->output, SUITE(SCAN), "scan"},
    };
    for (int i = 0; i < BENCH_COUNT(scopes); i++)
        if (scopes[i].given && !(options->suites & scopes[i].suites))
            return bench_fail(FFK_ERROR_INVALID, "%s needs the suite %s to be named",
                              scopes[i].flag, scopes[i].names);
    return FFK_OK;
}

/* Default formats are left out where they do not fit, but a named one must. */
static ffk_status check_widths(const bench_options *options) {
    const unsigned others = SUITE(DEQUANT) | SUITE(INT8) | SUITE(PIPELINE);
    bool ffn = options->suites == 0 || options->suites & ~others;
    bool dequant = bench_chosen(options->suites, BENCH_SUITE_DEQUANT);
    for (int id = 0; id < BENCH_FORMAT_COUNT; id++) {
        for (int i = 0; options->formats >> id & 1 && i < options->shapes.count; i++) {
            if (ffn)
                BENCH_TRY(bench_check_width(&bench_formats[id], options->shapes.values[i].first));
            if (ffn || dequant)
                BENCH_TRY(bench_check_width(&bench_formats[id], options->shapes.values[i].second));
        }
    }
    return FFK_OK;
}

ffk_status bench_parse_options(int argc, char **argv, bench_options *options) {
    *options = (bench_options){.context = {FFK_SIZED(ffk_context_desc)}};
    optind = 0; /* Forgets any earlier parse. */
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): a program parses its arguments on one thread. */
    for (int at = 1, flag; (flag = getopt_long(argc, argv, "-:h", flags, NULL)) != -1;
         at = optind) {
        if (flag == '?')
            return bench_fail(FFK_ERROR_INVALID,
                              "the option '%s' is unknown; see 'ffk bench --help'", argv[at]);
        if (flag == ':')
            return bench_fail(FFK_ERROR_INVALID, "%s needs a value", argv[at]);
        BENCH_TRY(apply_flag(flag, optarg, options));
    }
    for (int i = optind; i < argc; i++)
        BENCH_TRY(apply_flag(OPERAND, argv[i], options));
    if (options->csv_path && options->json_path && !strcmp(options->csv_path, options->json_path))
        return bench_fail(FFK_ERROR_INVALID, "--csv and --json are both '%s'; they must differ",
                          options->csv_path);
    BENCH_TRY(check_scopes(options));
    return check_widths(options);
}
