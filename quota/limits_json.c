#include "quota/limits_json.h"

void quota_read(struct json_fields *parent, const char *name, struct quota_amounts *limits)
{
    struct json_fields fields = json_field_object(parent, name);

    for (enum quota_key key = 0; key < QUOTA_KEY_COUNT; key++) {
        const char *key_name = quota_key_name(key);
        if (json_field_is_null(parent, name) || json_field_is_null(&fields, key_name))
            limits->of[key] = QUOTA_UNLIMITED;
        json_field_count(&fields, key_name, JSON_OPTIONAL, 0, QUOTA_UNLIMITED, &limits->of[key]);
    }
    json_fields_finish_nested(parent, &fields);
}

json_t *quota_to_json(const struct quota_amounts *amounts, enum quota_key first)
{
    json_auto_t *object = json_object();

    for (enum quota_key key = first; key < QUOTA_KEY_COUNT; key++) {
        uint64_t amount = amounts->of[key];
        if (json_object_set_new(object, quota_key_name(key),
                                amount == QUOTA_UNLIMITED ? json_null() : json_integer(amount)) < 0)
            return NULL;
    }
    return json_incref(object);
}
