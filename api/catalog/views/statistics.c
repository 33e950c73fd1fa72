#include "api/catalog/views/statistics.h"

// clang-format off
#define UNHEALTHY(health)                                                                          \
    " (SELECT count(*) FROM volume_health JOIN volumes USING (id, node_id)"                       \
    "  WHERE health = '" health "' AND state <> 'lost'),"

int statistics_load(struct sql_db *db, struct statistics *statistics)
{
    return sql_select(
        db,
        SQL_TARGETS(INTO(statistics->unconfirmed_changes),
                    INTO(statistics->oldest_unconfirmed_change), INTO(statistics->copies),
                    INTO(statistics->copies_percent), INTO(statistics->failed_volumes),
                    INTO(statistics->damaged_volumes), INTO(statistics->stalled_volumes),
                    INTO(statistics->lost_volumes)),
        "SELECT count(*), min(generation),"
        " (SELECT count(*) FROM volumes WHERE percent IS NOT NULL),"
        " (SELECT sum(percent) FROM volumes WHERE percent IS NOT NULL),"
        UNHEALTHY("failed") UNHEALTHY("damaged") UNHEALTHY("stalled")
        " (SELECT count(*) FROM volumes WHERE state = 'lost' AND name IS NOT NULL)"
        " FROM changes WHERE object_id NOT IN (SELECT id FROM volumes WHERE percent IS NOT NULL)");
}
// clang-format on

int statistics_load_names(struct sql_db *db, const char *id, struct object_names *names)
{
    return sql_select(db,
                      SQL_TARGETS(INTO(names->tenant_id), INTO(names->tenant),
                                  INTO(names->volume_id), INTO(names->volume)),
                      "SELECT id, name, NULL, NULL FROM tenants WHERE id = $1"
                      " UNION ALL SELECT t.id, t.name, v.id, v.name"
                      " FROM volumes v JOIN tenants t ON t.id = v.tenant_id WHERE v.id = $1",
                      SQL_TEXT(id));
}
