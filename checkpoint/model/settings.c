/* A model's settings by name. */
#include "checkpoint/bounds.h"
#include "checkpoint/checkpoint.h"

#include <stdio.h>
#include <string.h>

/* `key` is a member of `object`, or leads to one through nested objects, with dots between. */
static const json_t *follow(const json_t *object, const char *key) {
    for (;;) {
        const json_t *value = ffk_json_member(object, key);
        const char *dot = strchr(key, '.');
        if (value || !dot)
            return value;
        char name[FFK_MAX_NAME_BYTES + 1];
        (void)snprintf(name, sizeof name, "%.*s", (int)(dot - key), key);
        object = json_object_get(object, name);
        key = dot + 1;
    }
}

static ffk_status find(const ffk_checkpoint *checkpoint, const char *key, const json_t **value) {
    FFK_NEED(checkpoint);
    FFK_NEED(key);
    *value = follow(checkpoint->config.model, key);
    if (!*value)
        *value = follow(checkpoint->config.root, key);
    if (!*value)
        return FFK_REFUSE(FFK_ERROR_NOT_FOUND, "%s has no setting \"%s\"", checkpoint->path, key);
    return FFK_OK;
}

static ffk_status refuse_kind(const ffk_checkpoint *checkpoint, const char *key, const char *kind) {
    return FFK_REFUSE(FFK_ERROR_UNSUPPORTED, "%s: the setting \"%s\" is not a single %s",
                      checkpoint->config.name, key, kind);
}

ffk_status ffk_checkpoint_get_number(const ffk_checkpoint *checkpoint, const char *key,
                                     double *value) {
    FFK_NEED(value);
    const json_t *found = NULL;
    FFK_PASS(find(checkpoint, key, &found));
    if (!json_is_number(found) && !json_is_boolean(found))
        return refuse_kind(checkpoint, key, "number");
    *value = json_is_true(found) ? 1 : json_number_value(found);
    return FFK_OK;
}

ffk_status ffk_checkpoint_get_text(const ffk_checkpoint *checkpoint, const char *key,
                                   const char **value) {
    FFK_NEED(value);
    const json_t *found = NULL;
    FFK_PASS(find(checkpoint, key, &found));
    if (!json_is_string(found))
        return refuse_kind(checkpoint, key, "string");
    *value = json_string_value(found);
    return FFK_OK;
}
