/* The start of a GGUF file: its header and its keys. Long arrays are stepped over, never copied,
 * so a vocabulary costs no memory. */
#include "checkpoint/files/gguf.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* The least that each takes in a file, with an empty name. */
enum {
    KEY_BYTES = 8 + 4 + 1,
    TENSOR_BYTES = 8 + 4 + 4 + 8
};

static const struct {
    const char *name;
    size_t bytes; /* Of a string or an array: the least. */
    bool is_signed;
} kinds[FFK_GGUF_KINDS] = {
    {"u8", 1, false},     {"i8", 1, true},      {"u16", 2, false}, {"i16", 2, true},
    {"u32", 4, false},    {"i32", 4, true},     {"f32", 4, true},  {"bool", 1, false},
    {"string", 8, false}, {"array", 12, false}, {"u64", 8, false}, {"i64", 8, true},
    {"f64", 8, true},
};

/* ---- Stepping through the file --------------------------------------------------------------- */

static ffk_status need_room(const ffk_gguf_cursor *cursor, uint64_t count, size_t each,
                            const char *what) {
    const ffk_file *file = cursor->file;
    const bool in_file = count <= (file->bytes - cursor->at) / each;
    if (in_file && cursor->at + count * each <= FFK_MAX_HEADER_BYTES)
        return FFK_OK;
    if (in_file)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                          "%s: %" PRIu64 " %s at byte %zu take the header past the limit of %d "
                          "bytes",
                          file->path, count, what, cursor->at, FFK_MAX_HEADER_BYTES);
    return FFK_REFUSE(FFK_ERROR_CORRUPT,
                      "%s is cut short or damaged: it has %zu bytes, which leaves no room for "
                      "%" PRIu64 " %s at byte %zu%s%s%s",
                      file->path, file->bytes, count, what, cursor->at,
                      cursor->name[0] ? ", in or after \"" : "", cursor->name,
                      cursor->name[0] ? "\"" : "");
}

ffk_status ffk_gguf_take(ffk_gguf_cursor *cursor, void *field, size_t bytes) {
    FFK_PASS(need_room(cursor, bytes, 1, "bytes"));
    memcpy(field, cursor->file->data + cursor->at, bytes);
    cursor->at += bytes;
    return FFK_OK;
}

static ffk_status skip_string(ffk_gguf_cursor *cursor, uint64_t *length) {
    FFK_PASS(ffk_gguf_take(cursor, length, sizeof *length));
    FFK_PASS(need_room(cursor, *length, 1, "bytes of text"));
    cursor->at += *length;
    return FFK_OK;
}

ffk_status ffk_gguf_take_name(ffk_gguf_cursor *cursor) {
    uint64_t length = 0;
    FFK_PASS(skip_string(cursor, &length));
    const char *path = cursor->file->path, *name = cursor->file->data + cursor->at - length;
    if (length > FFK_MAX_NAME_BYTES)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                          "%s: the name \"%.60s...\" has %" PRIu64 " bytes; the limit is %d", path,
                          name, length, FFK_MAX_NAME_BYTES);
    memcpy(cursor->name, name, length);
    cursor->name[length] = '\0';
    if (length == 0 || strlen(cursor->name) != length)
        return FFK_REFUSE(FFK_ERROR_CORRUPT,
                          "%s: the name \"%s\" before byte %zu is empty or holds a zero byte", path,
                          cursor->name, cursor->at);
    return FFK_OK;
}

static ffk_status take_kind(ffk_gguf_cursor *cursor, uint32_t *kind) {
    FFK_PASS(ffk_gguf_take(cursor, kind, sizeof *kind));
    if (*kind >= FFK_GGUF_KINDS)
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s: key \"%s\" has the unknown type %" PRIu32,
                          cursor->file->path, cursor->name, *kind);
    return FFK_OK;
}

