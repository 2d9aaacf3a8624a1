#include "checkpoint/files/json.h"

#include "checkpoint/bounds.h"
#include "checkpoint/files/file.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool starts_with(const char *text, size_t bytes, const char *prefix) {
    return bytes >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

/* Of the string or the unsigned number at `text`; anything else is taken byte by byte. */
static size_t token_bytes(const char *text, size_t bytes) {
    size_t at = 1;
    if (text[0] == '"') {
        while (at < bytes && text[at] != '"')
            at += text[at] == '\\' ? 2 : 1;
        return at < bytes ? at + 1 : bytes;
    }
    if (is_digit(text[0]))
        while (at < bytes && text[at] != '\0' && strchr("0123456789.eE+-", text[at]))
            at++;
    return at;
}

ffk_status ffk_json_check_limits(const char *name, const char *text, size_t bytes) {
    int32_t members[FFK_MAX_JSON_DEPTH + 1] = {0}; /* Of each object that is open. */
    int32_t depth = 0, items = 0;
    for (size_t at = 0; at < bytes; at += token_bytes(text + at, bytes - at)) {
        const bool opens = text[at] == '{' || text[at] == '[';
        depth += opens - (text[at] == '}' || text[at] == ']');
        items += opens || text[at] == ',';
        if (depth < 0) /* The parser will get no further either. */
            break;
        if (depth > FFK_MAX_JSON_DEPTH)
            return FFK_REFUSE(FFK_ERROR_UNSUPPORTED, "%s: the JSON nests past the limit of %d",
                              name, FFK_MAX_JSON_DEPTH);
        if (items > FFK_MAX_JSON_ITEMS)
            return FFK_REFUSE(FFK_ERROR_UNSUPPORTED, "%s: the JSON passes the limit of %d items",
                              name, FFK_MAX_JSON_ITEMS);
        members[depth] = opens ? 0 : members[depth] + (text[at] == ':');
        if (members[depth] > FFK_MAX_TENSORS + 1) /* One may be __metadata__. */
            return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                              "%s: a JSON object passes the limit of %d tensors or other members",
                              name, FFK_MAX_TENSORS);
    }
    return FFK_OK;
}

static ffk_status parse_strict(const char *name, const char *text, size_t bytes, size_t flags,
                               json_t **root) {
    json_error_t error;
    errno = 0;
    json_t *value = json_loadb(text, bytes, flags, &error);
    /* Jansson reports a failed allocation as a syntax error, or with no text at all. */
    if (!value && (errno == ENOMEM || error.text[0] == '\0'))
        return FFK_REFUSE_MEMORY(name);
    if (!value)
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s: bad JSON at line %d, column %d: %s", name,
                          error.line, error.column, error.text);
    if (!json_is_object(value)) {
        json_decref(value);
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s: the JSON is an array, not an object", name);
    }
    *root = value;
    return FFK_OK;
}

#define ZERO_ESCAPE "\\u0000"

static ffk_status parse(const char *name, const char *text, size_t bytes, size_t flags,
                        json_t **root) {
    const size_t length = sizeof ZERO_ESCAPE - 1;
    if (!memmem(text, bytes, ZERO_ESCAPE, length))
        return parse_strict(name, text, bytes, flags, root);
    char *copy = malloc(bytes);
    if (!copy)
        return FFK_REFUSE_MEMORY(name);
    memcpy(copy, text, bytes);
    for (size_t at = 0; at < bytes; at += copy[at] == '\\' ? 2 : 1)
        if (starts_with(copy + at, bytes - at, ZERO_ESCAPE))
            memcpy(copy + at, "\\uFFFD", length);
    const ffk_status status = parse_strict(name, copy, bytes, flags, root);
    free(copy);
    return status;
}

ffk_status ffk_json_parse_header(const char *name, const char *text, size_t bytes, json_t **root) {
    FFK_PASS(ffk_json_check_limits(name, text, bytes));
    return parse(name, text, bytes, JSON_REJECT_DUPLICATES, root);
}

static bool is_huge_integer(const char *token, size_t bytes) {
    static const char largest[] = "9223372036854775807";
    const size_t digits = sizeof largest - 1;
    for (size_t at = 0; at < bytes; at++)
        if (!is_digit(token[at]))
            return false;
    return bytes > digits || (bytes == digits && memcmp(token, largest, digits) > 0);
}

