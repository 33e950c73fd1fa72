#include "quota/shares_json.h"

#include <sys/param.h>

#include "quota/limits_json.h"

json_t *share_to_json(const struct share *share)
{
    json_auto_t *parts = json_object();

    qos_for_each_meter (scope, unit) {
        if (json_object_set_new(parts, qos_meter_name(scope, unit),
                                json_integer(share->parts[scope][unit])) < 0)
            return NULL;
    }
    return json_pack("{so sO}", "quota", quota_to_json(&share->quota, QUOTA_FIRST_OF_NODE), "qos",
                     parts);
}

json_t *demand_to_json(const struct demand *demand)
{
    return json_pack("{so so sI}", "use", share_to_json(&demand->use), "needed",
                     quota_to_json(&demand->needed, QUOTA_FIRST_OF_NODE), "refusals",
                     (json_int_t)demand->refusals);
}

static void read_count(const json_t *object, const char *name, uint64_t most, uint64_t *count)
{
    const json_t *field = json_object_get(object, name);

    if (json_is_integer(field) && json_integer_value(field) >= 0)
        *count = MIN((uint64_t)json_integer_value(field), most);
}

static void read_amounts(const json_t *object, struct quota_amounts *amounts)
{
    for (enum quota_key key = QUOTA_FIRST_OF_NODE; key < QUOTA_KEY_COUNT; key++)
        read_count(object, quota_key_name(key), QUOTA_UNLIMITED, &amounts->of[key]);
}

static void read_share(const json_t *object, struct share *share)
{
    read_amounts(json_object_get(object, "quota"), &share->quota);
    qos_for_each_meter (scope, unit)
        read_count(json_object_get(object, "qos"), qos_meter_name(scope, unit), SHARE_WHOLE,
                   &share->parts[scope][unit]);
}

struct share share_from_json(const json_t *object)
{
    struct share share = share_whole();

    read_share(object, &share);
    return share;
}

struct demand demand_from_json(const json_t *object)
{
    struct demand demand = {0};

    read_share(json_object_get(object, "use"), &demand.use);
    read_amounts(json_object_get(object, "needed"), &demand.needed);
    read_count(object, "refusals", INT64_MAX, &demand.refusals);
    return demand;
}

struct share share_parse(const char *text)
{
    json_auto_t *object = json_loads(text, 0, NULL);

    return share_from_json(object);
}

struct demand demand_parse(const char *text)
{
    json_auto_t *object = json_loads(text, 0, NULL);

    return demand_from_json(object);
}
