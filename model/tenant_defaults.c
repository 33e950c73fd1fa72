#include "model/tenant_defaults.h"

#include <errno.h>

#include "common/text.h"
#include "model/record_json.h"
#include "quota/qos_json.h"

static json_t *show_effective_qos(const void *record)
{
    const struct tenant_defaults *defaults = record;
    const struct qos qos = qos_resolve(&defaults->qos.of_policy, &defaults->qos.own,
                                       defaults->quota.of[QUOTA_CAPACITY_BYTES]);

    return qos_to_json(&qos);
}

#define RECORD struct tenant_defaults

static const struct field fields[] = {
    QUOTA_FIELDS(0),
    QOS_SETTINGS_FIELDS(0),
    {COMPUTED("effective_qos", show_effective_qos, SHOWN)},
};

const struct record_type tenant_defaults_type = RECORD_TYPE(fields);

struct tenant_defaults tenant_defaults_none(void)
{
    return (struct tenant_defaults){.quota = quota_unlimited()};
}

int tenant_defaults_format(const struct tenant_defaults *defaults, char text[TENANT_DEFAULTS_SIZE])
{
    const struct tenant_defaults none = tenant_defaults_none();
    struct tenant_defaults by_id = *defaults;

    *text = '\0';
    if (!record_find_difference(&tenant_defaults_type, SETTABLE, SHOWN, defaults, &none))
        return 0;
    memcpy(by_id.qos.policy_name, defaults->qos.policy_id, ID_SIZE);
    json_auto_t *patch = record_show(&tenant_defaults_type, SETTABLE, &by_id);
    size_t length = patch ? json_dumpb(patch, text, TENANT_DEFAULTS_SIZE, JSON_COMPACT) : 0;
    if (!length || length >= TENANT_DEFAULTS_SIZE)
        return -ENOMEM;
    text[length] = '\0';
    return 0;
}

int tenant_apply_defaults(struct tenant *tenant)
{
    json_auto_t *patch = json_loads(text_if_any(tenant->defaults) ?: "{}", 0, NULL);
    struct json_fields settings = json_fields_of(patch);
    int r = patch ? record_read(&tenant_type, SHOWN, SET_BY_PATCH, &settings, tenant) : -EUCLEAN;

    return r ?: settings.failed ? -EUCLEAN : 0;
}
