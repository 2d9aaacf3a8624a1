/* The command line of every command of the ffk program, the benchmark included. A command lists its
 * flags once, and parsing and --help both read that list. Every failure is FFK_ERROR_INVALID, with
 * a message in ffk_last_error() that quotes the argument unescaped. */
#ifndef FFK_ARGUMENTS_ARGUMENTS_H
#define FFK_ARGUMENTS_ARGUMENTS_H

#include <ffk/ffk.h>

enum {
    ARG_MAX_FLAGS = 48, /* Of one command. */
    ARG_MAX_CHOICES = 256
};

typedef struct arg_flag {
    int id; /* The command's own, above 0. A list of flags ends with {0}. */
    const char *name;
    const char *value; /* What --help calls the flag's value, or NULL if it takes none. */
    const char *help;  /* It may have several lines. */
} arg_flag;

/* What every command takes: --device, --threads, --help, and the words that are no flags. */
typedef struct arg_common {
    ffk_context_desc *context; /* The caller's. */
    bool help;
    int operand_count;
    char **operands;
} arg_common;

/* `text` is NULL for a flag that takes no value. */
typedef ffk_status arg_setter(const arg_flag *flag, const char *text, void *user);

/* Calls `set` for each of the command's own flags, in the order given. argv[0] is the command's
 * name, and `flags` may be NULL. It reorders argv, and serves one thread at a time. */
ffk_status arg_parse(int argc, char **argv, const arg_flag *flags, arg_setter *set, void *user,
                     arg_common *common);

/* Prints the command's flags and then the common ones. */
void arg_print_flags(const arg_flag *flags);

/* ---- Values ---------------------------------------------------------------------------------- */
/* `flag` is the name without its dashes. Lists are separated by commas, and a flag that is given
 * twice adds to its list. */

ffk_status arg_integer(const char *flag, const char *text, int64_t least, int64_t most,
                       int64_t *value);

/* From 0 to 1. */
ffk_status arg_fraction(const char *flag, const char *text, double *value);

/* Anything but an empty text. */
ffk_status arg_text(const char *flag, const char *text, const char **value);

/* Numbers from 1 to `most`. */
ffk_status arg_counts(const char *flag, const char *text, int64_t most, int capacity,
                      int64_t *values, int *count);

typedef struct arg_shape {
    int64_t first, second;
} arg_shape;

/* Such as 2048x768, with sizes from 1 to `most`. */
ffk_status arg_shapes(const char *flag, const char *text, int64_t most, int capacity,
                      arg_shape *values, int *count);

/* One of `count` names. With a NULL `flag`, the text is an operand. */
ffk_status arg_choice(const char *flag, const char *text, const char *const *names, int count,
                      int *index);

typedef struct arg_set {
    bool any;
    bool has[ARG_MAX_CHOICES];
} arg_set;

/* A list of such names. */
ffk_status arg_choices(const char *flag, const char *text, const char *const *names, int count,
                       arg_set *set);

#endif
