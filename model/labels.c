#include "model/labels.h"

#include <errno.h>

#include "common/id.h"
#include "common/text.h"

enum {
    LABELS_MAX = 32,
    KEY_MAX_BYTES = 128,
    VALUE_MAX_BYTES = 256,
};

static bool is_key(const char *key)
{
    return *key && strlen(key) <= KEY_MAX_BYTES && !key[strspn(key, ALPHANUMERIC "._-/")];
}

/* A comma would end the value in a filter. */
static bool is_value(const json_t *value)
{
    const unsigned char *c = (const unsigned char *)json_string_value(value);

    while (c && *c >= ' ' && *c != 0x7f && *c != ',')
        c++;
    return c && !*c && json_string_length(value) <= VALUE_MAX_BYTES;
}

static int merge(struct json_fields *fields, json_t *labels, json_t *patch)
{
    const char *key;
    json_t *value;

    json_object_foreach (patch, key, value) {
        if (!is_key(key))
            json_field_refuse(
                fields, "labels",
                "must have keys of 1 to %d ASCII letters, digits, '.', '_', '-' and '/'",
                KEY_MAX_BYTES);
        else if (json_is_null(value))
            json_object_del(labels, key);
        else if (!is_value(value))
            json_field_refuse(
                fields, "labels",
                "must give '%s' a string of up to %d bytes, without commas or control "
                "characters",
                key, VALUE_MAX_BYTES);
        else if (json_object_set(labels, key, value) < 0)
            return -ENOMEM;
    }
    return 0;
}

int labels_read(struct json_fields *fields, char text[LABELS_TEXT_SIZE])
{
    json_t *patch = json_field_object(fields, "labels").object;
    json_auto_t *labels =
        json_loads(json_field_is_null(fields, "labels") ? NO_LABELS : text, 0, NULL);
    int r = labels ? merge(fields, labels, patch) : -ENOMEM;

    if (r < 0)
        return r;
    size_t length = json_dumpb(labels, text, LABELS_TEXT_SIZE, JSON_COMPACT | JSON_SORT_KEYS);
    if (length >= LABELS_TEXT_SIZE || json_object_size(labels) > LABELS_MAX) {
        json_field_refuse(fields, "labels", "must leave at most %d labels, and %d bytes of JSON",
                          LABELS_MAX, LABELS_TEXT_SIZE - 1);
        length = 0;
    }
    text[length] = '\0';
    return 0;
}

bool labels_match(const char *text, const char *filter)
{
    json_auto_t *labels = json_loads(text, 0, NULL);
    AUTO(free_text) char *terms = strdup(filter);

    for (char *rest = terms, *wanted; (wanted = strsep(&rest, ","));) {
        const char *value = json_optional_text(labels, strsep(&wanted, "="));

        if (!value || (wanted && !text_equals(wanted, value)))
            return false; // NOLINT(clang-analyzer-unix.Malloc): it does not know AUTO
    }
    return terms != NULL;
}
