#include "checkpoint/schemes/pattern.h"

#include <regex.h>
#include <stdbool.h>
#include <string.h>

enum {
    MAX_PATTERN_BYTES = 1024,
    MAX_GROUPS = 8,
    MAX_REPEATS = 16
};

/* Python's spellings and POSIX's. The lazy forms match the same texts as the greedy ones. */
static const struct spelling {
    const char *python, *posix;
} spellings[] = {
    {"\\d", "[0-9]"}, {"\\w", "[A-Za-z0-9_]"},
    {"\\.", "[.]"},   {"\\_", "_"},
    {"\\-", "-"},     {"(?:", "("},
    {"*?", "*"},      {"+?", "+"},
};
enum {
    MAX_GROWTH = 6
}; /* From "\w". */

/* Translates one token and gives its size, or 0 if it is unsupported. */
static size_t translate_token(const char *pattern, char *out) {
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++)
        if (strncmp(pattern, spellings[i].python, strlen(spellings[i].python)) == 0) {
            memcpy(out, spellings[i].posix, strlen(spellings[i].posix) + 1);
            return strlen(spellings[i].python);
        }
    if (*pattern == '\\' || *pattern == '{')
        return 0;
    size_t bytes = 1;
    if (*pattern == '[') {
        bytes += strcspn(pattern + 1, "[]\\");
        if (pattern[bytes++] != ']')
            return 0;
    }
    memcpy(out, pattern, bytes);
    out[bytes] = '\0';
    return bytes;
}

static bool translate(const char *pattern, char *out) {
    int groups = 0, repeats = 0;
    char previous = '(';
    while (*pattern) {
        const size_t bytes = translate_token(pattern, out);
        if (bytes == 0)
            return false;
        const char token = *out;
        if (strchr("*+?", token) && strchr(token == '?' ? "(|*+?" : "()|*+?", previous))
            return false;
        groups += token == '(';
        repeats += strchr("*+?^$", token) != NULL;
        previous = token;
        pattern += bytes;
        out += strlen(out);
    }
    return groups <= MAX_GROUPS && repeats <= MAX_REPEATS;
}

ffk_match ffk_pattern_match(const char *pattern, const char *text) {
    char posix[MAX_PATTERN_BYTES * MAX_GROWTH + 1] = "";
    regex_t compiled;
    if (strlen(pattern) > MAX_PATTERN_BYTES || !translate(pattern, posix) ||
        regcomp(&compiled, posix, REG_EXTENDED) != 0)
        return FFK_MATCH_UNSUPPORTED;
    regmatch_t leftmost;
    const int outcome = regexec(&compiled, text, 1, &leftmost, 0);
    regfree(&compiled);
    if (outcome != 0)
        return outcome == REG_NOMATCH ? FFK_MATCH_NO : FFK_MATCH_UNSUPPORTED;
    return leftmost.rm_so == 0 ? FFK_MATCH_YES : FFK_MATCH_NO;
}
