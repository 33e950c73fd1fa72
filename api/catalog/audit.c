#include "api/catalog/audit.h"

#include <inttypes.h>
#include <stdio.h>

#include "api/catalog/run_time.h"
#include "common/clock.h"
#include "common/text.h"
#include "model/token.h"

enum {
    PRUNE_BATCH = 1000,
    EVENT_BYTES = 1024,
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

/* What a host changes for a tenant is in that tenant's series, where no other tenant can push it
 * out. */
static void choose_series(struct audit_event *event)
{
    bool is_change = event->outcome == OUTCOME_DONE || event->outcome == OUTCOME_UNFINISHED;
    bool is_of_host =
        text_equals(event->role, role_names[ROLE_HOST]) && !(is_change && *event->tenant_id);

    snprintf(event->series, sizeof(event->series), "%s %s%s",
             is_of_host ? event->host_id : event->tenant_id, event->role, is_change ? "" : "!");
}

struct audit_series_name audit_series_parse(const char *series)
{
    struct audit_series_name name = {.has_refusals = strchr(series, '!')};
    size_t length = strcspn(series, " ");
    const char *role = series + length + (series[length] != '\0');

    text_set(name.owner_id, MIN(length + 1, sizeof(name.owner_id)), series);
    text_set(name.role, MIN(strcspn(role, "!") + 1, sizeof(name.role)), role);
    return name;
}

/* An event is charged for its row and its entries in the indexes. Its body counts twice, since it
 * can leave the rest of a page unused. version_3.sql has summed up the earlier events by the same
 * rule, and their rows do not store their charge. */
static int64_t charge_for(int64_t body_length)
{
    return EVENT_BYTES + 2 * body_length;
}

static int insert(struct sql_db *db, struct audit_event *event)
{
    int64_t now_us = unix_us(), at = now_us / US_PER_SECOND;
    struct audit_group added = {.day = at / AUDIT_DAY_SECONDS,
                                .events = 1,
                                .bytes = charge_for((int64_t)strlen(event->body))};

    if (!*event->position)
        choose_position(event->position, now_us);
    choose_series(event);
    TEXT_SET(added.action, event->action);
    TEXT_SET(added.series, event->series);
    int r = sql_run(
        db,
        "INSERT INTO audit (position, tenant_id, at, request_id, token_id, role, address, action,"
        " host_id, volume_id, object_id, outcome, status, code, body, series, bytes, run_us,"
        " number)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18,"
        " 0)",
        SQL_TEXT(event->position), SQL_TEXT(event->tenant_id), SQL_INT(at),
        SQL_TEXT(event->request_id), SQL_TEXT(event->token_id), SQL_TEXT(event->role),
        SQL_TEXT(event->address), SQL_TEXT(event->action), SQL_TEXT(event->host_id),
        SQL_TEXT(event->volume_id), SQL_TEXT(event->object_id),
        SQL_TEXT(outcome_names[event->outcome]), SQL_INT(event->status), SQL_TEXT(event->code),
        SQL_TEXT_IF_ANY(event->body), SQL_TEXT(added.series), SQL_INT(added.bytes),
        SQL_INT(run_time_us()));
    return r ?: audit_usage_add(db, &added);
}

/* Returns 0 if the event is not there, as when its transaction has failed. */
static int complete(struct sql_db *db, const struct audit_event *event)
{
    return sql_run(db,
                   "UPDATE audit SET object_id = $2, outcome = $3, status = $4, code = $5"
                   " WHERE position = $1",
                   SQL_TEXT(event->position), SQL_TEXT(event->object_id),
                   SQL_TEXT(outcome_names[event->outcome]), SQL_INT(event->status),
                   SQL_TEXT(event->code))
               ?: sql_changes(db);
}

int audit_record(struct sql_db *db, struct audit_event *event)
{
    int r = *event->position ? complete(db, event) : 0;

    return r == 0 ? insert(db, event) : MIN(r, 0);
}

int audit_load(struct sql_db *db, const char *position, struct audit_event *event)
{
    return table_load(db, &table, event, "WHERE position = $1", SQL_TEXT(position));
}

int audit_set_body(struct sql_db *db, const char *position, const char *body)
{
    return sql_run(db, "UPDATE audit SET body = $2 WHERE position = $1", SQL_TEXT(position),
                   SQL_TEXT(body));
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

#define REMOVE(selection)                                                                          \
    "DELETE FROM audit WHERE position IN (SELECT position FROM audit " selection ")"               \
    " RETURNING series, action, at, coalesce(bytes, 0), coalesce(length(body), 0)"

/* Adds an event to its group among `groups`, or appends that group. Returns their new count. */
static size_t tally(struct audit_group *groups, size_t count, const struct audit_group *event)
{
    for (struct audit_group *group = groups; group < groups + count; group++) {
        if (group->day == event->day && text_equals(group->series, event->series) &&
            text_equals(group->action, event->action)) {
            group->events++;
            group->bytes += event->bytes;
            return count;
        }
    }
    groups[count] = *event;
    return count + 1;
}

/* `sql` is a REMOVE() of up to `most` events. */
static int remove_events(struct sql_db *db, const char *sql, const struct sql_value *values,
                         size_t most, struct audit_removal *removal)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    struct audit_group *groups = calloc(most, sizeof(*groups)), event = {.events = 1};
    int r = groups ? sql_query_values(db, &row, sql, values) : -ENOMEM;
    size_t count = 0;
    int64_t at, body_length;

    *removal = (struct audit_removal){.first_at = INT64_MAX};
    while (r >= 0 && (r = sql_next(row)) > 0) {
        sql_read(row, SQL_TARGETS(INTO(event.series), INTO(event.action), INTO(at),
                                  INTO(event.bytes), INTO(body_length)));
        event.bytes = event.bytes ?: charge_for(body_length);
        event.day = at / AUDIT_DAY_SECONDS;
        count = tally(groups, count, &event);
        *removal = (struct audit_removal){removal->events + 1, MIN(removal->first_at, at),
                                          MAX(removal->last_at, at)};
    }
    for (size_t i = 0; r == 0 && i < count; i++)
        r = audit_usage_subtract(db, &groups[i]);
    free(groups);
    return r;
}

int audit_remove_from_group(struct sql_db *db, const struct audit_group *group, int64_t skipped,
                            int64_t count, struct audit_removal *removal)
{
    int64_t start = group->day * AUDIT_DAY_SECONDS;

    return remove_events(db,
                         REMOVE("WHERE series = $1 AND action = $2 AND at >= $3 AND at < $4"
                                " ORDER BY at, position LIMIT $5 OFFSET $6"),
                         SQL_VALUES(SQL_TEXT(group->series), SQL_TEXT(group->action),
                                    SQL_INT(start), SQL_INT(start + AUDIT_DAY_SECONDS),
                                    SQL_INT(count), SQL_INT(skipped)),
                         count, removal);
}

int audit_prune(struct sql_db *db, uint64_t age_seconds)
{
    int64_t before_us = run_time_us() - (int64_t)age_seconds * US_PER_SECOND;
    struct audit_removal removal;
    int r =
        remove_events(db, REMOVE("WHERE run_us < $1 ORDER BY run_us LIMIT $2"),
                      SQL_VALUES(SQL_INT(before_us), SQL_INT(PRUNE_BATCH)), PRUNE_BATCH, &removal);

    return r ?: removal.events == PRUNE_BATCH;
}
