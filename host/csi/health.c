#include "host/csi/health.h"

#include <string.h>

#include "client/client.h"

const char *health_of(const json_t *object)
{
    return json_text_is(object, "state", "lost") ? "lost" : json_text(object, "health");
}

bool health_forbids_use(const json_t *object)
{
    const char *health = health_of(object);

    return strcmp(health, "lost") == 0 || strcmp(health, "failed") == 0 ||
           strcmp(health, "damaged") == 0;
}

const char *health_describe(const char *health)
{
    static const char *const troubles[][2] = {
        {"ok", NULL},
        {"pool_full", "its pool is full, so writes that need space can fail"},
        {"stalled", "its pool has stopped finishing IO"},
        {"pool_failed", "its pool's filesystem has shut down"},
        {"pool_missing", "its storage node runs without its pool"},
        {"damaged", "some of its data is missing"},
        {"failed", "it has failed, and fails all IO until the operator clears that"},
        {"lost", "its data has been lost"},
        {"unknown", "its storage node does not answer"},
    };

    for (size_t i = 0; i < ARRAY_COUNT(troubles); i++) {
        if (strcmp(health, troubles[i][0]) == 0)
            return troubles[i][1];
    }
    return health;
}

Csi__Condition health_condition(const char *fault)
{
    Csi__Condition condition = CSI__CONDITION__INIT;

    condition.abnormal = fault != NULL;
    condition.message = (char *)(fault ?: "the volume is well");
    return condition;
}