static ffk_status skip_values(ffk_gguf_cursor *cursor, uint32_t kind, uint64_t count) {
    FFK_PASS(need_room(cursor, count, kinds[kind].bytes, count == 1 ? "value" : "values"));
    if (kind != FFK_GGUF_STRING)
        cursor->at += count * kinds[kind].bytes;
    for (uint64_t i = 0, length = 0; kind == FFK_GGUF_STRING && i < count; i++)
        FFK_PASS(skip_string(cursor, &length));
    return FFK_OK;
}

ffk_status ffk_gguf_take_key(ffk_gguf_cursor *cursor, ffk_gguf_value *value) {
    FFK_PASS(ffk_gguf_take_name(cursor));
    FFK_PASS(take_kind(cursor, &value->kind));
    const size_t start = cursor->at;
    uint32_t kind = value->kind;
    uint64_t count = 1;
    if (kind == FFK_GGUF_ARRAY) {
        FFK_PASS(take_kind(cursor, &kind));
        FFK_PASS(ffk_gguf_take(cursor, &count, sizeof count));
    }
    if (kind == FFK_GGUF_ARRAY)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                          "%s: key \"%s\" is an array of arrays, which neither ffk nor ggml reads",
                          cursor->file->path, cursor->name);
    FFK_PASS(skip_values(cursor, kind, count));
    value->data = cursor->file->data + start;
    value->bytes = cursor->at - start;
    return FFK_OK;
}

/* ---- The header ------------------------------------------------------------------------------ */

bool ffk_gguf_has_magic(const ffk_file *file) {
    return file->bytes >= 4 && memcmp(file->data, "GGUF", 4) == 0;
}

static ffk_status take_version(ffk_gguf_cursor *cursor) {
    uint32_t version = 0;
    FFK_PASS(ffk_gguf_take(cursor, &version, sizeof version));
    if (version != 0 && (version & 0xFFFF) == 0)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED,
                          "%s is a big-endian GGUF file; ffk reads little-endian ones",
                          cursor->file->path);
    if (version != 2 && version != 3)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED, "%s is GGUF v%" PRIu32 "; ffk reads v2 and v3",
                          cursor->file->path, version);
    return FFK_OK;
}

ffk_status ffk_gguf_start(const ffk_file *file, ffk_gguf_cursor *cursor) {
    *cursor = (ffk_gguf_cursor){.file = file, .at = 4};
    if (!ffk_gguf_has_magic(file)) {
        FFK_PASS(ffk_file_refuse_lookalike(file, "GGUF"));
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s is not a GGUF file: it must start with \"GGUF\"",
                          file->path);
    }
    FFK_PASS(take_version(cursor));
    FFK_PASS(ffk_gguf_take(cursor, &cursor->tensors, sizeof cursor->tensors));
    FFK_PASS(ffk_gguf_take(cursor, &cursor->keys, sizeof cursor->keys));
    FFK_PASS(need_room(cursor, cursor->tensors, TENSOR_BYTES, "tensors"));
    FFK_PASS(need_room(cursor, cursor->keys, KEY_BYTES, "keys"));
    if (cursor->keys > FFK_MAX_KEYS)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED, "%s has %" PRIu64 " keys; the limit is %d",
                          file->path, cursor->keys, FFK_MAX_KEYS);
    if (cursor->tensors > FFK_MAX_TENSORS)
        return FFK_REFUSE(FFK_ERROR_UNSUPPORTED, "%s has %" PRIu64 " tensors; the limit is %d",
                          file->path, cursor->tensors, FFK_MAX_TENSORS);
    return FFK_OK;
}

/* ---- Values ---------------------------------------------------------------------------------- */

enum {
    LISTED_VALUES = 128
};

typedef struct short_text {
    char text[48];
} short_text;

/* JSON has no NaN and no infinity, so they become what they do in a config. */
static json_t *decode_real(const ffk_gguf_value *value, short_text *spelled) {
    union {
        float narrow;
        double wide;
    } stored = {0};
    memcpy(&stored, value->data, value->bytes);
    const bool narrow = value->kind == FFK_GGUF_F32;
    const double number = narrow ? (double)stored.narrow : stored.wide;
    (void)snprintf(spelled->text, sizeof spelled->text, "%.*g", narrow ? 9 : 17, number);
    return isnan(number) ? json_null() : json_real(fmax(-DBL_MAX, fmin(number, DBL_MAX)));
}

