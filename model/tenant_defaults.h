/* The quotas and the QoS that the operator has chosen for new tenants. */
#pragma once

#include "model/tenant.h"

struct tenant_defaults {
    struct quota_amounts quota;
    struct qos_settings qos;
};

extern const struct record_type tenant_defaults_type;

struct tenant_defaults tenant_defaults_none(void);

/* Makes the text for a tenant's `defaults`, which is empty if none is set. It names the policy by
 * its ID, since a name can change. */
int tenant_defaults_format(const struct tenant_defaults *defaults, char text[TENANT_DEFAULTS_SIZE]);

/* Gives the tenant the settings in its `defaults`. The policy has yet to be looked up. */
int tenant_apply_defaults(struct tenant *tenant);