/* Respells what Python writes and JSON lacks. Gives the new size; `out` may be NULL. */
static size_t make_strict(const char *text, size_t bytes, char *out) {
    size_t written = 0;
    for (size_t at = 0; at < bytes;) {
        size_t kept = token_bytes(text + at, bytes - at), dropped = 0;
        const char *added = is_huge_integer(text + at, kept) ? ".0" : "";
        if (starts_with(text + at, bytes - at, "Infinity")) {
            kept = 0;
            dropped = strlen("Infinity");
            added = "1.7976931348623157e308";
        } else if (starts_with(text + at, bytes - at, "NaN")) {
            kept = 0;
            dropped = strlen("NaN");
            added = "null";
        }
        if (out) {
            memcpy(out + written, text + at, kept);
            memcpy(out + written + kept, added, strlen(added) + 1);
        }
        written += kept + strlen(added);
        at += kept + dropped;
    }
    return written;
}

static ffk_status parse_utf8(const char *name, const char *text, size_t bytes, json_t **root,
                             ffk_json_texts *texts) {
    const size_t mark = starts_with(text, bytes, "\xEF\xBB\xBF") ? 3 : 0;
    FFK_PASS(ffk_json_check_limits(name, text, bytes));
    const size_t size = make_strict(text + mark, bytes - mark, NULL);
    char *copy = calloc(size + 1, 1);
    if (!copy)
        return FFK_REFUSE_MEMORY(name);
    make_strict(text + mark, bytes - mark, copy);
    const ffk_status status = parse(name, copy, size, 0, root);
    if (status != FFK_OK || !texts) {
        free(copy);
        return status;
    }
    *texts = (ffk_json_texts){.saved = strndup(text + mark, bytes - mark), .strict = copy};
    return texts->saved ? FFK_OK : FFK_REFUSE_MEMORY(name);
}

/* Windows PowerShell saves redirected text as UTF-16. `room` shrinks by what is written. */
static ffk_status utf16_to_utf8(const char *name, const char *text, size_t bytes, char *out,
                                size_t *room) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED, "%s is UTF-16; save it as UTF-8", name);
    char *in = (char *)text;
    const size_t converted = iconv(converter, &in, &bytes, &out, room);
    iconv_close(converter);
    if (converted == (size_t)-1)
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s: bad UTF-16 at byte %td", name, in - text);
    return FFK_OK;
}

ffk_status ffk_json_parse_document(const char *name, const char *text, size_t bytes, size_t limit,
                                   json_t **root, ffk_json_texts *texts) {
    if (bytes > limit)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED, "%s has %zu bytes; the limit is %zu", name, bytes,
                          limit);
    if (!starts_with(text, bytes, "\xFF\xFE") && !starts_with(text, bytes, "\xFE\xFF"))
        return parse_utf8(name, text, bytes, root, texts);

    const size_t capacity = 2 * bytes;
    size_t room = capacity;
    char *utf8 = malloc(capacity);
    if (!utf8)
        return FFK_REFUSE_MEMORY(name);
    ffk_status status = utf16_to_utf8(name, text, bytes, utf8, &room);
    if (status == FFK_OK)
        status = parse_utf8(name, utf8, capacity - room, root, texts);
    free(utf8);
    return status;
}

ffk_status ffk_json_parse_file(const char *path, size_t limit, json_t **root) {
    ffk_file file;
    ffk_status status = ffk_file_map(path, &file);
    if (status == FFK_OK)
        status = ffk_json_parse_document(path, file.data, file.bytes, limit, root, NULL);
    ffk_file_close(&file);
    return status;
}

const json_t *ffk_json_for_layer(const json_t *value, int64_t layer) {
    const json_t *item = json_array_get(value, (size_t)layer);
    return item ? item : value;
}

json_t *ffk_json_member(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

const char *ffk_json_text(const json_t *object, const char *key, const char *absent) {
    const json_t *value = ffk_json_member(object, key);
    if (!value)
        return absent;
    return json_is_string(value) ? json_string_value(value) : "(not a string)";
}

int64_t ffk_json_count(const json_t *value) {
    const double number = json_number_value(value);
    if (!(number >= 1 && number <= FFK_MAX_DIMENSION))
        return 0;
    return (double)(int64_t)number == number ? (int64_t)number : 0;
}