static json_t *decode_integer(const ffk_gguf_value *value, short_text *spelled) {
    const bool negative = kinds[value->kind].is_signed && (value->data[value->bytes - 1] & 0x80);
    uint64_t bits = negative ? UINT64_MAX : 0;
    memcpy(&bits, value->data, value->bytes);
    (void)snprintf(spelled->text, sizeof spelled->text, "%s%" PRIu64, negative ? "-" : "",
                   negative ? -bits : bits);
    return negative || bits <= INT64_MAX ? json_integer((json_int_t)bits) : json_real((double)bits);
}

/* Short lists of numbers are settings for each layer, such as clamps and the experts that a token
 * takes. Other arrays stay empty. */
static json_t *decode_array(const ffk_gguf_value *value, short_text *spelled) {
    uint32_t kind = 0;
    uint64_t count = 0;
    memcpy(&kind, value->data, sizeof kind);
    memcpy(&count, value->data + sizeof kind, sizeof count);
    (void)snprintf(spelled->text, sizeof spelled->text, "[%" PRIu64 " x %s]", count,
                   kinds[kind].name);
    json_t *items = json_array();
    const size_t size = kinds[kind].bytes;
    const bool listed = size == sizeof(int32_t) && count <= LISTED_VALUES; /* u32, i32 and f32. */
    for (uint64_t i = 0; items && listed && i < count; i++) {
        const char *data = value->data + sizeof kind + sizeof count + i * size;
        short_text unused;
        const ffk_gguf_value item = {kind, data, size};
        json_t *number =
            kind == FFK_GGUF_F32 ? decode_real(&item, &unused) : decode_integer(&item, &unused);
        if (json_array_append_new(items, number) != 0) {
            json_decref(items);
            items = NULL;
        }
    }
    return items;
}

/* NULL if memory ran out. A string is its own spelling. */
static json_t *decode(const ffk_gguf_value *value, short_text *spelled) {
    switch (value->kind) {
    case FFK_GGUF_STRING:
        return json_stringn_nocheck(value->data + 8, value->bytes - 8);
    case FFK_GGUF_ARRAY:
        return decode_array(value, spelled);
    case FFK_GGUF_F32:
    case FFK_GGUF_F64:
        return decode_real(value, spelled);
    case FFK_GGUF_BOOL:
        *spelled = value->data[0] ? (short_text){"true"} : (short_text){"false"};
        return json_boolean(value->data[0]);
    default:
        return decode_integer(value, spelled);
    }
}

static ffk_status store(const ffk_gguf_cursor *cursor, const ffk_gguf_value *value,
                        json_t *settings, json_t *texts) {
    const char *path = cursor->file->path, *key = cursor->name;
    if (json_object_get(settings, key))
        return FFK_REFUSE(FFK_ERROR_CORRUPT, "%s has the key \"%s\" twice", path, key);
    short_text spelled = {""};
    json_t *setting = decode(value, &spelled);
    if (json_object_set_new_nocheck(settings, key, setting) != 0)
        return FFK_REFUSE_MEMORY(path);
    if (!texts || json_object_get(texts, key))
        return FFK_OK;
    json_t *text = json_is_string(setting) ? json_incref(setting) : json_string(spelled.text);
    return json_object_set_new_nocheck(texts, key, text) == 0 ? FFK_OK : FFK_REFUSE_MEMORY(path);
}

ffk_status ffk_gguf_take_keys(ffk_gguf_cursor *cursor, json_t *settings, json_t *texts) {
    for (uint64_t i = 0; i < cursor->keys; i++) {
        ffk_gguf_value value;
        FFK_PASS(ffk_gguf_take_key(cursor, &value));
        FFK_PASS(store(cursor, &value, settings, texts));
    }
    return FFK_OK;
}
