#include "api/catalog/audit.h"

#include <inttypes.h>
#include <stdio.h>

#include "api/catalog/run_time.h"
#include "common/clock.h"
#include "common/text.h"

/* A series is one role's changes, or its refusals, in one tenant. Each has its own bound, so that
 * nobody can push out the events of another, nor changes with refusals. */
enum {
    CHANGES_MAX = 1000 * 1000,
    REFUSALS_MAX = 100 * 1000,
    PRUNE_BATCH = 1000,
};

static const struct table table = {"audit", "e", .type = &audit_event_type};

const struct paged_list audit_list = {&table, "position", "position < $4"};
const struct paged_list audit_list_of_tenant = {&table, "position",
                                                "tenant_id = $3 AND position < $4"};

/* A position is a time, followed by random digits. A running number would tell a tenant how busy
 * the others are. */
static void choose_position(char position[AUDIT_POSITION_SIZE], int64_t at_us)
{
    char unique[ID_SIZE];

    id_generate(unique, "evt");
    snprintf(position, AUDIT_POSITION_SIZE, "%016" PRIx64 "%s", at_us, unique);
}

void audit_position_at(char position[AUDIT_POSITION_SIZE], int64_t unix_seconds)
{
    snprintf(position, AUDIT_POSITION_SIZE, "%016" PRIx64, MAX(unix_seconds, 0) * US_PER_SECOND);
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
    bool is_change = event->outcome == OUTCOME_DONE || event->outcome == OUTCOME_UNFINISHED;
    char series[ID_SIZE + WORD_SIZE + 1];
    int64_t now_us = unix_us();

    if (!*event->position)
        choose_position(event->position, now_us);
    snprintf(series, sizeof(series), "%s %s%s", event->tenant_id, event->role,
             is_change ? "" : "!");
    return sql_run_each(db, steps, SQL_TEXT(event->position), SQL_TEXT(event->tenant_id),
                        SQL_INT(now_us / US_PER_SECOND), SQL_TEXT(event->request_id),
                        SQL_TEXT(event->token_id), SQL_TEXT(event->role), SQL_TEXT(event->address),
                        SQL_TEXT(event->action), SQL_TEXT(event->host_id),
                        SQL_TEXT(event->volume_id), SQL_TEXT(event->object_id),
                        SQL_TEXT(outcome_names[event->outcome]), SQL_INT(event->status),
                        SQL_TEXT(event->code), SQL_TEXT_IF_ANY(event->body), SQL_TEXT(series),
                        SQL_INT(is_change ? CHANGES_MAX : REFUSALS_MAX), SQL_INT(run_time_us()));
}

int audit_record_own(struct sql_db *db, const char *action, const char *object_id, const char *code)
{
    struct audit_event event = {.role = "server", .outcome = OUTCOME_DONE};
    int r = catalog_get_id(
        db, event.tenant_id,
        "SELECT id FROM tenants WHERE id = $1 UNION ALL SELECT tenant_id FROM volumes"
        " WHERE id = coalesce((SELECT volume_id FROM attachments WHERE id = $1), $1)",
        SQL_TEXT(object_id));

    TEXT_SET(event.action, action);
    TEXT_SET(event.object_id, object_id);
    TEXT_SET(event.code, code);
    return r ?: audit_record(db, &event);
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
