#include "model/record_json.h"

#include <assert.h>
#include <errno.h>
#include <time.h>

#include "common/text.h"
#include "model/labels.h"
#include "quota/limits_json.h"
#include "quota/qos_json.h"

#define ABOUT "about"

json_t *time_to_json(int64_t unix_seconds)
{
    time_t seconds = unix_seconds;
    struct tm parts;
    char text[32];

    if (!gmtime_r(&seconds, &parts) || !strftime(text, sizeof(text), "%FT%TZ", &parts))
        return NULL;
    return json_string(text);
}

static json_t *show_field(const struct field *field, const void *record)
{
    const void *member = field_member(field, record);

    if (field->show)
        return field->show(record);
    if (field_is_null(field, record))
        return json_null();
    switch (field->type) {
    case FIELD_JSON:
    case FIELD_LABELS:
        return json_loads(member, 0, NULL);
    case FIELD_COUNT:
    case FIELD_OPTIONAL_COUNT:
        return json_integer(*(const int64_t *)member);
    case FIELD_TIME:
        return time_to_json(*(const int64_t *)member);
    case FIELD_REAL:
        return json_real(*(const double *)member);
    case FIELD_FLAG:
        return json_boolean(*(const bool *)member);
    case FIELD_CHOICE:
        return json_string(field->choices[*(const unsigned *)member]);
    case FIELD_QOS:
        return qos_to_json(member);
    case FIELD_QUOTA:
        return quota_to_json(member, 0);
    default:
        return json_string(member);
    }
}

json_t *record_show(const struct record_type *type, enum field_trait view, const void *record)
{
    json_auto_t *object = json_object();

    for_each_field (field, type) {
        if (!(field->traits & view))
            continue;
        json_auto_t *value = show_field(field, record);
        if (json_is_null(value) && field->traits & HIDDEN_IF_NULL)
            continue;
        if (json_object_set(object, field_shown_name(field), value) < 0)
            return NULL;
    }
    return json_incref(object);
}

void json_field_name(struct json_fields *fields, const char *field, enum json_presence presence,
                     const char **name)
{
    const char *text = NULL;

    json_field_string(fields, field, presence, NAME_MAX_BYTES, &text);
    if (!text)
        return;
    if (!name_is_well_spelt(text))
        json_field_refuse(fields, field,
                          "must start with an ASCII letter or digit, and go on with only those, "
                          "'.', '_' and '-'");
    else if (id_is_valid(text, NULL))
        json_field_refuse(fields, field, "must not be shaped like an ID");
    else
        *name = text;
}

/* A null in the request unsets a field that can be null, but never takes away a name. */
static int read_field(const struct field *field, enum field_trait trait, struct json_fields *fields,
                      void *member)
{
    const char *name = field_shown_name(field), *text = NULL;
    bool is_unset = json_field_is_null(fields, name);

    if (is_unset && field->type == FIELD_OPTIONAL_COUNT)
        *(uint64_t *)member = COUNT_UNSET;
    if (is_unset && field->traits & NULLABLE && field->type != FIELD_NAME)
        memset(member, 0, field->size);
    switch (field->type) {
    case FIELD_TEXT:
        json_field_string(fields, name, JSON_OPTIONAL, field->size - 1, &text);
        break;
    case FIELD_NAME:
        json_field_name(fields, name, trait == SET_AT_CREATION ? JSON_REQUIRED : JSON_OPTIONAL,
                        &text);
        break;
    case FIELD_COUNT:
    case FIELD_OPTIONAL_COUNT:
        json_field_count(fields, name, JSON_OPTIONAL, field->least, field->most, member);
        break;
    case FIELD_FLAG:
        json_field_bool(fields, name, JSON_OPTIONAL, member);
        break;
    case FIELD_CHOICE:
        json_field_choice(fields, name, JSON_OPTIONAL, field->choices, member);
        break;
    case FIELD_QOS:
        qos_read(fields, name, member);
        break;
    case FIELD_QUOTA:
        quota_read(fields, name, member);
        break;
    default:
        assert(field->type == FIELD_LABELS);
        return labels_read(fields, member);
    }
    if (text)
        text_set(member, field->size, text);
    return 0;
}

int record_read(const struct record_type *type, enum field_trait view, enum field_trait trait,
                struct json_fields *fields, void *record)
{
    int r = 0;

    for_each_field (field, type) {
        if (r == 0 && field->traits & view && field->traits & trait)
            r = read_field(field, trait, fields, field_member(field, record));
    }
    return r;
}

bool field_find_in_message(const struct field *field, struct message_place *place)
{
    const char *path = field->sent_as ?: field->name, *dot = strchr(path, '.');

    if (!(field->traits & SENT)) {
        *place = (struct message_place){ABOUT, field->name};
        return field_is_stored(field) && !(field->traits & (IMPLIED | TRANSIENT));
    }
    *place = (struct message_place){.key = dot ? dot + 1 : path};
    if (dot)
        text_set(place->parent, dot - path + 1, path);
    return true;
}

/* Nodes have stored messages in this form, so it cannot change. */
static json_t *encode_field(const struct field *field, const void *record, bool is_about)
{
    const void *member = field_member(field, record);

    if (field->type == FIELD_TIME)
        return json_integer(*(const int64_t *)member);
    if (field->type == FIELD_LABELS)
        return json_string(member);
    if (field->type == FIELD_FLAG && is_about)
        return json_integer(*(const bool *)member);
    return show_field(field, record);
}

static bool is_left_out(const struct field *field, const void *record, unsigned protocol)
{
    return protocol < field->sent_since || field_is_null(field, record) ||
           ((field->traits & SENT_IF_SET) == SENT_IF_SET && field_is_zero(field, record));
}

int record_add_to_message(const struct record_type *type, const void *record, unsigned protocol,
                          json_t *message)
{
    struct message_place place;

    for_each_field (field, type) {
        if (!field_find_in_message(field, &place) || is_left_out(field, record, protocol))
            continue;
        if (*place.parent && !json_object_get(message, place.parent))
            json_object_set_new(message, place.parent, json_object());
        if (json_object_set_new(*place.parent ? json_object_get(message, place.parent) : message,
                                place.key,
                                encode_field(field, record, text_equals(place.parent, ABOUT))) < 0)
            return -ENOMEM;
    }
    return 0;
}
