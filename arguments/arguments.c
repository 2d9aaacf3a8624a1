#include "arguments/arguments.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_THREADS = 1024,
    FIRST_FLAG_CODE = 256, /* Above every letter that getopt_long() may return. */
    HELP_INDENT = 30
};

enum {
    DEVICE = -1,
    THREADS = -2,
    HELP = -3
};

static const arg_flag common_flags[] = {
    {DEVICE, "device", "auto|cpu|cuda[:N]", "where to compute (auto: a GPU if any)"},
    {THREADS, "threads", "N", "CPU threads (all that may run)"},
    {HELP, "help", NULL, "show this text"},
    {0},
};

__attribute__((format(printf, 1, 2))) static ffk_status refuse(const char *format, ...) {
    char text[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    return ffk_set_last_error(FFK_ERROR_INVALID, text);
}

/* ---- Values ---------------------------------------------------------------------------------- */

/* Reads a number from `least` to `most` and moves past it. */
static bool take_number(const char **text, int64_t least, int64_t most, int64_t *number) {
    if (!isdigit((unsigned char)**text))
        return false;
    char *end = NULL;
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

ffk_status arg_integer(const char *flag, const char *text, int64_t least, int64_t most,
                       int64_t *value) {
    const char *rest = text;
    if (take_number(&rest, least, most, value) && !*rest)
        return FFK_OK;
    return refuse("--%s is '%.200s'; it must be a whole number from %" PRId64 " to %" PRId64, flag,
                  text, least, most);
}

ffk_status arg_fraction(const char *flag, const char *text, double *value) {
    char *end = NULL;
    *value = strtod(text, &end);
    if (end != text && !*end && *value >= 0 && *value <= 1)
        return FFK_OK;
    return refuse("--%s is '%.200s'; it must be a number from 0 to 1", flag, text);
}

ffk_status arg_text(const char *flag, const char *text, const char **value) {
    *value = text;
    return *text ? FFK_OK : refuse("--%s is empty", flag);
}

ffk_status arg_counts(const char *flag, const char *text, int64_t most, int capacity,
                      int64_t *values, int *count) {
    const char *rest = text;
    while (*count < capacity && take_number(&rest, 1, most, &values[*count])) {
        ++*count;
        if (!*rest)
            return FFK_OK;
        if (!take_character(&rest, ','))
            break;
    }
    return refuse("--%s is '%.200s'; it must list up to %d numbers from 1 to %" PRId64
                  ", between commas",
                  flag, text, capacity, most);
}

static bool take_shape(const char **text, int64_t most, arg_shape *shape) {
    return take_number(text, 1, most, &shape->first) && take_character(text, 'x') &&
           take_number(text, 1, most, &shape->second);
}

ffk_status arg_shapes(const char *flag, const char *text, int64_t most, int capacity,
                      arg_shape *values, int *count) {
    const char *rest = text;
    while (*count < capacity && take_shape(&rest, most, &values[*count])) {
        ++*count;
        if (!*rest)
            return FFK_OK;
        if (!take_character(&rest, ','))
            break;
    }
    return refuse("--%s is '%.200s'; it must list up to %d shapes such as 2048x768, with sizes "
                  "from 1 to %" PRId64,
                  flag, text, capacity, most);
}

static ffk_status find_name(const char *flag, const char *text, size_t length,
                            const char *const *names, int count, int *index) {
    char known[768] = "";
    for (*index = 0; *index < count; ++*index) {
        if (strlen(names[*index]) == length && memcmp(names[*index], text, length) == 0)
            return FFK_OK;
        const size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", names[*index]);
    }
    return refuse("%s%s is '%.*s'; it must be one of %s", flag ? "--" : "an argument",
                  flag ? flag : "", length < 200 ? (int)length : 200, text, known);
}

ffk_status arg_choice(const char *flag, const char *text, const char *const *names, int count,
                      int *index) {
    return find_name(flag, text, strlen(text), names, count, index);
}

ffk_status arg_choices(const char *flag, const char *text, const char *const *names, int count,
                       arg_set *set) {
    do {
        const size_t length = strcspn(text, ",");
        int index = 0;
        if (find_name(flag, text, length, names, count, &index) != FFK_OK)
            return FFK_ERROR_INVALID;
        set->any = set->has[index] = true;
        text += length;
    } while (take_character(&text, ','));
    return FFK_OK;
}

/* ---- The command line ------------------------------------------------------------------------ */

static ffk_status set_device(const char *text, ffk_context_desc *context) {
    int64_t ordinal = 0;
    if (strcmp(text, "auto") == 0)
        context->device = FFK_DEVICE_AUTO;
    else if (strcmp(text, "cpu") == 0)
        context->device = FFK_DEVICE_CPU;
    else if (strcmp(text, "cuda") == 0 ||
             (strncmp(text, "cuda:", 5) == 0 &&
              arg_integer("device", text + 5, 0, INT32_MAX, &ordinal) == FFK_OK))
        context->device = FFK_DEVICE_CUDA;
    else
        return refuse("--device is '%.200s'; it must be auto, cpu, cuda or cuda:N", text);
    context->ordinal = (int32_t)ordinal;
    return FFK_OK;
}

static ffk_status set_common(int id, const char *text, arg_common *common) {
    if (id == DEVICE)
        return set_device(text, common->context);
    if (id == HELP) {
        common->help = true;
        return FFK_OK;
    }
    int64_t threads = 0;
    const ffk_status status = arg_integer("threads", text, 1, MAX_THREADS, &threads);
    common->context->threads = (int32_t)threads;
    return status;
}

/* Fills `all` with the command's flags and the common ones, and returns their number. */
static int list_flags(const arg_flag *own, const arg_flag *all[ARG_MAX_FLAGS]) {
    const arg_flag *const lists[] = {own, common_flags};
    int count = 0;
    for (int i = 0; i < 2; i++)
        for (const arg_flag *flag = lists[i]; flag && flag->id && count < ARG_MAX_FLAGS; flag++)
            all[count++] = flag;
    return count;
}

/* `code` is what getopt_long() returned in place of a flag's code. */
static ffk_status refuse_flag(const char *command, int code, const char *argument) {
    if (code == ':')
        return refuse("%s needs a value", argument);
    if (optopt >= FIRST_FLAG_CODE)
        return refuse("%.200s takes no value", argument);
    const char letter[] = {'-', (char)optopt, 0};
    return refuse("unknown option %.200s; see 'ffk %s --help'", optopt ? letter : argument,
                  command);
}

ffk_status arg_parse(int argc, char **argv, const arg_flag *flags, arg_setter *set, void *user,
                     arg_common *common) {
    const arg_flag *all[ARG_MAX_FLAGS];
    struct option table[ARG_MAX_FLAGS + 1] = {{0}};
    for (int i = 0, count = list_flags(flags, all); i < count; i++)
        table[i] = (struct option){all[i]->name, all[i]->value ? required_argument : no_argument,
                                   NULL, FIRST_FLAG_CODE + i};
    *common->context = (ffk_context_desc){FFK_SIZED(ffk_context_desc)};
    optind = 0; /* Forgets any earlier parse. */
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): a program parses its arguments on one thread. */
    for (int code = 0; (code = getopt_long(argc, argv, ":h", table, NULL)) != -1;) {
        if (code != 'h' && code < FIRST_FLAG_CODE)
            return refuse_flag(argv[0], code, argv[optind - 1]);
        const int id = code == 'h' ? HELP : all[code - FIRST_FLAG_CODE]->id;
        const ffk_status status = id < 0 ? set_common(id, optarg, common)
                                         : set(all[code - FIRST_FLAG_CODE], optarg, user);
        if (status != FFK_OK)
            return status;
    }
    common->operand_count = argc - optind;
    common->operands = argv + optind;
    return FFK_OK;
}

void arg_print_flags(const arg_flag *flags) {
    const arg_flag *all[ARG_MAX_FLAGS];
    for (int i = 0, count = list_flags(flags, all); i < count; i++) {
        const int used = printf("  --%s %s", all[i]->name, all[i]->value ? all[i]->value : "");
        printf("%*s", used < HELP_INDENT ? HELP_INDENT - used : 1, "");
        for (const char *at = all[i]->help; *at; at++)
            printf("%c%*s", *at, *at == '\n' ? HELP_INDENT : 0, "");
        putchar('\n');
    }
}
