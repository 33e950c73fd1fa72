#include "api/audit.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "api/catalog.h"
#include "common/clock.h"

enum {
    /* For each tenant, so that none can push out another's events. */
    EVENTS_MAX = 1000 * 1000,
    PRUNE_BATCH = 1000,
};

#define TEXT(text) SQL_TEXT((text) ?: "")

/* A count in place of the time would tell a tenant how busy the others are. */
static void choose_position(char position[AUDIT_POSITION_SIZE], int64_t at_us)
{
    char unique[ID_SIZE];

    id_generate(unique, "evt");
    snprintf(position, AUDIT_POSITION_SIZE, "%016" PRIx64 "%s", at_us, unique);
}

const char *audit_position_at(char position[AUDIT_POSITION_SIZE], int64_t unix_seconds)
{
    snprintf(position, AUDIT_POSITION_SIZE, "%016" PRIx64, MAX(unix_seconds, 0) * US_PER_SECOND);
    return position;
}

#define NEWEST_NUMBER                                                                              \
    "(SELECT number FROM audit WHERE tenant_id = $2 ORDER BY position DESC LIMIT 1)"

int audit_record(sqlite3 *db, struct audit_event *event)
{
    static const char *const steps[] = {
        ("INSERT INTO audit (position, tenant_id, number, at, request_id, token_id, role, address,"
         " action, host_id, volume_id, object_id, outcome, status, code, body)"
         " VALUES ($1, $2, coalesce(" NEWEST_NUMBER
         ", 0) + 1, $3, $4, $5, $6, $7, $8, $9, $10, $11,"
         " $12, $13, $14, $15) ON CONFLICT (position) DO UPDATE"
         " SET (object_id, outcome, status, code) = ($11, $12, $13, $14)"),
        ("DELETE FROM audit WHERE number <= " NEWEST_NUMBER " - $16"
         " AND position = (SELECT min(position) FROM audit WHERE tenant_id = $2)"),
        NULL,
    };
    AUTO(free_text) char *body = event->body ? json_dumps(event->body, JSON_COMPACT) : NULL;
    int64_t now_us = unix_us();

    if (!*event->position)
        choose_position(event->position, now_us);
    return sql_run_each(db, steps, SQL_TEXT(event->position), TEXT(event->tenant_id),
                        SQL_INT(now_us / US_PER_SECOND), TEXT(event->request_id),
                        TEXT(event->token_id), TEXT(event->role), TEXT(event->address),
                        SQL_TEXT(event->action), TEXT(event->host_id), TEXT(event->volume_id),
                        TEXT(event->object_id), TEXT(event->outcome), SQL_INT(event->status),
                        TEXT(event->code), SQL_TEXT(body), SQL_INT(EVENTS_MAX));
}

int audit_record_own(sqlite3 *db, const char *action, const char *object_id, const char *code)
{
    char tenant_id[ID_SIZE];
    struct audit_event event = {.role = "server",
                                .tenant_id = tenant_id,
                                .object_id = object_id,
                                .outcome = "done",
                                .code = code};
    int r = catalog_get_id(
        db, tenant_id,
        "SELECT id FROM tenants WHERE id = $1 UNION ALL SELECT tenant_id FROM volumes"
        " WHERE id = coalesce((SELECT volume_id FROM attachments WHERE id = $1), $1)",
        SQL_TEXT(object_id));

    snprintf(event.action, sizeof(event.action), "%s", action);
    return r < 0 ? r : audit_record(db, &event);
}

int audit_prune(sqlite3 *db, int64_t unix_seconds)
{
    char position[AUDIT_POSITION_SIZE];
    int r = sql_run(db,
                    "DELETE FROM audit WHERE position IN"
                    " (SELECT position FROM audit WHERE position < $1 ORDER BY position LIMIT $2)",
                    SQL_TEXT(audit_position_at(position, unix_seconds)), SQL_INT(PRUNE_BATCH));

    return r < 0 ? r : sqlite3_changes(db) == PRUNE_BATCH;
}
