/* Reads JSON from outside, strictly, with errors that name the field:
 *
 *     struct json_fields fields = json_fields_of(body);
 *     json_field_string(&fields, "name", JSON_REQUIRED, 128, &name);
 *     json_field_bool(&fields, "force", JSON_OPTIONAL, &force);
 *     if (json_fields_finish(&fields) < 0)
 *         ... fields.error.text ...
 *
 * The first error sticks. A field that is absent or null leaves its output untouched, so put the
 * default there first. Strings and objects live as long as the body. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

enum {
    JSON_DEPTH_MAX = 8,
    JSON_FIELDS_MAX = 32,
};

enum json_presence {
    JSON_OPTIONAL,
    JSON_REQUIRED,
};

struct json_fields {
    json_t *object;
    const char *parent; /* the field that holds a nested object, or NULL */
    const char *known[JSON_FIELDS_MAX];
    size_t known_count;
    bool failed;
    struct error error;
};

/* Takes one object in UTF-8, after an optional byte order mark; no bytes at all stand for {}.
 * Duplicate keys, NUL characters and nesting beyond JSON_DEPTH_MAX are -EINVAL. */
int json_parse_object(const char *bytes, size_t count, json_t **object, struct error *error);

/* Whether JSON can carry it, which takes UTF-8. */
static inline bool json_text_is_valid(const char *text)
{
    json_auto_t *string = json_string(text);

    return string != NULL;
}

static inline struct json_fields json_fields_of(json_t *object)
{
    return (struct json_fields){.object = object};
}

/* Takes 1 to `most_bytes` bytes. */
void json_field_string(struct json_fields *fields, const char *name, enum json_presence presence,
                       size_t most_bytes, const char **value);

/* `most` is at most INT64_MAX. */
void json_field_count(struct json_fields *fields, const char *name, enum json_presence presence,
                      uint64_t least, uint64_t most, uint64_t *value);

void json_field_bool(struct json_fields *fields, const char *name, enum json_presence presence,
                     bool *value);

/* Takes an ID of that kind, as common/id.h defines them. */
void json_field_id(struct json_fields *fields, const char *name, enum json_presence presence,
                   const char *kind, const char **value);

/* Takes one of `choices`, which end with NULL, and gives its index. */
void json_field_choice(struct json_fields *fields, const char *name, enum json_presence presence,
                       const char *const *choices, unsigned *index);

/* Returns a reader for a nested object, which needs json_fields_finish_nested(). If the
 * field is absent or null, the reader has no fields. */
struct json_fields json_field_object(struct json_fields *fields, const char *name);

/* For JSON that needs no checking. NULL unless the field is a string. */
static inline const char *json_optional_text(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

/* In a merge patch, null removes what an absent field leaves alone. */
static inline bool json_field_is_null(const struct json_fields *fields, const char *name)
{
    return json_is_null(json_object_get(fields->object, name));
}

/* Accepts the field without checking it, and returns it, or NULL if it is absent or null. */
json_t *json_field_any(struct json_fields *fields, const char *name);

/* Fails with "The field 'NAME' " and the formatted rest of the sentence, for a caller's own rule.
 */
void json_field_refuse(struct json_fields *fields, const char *name, const char *format, ...)
    PRINTF_LIKE(3);

/* Returns -EINVAL, with fields->error set, if a field was wrong or was never asked for. */
int json_fields_finish(struct json_fields *fields);

/* Finishes a nested object, whose fault becomes the parent's. */
void json_fields_finish_nested(struct json_fields *parent, struct json_fields *nested);
