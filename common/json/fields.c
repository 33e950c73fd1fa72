#include "common/json/fields.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/id.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool nests_within(json_t *value, unsigned levels)
{
    const char *key;
    size_t index;
    json_t *child;

    if (levels == 0)
        return !json_is_object(value) && !json_is_array(value);
    json_object_foreach (value, key, child) {
        if (!nests_within(child, levels - 1))
            return false;
    }
    json_array_foreach (value, index, child) {
        if (!nests_within(child, levels - 1))
            return false;
    }
    return true;
}

static int refuse_depth(struct error *error)
{
    return error_set(error, -EINVAL, "The body nests deeper than the limit of %d levels.",
                     JSON_DEPTH_MAX);
}

static int explain_syntax(const json_error_t *cause, struct error *error)
{
    switch (json_error_code(cause)) {
    case json_error_stack_overflow:
        return refuse_depth(error);
    case json_error_numeric_overflow:
        return error_set(error, -EINVAL,
                         "The number at line %d, column %d is beyond the limit of %" PRId64 ".",
                         cause->line, cause->column, INT64_MAX);
    case json_error_null_character:
    case json_error_null_byte_in_key:
        return error_set(error, -EINVAL, "The string at line %d, column %d holds a NUL character.",
                         cause->line, cause->column);
    case json_error_invalid_utf8:
        return error_set(error, -EINVAL, "The body is not UTF-8 at line %d, column %d.",
                         cause->line, cause->column);
    default:
        return error_set(error, -EINVAL, "The body is not valid JSON at line %d, column %d: %s.",
                         cause->line, cause->column, cause->text);
    }
}

int json_parse_object(const char *bytes, size_t count, json_t **object, struct error *error)
{
    size_t mark = strlen(BYTE_ORDER_MARK);
    json_error_t cause;

    if (count == 0) {
        bytes = "{}";
        count = strlen(bytes);
    }
    if (memchr(bytes, '\0', count))
        return error_set(error, -EINVAL, "The body holds a NUL byte. Send UTF-8, not UTF-16.");
    if (count < mark || memcmp(bytes, BYTE_ORDER_MARK, mark) != 0)
        mark = 0;

    json_auto_t *parsed =
        json_loadb(bytes + mark, count - mark, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &cause);
    if (!parsed)
        return explain_syntax(&cause, error);
    if (!nests_within(parsed, JSON_DEPTH_MAX))
        return refuse_depth(error);
    if (!json_is_object(parsed))
        return error_set(error, -EINVAL, "The body must be a JSON object.");
    *object = json_incref(parsed);
    return 0;
}

void json_field_refuse(struct json_fields *fields, const char *name, const char *format, ...)
{
    struct error rule;
    va_list arguments;

    if (fields->failed)
        return;
    va_start(arguments, format);
    vsnprintf(rule.text, sizeof(rule.text), format, arguments);
    va_end(arguments);
    fields->failed = true;
    error_format(&fields->error, "The field '%s%s%.64s' %s.", fields->parent ? fields->parent : "",
                 fields->parent ? "." : "", name, rule.text);
}

json_t *json_field_any(struct json_fields *fields, const char *name)
{
    json_t *value = json_object_get(fields->object, name);

    assert(fields->known_count < JSON_FIELDS_MAX);
    fields->known[fields->known_count++] = name;
    return json_is_null(value) ? NULL : value;
}

static json_t *take(struct json_fields *fields, const char *name, enum json_presence presence)
{
    json_t *value = json_field_any(fields, name);

    if (!value && presence == JSON_REQUIRED)
        json_field_refuse(fields, name, "is required");
    return value;
}

void json_field_string(struct json_fields *fields, const char *name, enum json_presence presence,
                       size_t most_bytes, const char **value)
{
    json_t *field = take(fields, name, presence);
    size_t length = json_string_length(field);

    if (length > 0 && length <= most_bytes)
        *value = json_string_value(field);
    else if (field)
        json_field_refuse(fields, name, "must be a string of 1 to %zu bytes", most_bytes);
}

void json_field_count(struct json_fields *fields, const char *name, enum json_presence presence,
                      uint64_t least, uint64_t most, uint64_t *value)
{
    json_t *field = take(fields, name, presence);
    json_int_t number = json_is_integer(field) ? json_integer_value(field) : -1;

    if (number >= 0 && (uint64_t)number >= least && (uint64_t)number <= most)
        *value = number;
    else if (field)
        json_field_refuse(fields, name, "must be an integer from %" PRIu64 " to %" PRIu64, least,
                          most);
}

void json_field_bool(struct json_fields *fields, const char *name, enum json_presence presence,
                     bool *value)
{
    json_t *field = take(fields, name, presence);

    if (json_is_boolean(field))
        *value = json_is_true(field);
    else if (field)
        json_field_refuse(fields, name, "must be true or false");
}

void json_field_id(struct json_fields *fields, const char *name, enum json_presence presence,
                   const char *kind, const char **value)
{
    json_t *field = take(fields, name, presence);
    const char *text = json_string_value(field);

    if (text && id_is_valid(text, kind))
        *value = text;
    else if (field)
        json_field_refuse(fields, name, "must be an ID that starts with %s_", kind);
}

/* Writes "a, b, c" into an empty list. */
static void list_words(struct error *list, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        error_format(list, "%s%s%s", list->text, i ? ", " : "", words[i]);
}

void json_field_choice(struct json_fields *fields, const char *name, enum json_presence presence,
                       const char *const *choices, unsigned *index)
{
    json_t *field = take(fields, name, presence);
    const char *text = json_string_value(field);
    struct error list = {""};
    unsigned i;

    if (!field)
        return;
    for (i = 0; choices[i]; i++) {
        if (text && strcmp(text, choices[i]) == 0) {
            *index = i;
            return;
        }
    }
    list_words(&list, choices, i);
    json_field_refuse(fields, name, "must be one of: %s", list.text);
}

struct json_fields json_field_object(struct json_fields *fields, const char *name)
{
    json_t *field = json_field_any(fields, name);

    if (field && !json_is_object(field))
        json_field_refuse(fields, name, "must be an object");
    return (struct json_fields){.object = json_is_object(field) ? field : NULL, .parent = name};
}

static bool is_known(const struct json_fields *fields, const char *name)
{
    for (size_t i = 0; i < fields->known_count; i++) {
        if (strcmp(name, fields->known[i]) == 0)
            return true;
    }
    return false;
}

int json_fields_finish(struct json_fields *fields)
{
    const char *name;
    json_t *value;

    json_object_foreach (fields->object, name, value) {
        if (is_known(fields, name))
            continue;
        /* A misspelt field also counts as missing, and the spelling is the better hint. */
        fields->failed = false;
        json_field_refuse(fields, name, "is unknown");
        break;
    }
    return fields->failed ? -EINVAL : 0;
}

void json_fields_finish_nested(struct json_fields *parent, struct json_fields *nested)
{
    if (json_fields_finish(nested) == 0 || parent->failed)
        return;
    parent->failed = true;
    parent->error = nested->error;
}
