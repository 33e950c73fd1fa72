#include "model/policy.h"

#include "common/text.h"

#define RECORD struct policy

static const struct field fields[] = {
    {FIELD(id, TEXT, SHOWN | IMPLIED)},
    {FIELD(name, NAME, SHOWN | SETTABLE)},
    {FIELD(qos, QOS, SHOWN | SETTABLE | SENT)},
    {FIELD(created_at, TIME, SHOWN)},
};

const struct record_type policy_type = RECORD_TYPE(fields);

bool qos_settings_are_empty(const struct qos_settings *settings)
{
    return qos_is_empty(&settings->own) && !*settings->policy_id;
}

bool qos_settings_are_equal(const struct qos_settings *a, const struct qos_settings *b)
{
    return memcmp(&a->own, &b->own, sizeof(a->own)) == 0 && text_equals(a->policy_id, b->policy_id);
}
