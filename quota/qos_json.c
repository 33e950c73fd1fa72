#include "quota/qos_json.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum field_kind {
    RATE,
    RESERVED_RATE,
    SECONDS,
};

#define FIELD(name, kind)                                                                          \
    {                                                                                              \
#name, offsetof(struct qos_meter, name), kind                                              \
    }

static const struct field {
    const char *name;
    size_t offset;
    enum field_kind kind;
} meter_fields[] = {
    FIELD(limit, RATE),
    FIELD(burst, RATE),
    FIELD(burst_seconds, SECONDS),
    FIELD(reservation, RESERVED_RATE),
    FIELD(limit_per_gib, RATE),
    FIELD(burst_per_gib, RATE),
    FIELD(reservation_per_gib, RESERVED_RATE),
    FIELD(max, RATE),
};

static uint64_t *value_of(const struct qos_meter *meter, const struct field *field)
{
    return (uint64_t *)((char *)meter + field->offset);
}

static void patch_count(struct json_fields *fields, const char *name, uint64_t least, uint64_t most,
                        uint64_t *value)
{
    if (json_field_is_null(fields, name))
        *value = 0;
    json_field_count(fields, name, JSON_OPTIONAL, least, most, value);
}

static void check_meter(struct json_fields *fields, const struct qos_meter *meter)
{
    bool has_burst = meter->burst || meter->burst_per_gib;

    if (has_burst && !meter->limit && !meter->limit_per_gib)
        json_field_refuse(fields, "burst", "needs a 'limit'");
    if (meter->burst && meter->burst < meter->limit)
        json_field_refuse(fields, "burst", "is a rate, and must not be below the 'limit'");
    if (meter->burst_seconds && !has_burst)
        json_field_refuse(fields, "burst_seconds", "needs a 'burst'");
    if (meter->max && !meter->limit_per_gib && !meter->burst_per_gib && !meter->reservation_per_gib)
        json_field_refuse(fields, "max", "needs a rate per GiB");
    if (meter->max && meter->max < MAX(meter->limit, meter->reservation))
        json_field_refuse(fields, "max", "must not be below the 'limit' or the 'reservation'");
}

static void read_meter(struct json_fields *parent, unsigned scope, enum qos_unit unit,
                       struct qos_meter *meter)
{
    const char *name = qos_meter_name(scope, unit);
    struct json_fields fields = json_field_object(parent, name);
    char path[64];

    snprintf(path, sizeof(path), "%s.%s", parent->parent, name);
    fields.parent = path;
    if (json_field_is_null(parent, name))
        *meter = (struct qos_meter){0};
    for (size_t i = 0; i < ARRAY_COUNT(meter_fields); i++) {
        const struct field *field = &meter_fields[i];
        if (field->kind != RESERVED_RATE || scope == QOS_ALL_LANES)
            patch_count(&fields, field->name, field->kind != RESERVED_RATE,
                        field->kind == SECONDS ? QOS_MAX_BURST_SECONDS : qos_max_rate(unit),
                        value_of(meter, field));
    }
    check_meter(&fields, meter);
    json_fields_finish_nested(parent, &fields);
}

void qos_read(struct json_fields *parent, const char *name, struct qos *qos)
{
    struct json_fields fields = json_field_object(parent, name);

    if (json_field_is_null(parent, name))
        *qos = (struct qos){0};
    patch_count(&fields, "weight", 1, QOS_MAX_WEIGHT, &qos->weight);
    qos_for_each_meter (scope, unit)
        read_meter(&fields, scope, unit, &qos->meters[scope][unit]);
    json_fields_finish_nested(parent, &fields);
}

void qos_read_capacity(struct json_fields *parent, const char *name, struct qos_capacity *capacity)
{
    struct json_fields fields = json_field_object(parent, name);

    if (json_field_is_null(parent, name))
        *capacity = (struct qos_capacity){0};
    qos_for_each_meter (scope, unit)
        patch_count(&fields, qos_meter_name(scope, unit), 1, qos_max_rate(unit),
                    &capacity->rates[scope][unit]);
    json_fields_finish_nested(parent, &fields);
}

static int put_count(json_t *object, const char *name, uint64_t value)
{
    return value ? json_object_set_new(object, name, json_integer(value)) : 0;
}

static int put_meter(json_t *parent, const char *name, const struct qos_meter *meter)
{
    json_auto_t *object = json_object();
    int failed = 0;

    for (size_t i = 0; i < ARRAY_COUNT(meter_fields); i++)
        failed |= put_count(object, meter_fields[i].name, *value_of(meter, &meter_fields[i]));
    return failed || !json_object_size(object) ? failed : json_object_set(parent, name, object);
}

/* The meters for all IO come first. */
json_t *qos_to_json(const struct qos *qos)
{
    json_auto_t *object = json_object();
    int failed = put_count(object, "weight", qos->weight);

    qos_for_each_meter (turn, unit) {
        unsigned scope = (turn + QOS_ALL_LANES) % QOS_SCOPE_COUNT;
        failed |= put_meter(object, qos_meter_name(scope, unit), &qos->meters[scope][unit]);
    }
    return failed ? NULL : json_incref(object);
}

json_t *qos_capacity_to_json(const struct qos_capacity *capacity)
{
    json_auto_t *object = json_object();
    int failed = 0;

    qos_for_each_meter (scope, unit)
        failed |= put_count(object, qos_meter_name(scope, unit), capacity->rates[scope][unit]);
    return failed ? NULL : json_incref(object);
}

/* Wraps the object, since the readers take a field. */
static json_t *load(const char *text)
{
    return json_pack("{so}", "stored", *text ? json_loads(text, 0, NULL) : json_null());
}

int qos_parse(const char *text, struct qos *qos)
{
    json_auto_t *object = load(text);
    struct json_fields fields = json_fields_of(object);

    *qos = (struct qos){0};
    qos_read(&fields, "stored", qos);
    return object && !fields.failed ? 0 : -EBADMSG;
}

int qos_parse_capacity(const char *text, struct qos_capacity *capacity)
{
    json_auto_t *object = load(text);
    struct json_fields fields = json_fields_of(object);

    *capacity = (struct qos_capacity){0};
    qos_read_capacity(&fields, "stored", capacity);
    return object && !fields.failed ? 0 : -EBADMSG;
}

int qos_resolve_stored(const char *policy_text, const char *own_text, uint64_t size_bytes,
                       struct qos *qos)
{
    struct qos policy, own;
    int r = qos_parse(policy_text, &policy);

    if (r == 0)
        r = qos_parse(own_text, &own);
    if (r < 0)
        return r;
    *qos = qos_resolve(&policy, &own, size_bytes);
    return qos_scales(&policy, &own);
}

int qos_format(char text[QOS_TEXT_SIZE], json_t *object)
{
    size_t length = object ? json_dumpb(object, text, QOS_TEXT_SIZE, JSON_COMPACT) : 0;

    json_decref(object);
    if (!length || length >= QOS_TEXT_SIZE)
        return -ENOMEM;
    text[length] = '\0';
    return 0;
}
