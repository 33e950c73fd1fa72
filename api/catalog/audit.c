#include "api/catalog/audit.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "api/catalog/catalog.h"
#include "api/catalog/run_time.h"
#include "common/clock.h"

enum {
    /* For each series, so that nobody can push out the events of another, or changes with refusals.
     */
    CHANGES_MAX = 1000 * 1000,
    REFUSALS_MAX = 100 * 1000,
    BODY_MAX_BYTES = 2048,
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

/* Of all that a request can hold, only labels come near the bound. */
static char *dump_body(const json_t *body)
{
    json_auto_t *copy = json_deep_copy(body);

    if (json_dumpb(copy, NULL, 0, JSON_COMPACT) > BODY_MAX_BYTES && json_object_get(copy, "labels"))
        json_object_set_new(copy, "labels", json_string("omitted"));
    return json_dumpb(copy, NULL, 0, JSON_COMPACT) > BODY_MAX_BYTES
               ? NULL
               : json_dumps(copy, JSON_COMPACT);
}

#define NEWEST_NUMBER "(SELECT max(number) FROM audit WHERE series = $16)"

int audit_record(struct sql_db *db, struct audit_event *event)
{
    static const char *const steps[] = {
        ("INSERT INTO audit (position, tenant_id, at, request_id, token_id, role, address, action,"
         " host_id, volume_id, object_id, outcome, status, code, body, series, run_us, number)"
         " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $18,"
         " coalesce(" NEWEST_NUMBER ", 0) + 1) ON CONFLICT (position) DO UPDATE"
         " SET (object_id, outcome, status, code) = ($11, $12, $13, $14)"),
        "DELETE FROM audit WHERE series = $16 AND number <= " NEWEST_NUMBER " - $17",
        NULL,
    };
    AUTO(free_text) char *body = event->body ? dump_body(event->body) : NULL;
    bool is_change =
        strcmp(event->outcome, "done") == 0 || strcmp(event->outcome, "unfinished") == 0;
    const char *role = event->role ?: "";
    int64_t now_us = unix_us();
    char series[2 * ID_SIZE];

    if (!*event->position)
        choose_position(event->position, now_us);
    snprintf(series, sizeof(series), "%s %s%s", event->tenant_id ?: "", role, is_change ? "" : "!");
    return sql_run_each(db, steps, SQL_TEXT(event->position), TEXT(event->tenant_id),
                        SQL_INT(now_us / US_PER_SECOND), TEXT(event->request_id),
                        TEXT(event->token_id), SQL_TEXT(role), TEXT(event->address),
                        SQL_TEXT(event->action), TEXT(event->host_id), TEXT(event->volume_id),
                        TEXT(event->object_id), SQL_TEXT(event->outcome), SQL_INT(event->status),
                        TEXT(event->code), SQL_TEXT(body), SQL_TEXT(series),
                        SQL_INT(is_change ? CHANGES_MAX : REFUSALS_MAX), SQL_INT(run_time_us()));
}

int audit_record_own(struct sql_db *db, const char *action, const char *object_id, const char *code)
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

int audit_prune(struct sql_db *db, uint64_t age_seconds)
{
    int r = sql_run(db,
                    "DELETE FROM audit WHERE position IN"
                    " (SELECT position FROM audit WHERE run_us < $1 ORDER BY run_us LIMIT $2)",
                    SQL_INT(run_time_us() - (int64_t)age_seconds * US_PER_SECOND),
                    SQL_INT(PRUNE_BATCH));

    return r < 0 ? r : sql_changes(db) == PRUNE_BATCH;
}
