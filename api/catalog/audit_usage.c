#include "api/catalog/audit_usage.h"

static int run_for_group(struct sql_db *db, const char *const *steps,
                         const struct audit_group *group)
{
    return sql_run_each(db, steps, SQL_TEXT(group->series), SQL_TEXT(group->action),
                        SQL_INT(group->day), SQL_INT(group->events), SQL_INT(group->bytes));
}

int audit_usage_add(struct sql_db *db, const struct audit_group *added)
{
    static const char *const steps[] = {
        ("INSERT INTO audit_series (series, bytes) VALUES ($1, $5)"
         " ON CONFLICT (series) DO UPDATE SET bytes = audit_series.bytes + $5"),
        ("INSERT INTO audit_groups VALUES ($1, $2, $3, $4, $5) ON CONFLICT (series, action, day)"
         " DO UPDATE SET events = audit_groups.events + $4, bytes = audit_groups.bytes + $5"),
        NULL,
    };

    return run_for_group(db, steps, added);
}

#define IS_GROUP "series = $1 AND action = $2 AND day = $3"

int audit_usage_subtract(struct sql_db *db, const struct audit_group *removed)
{
    static const char *const steps[] = {
        "UPDATE audit_series SET bytes = bytes - $5 WHERE series = $1",
        "DELETE FROM audit_series WHERE series = $1 AND bytes <= 0",
        ("UPDATE audit_groups SET events = events - $4, bytes = bytes - $5 WHERE " IS_GROUP),
        ("DELETE FROM audit_groups WHERE " IS_GROUP " AND events <= 0"),
        NULL,
    };

    return run_for_group(db, steps, removed);
}

int audit_usage_load(struct sql_db *db, const char *series, struct audit_series *usage)
{
    return sql_select(db, SQL_TARGETS(INTO(usage->bytes), INTO(usage->note)),
                      "SELECT bytes, note FROM audit_series WHERE series = $1", SQL_TEXT(series));
}

int audit_usage_set_note(struct sql_db *db, const char *series, const char *position)
{
    return sql_run(db, "UPDATE audit_series SET note = $2 WHERE series = $1", SQL_TEXT(series),
                   SQL_TEXT(position));
}

int audit_usage_load_largest_group(struct sql_db *db, const char *series, struct audit_group *group)
{
    return sql_select(
        db,
        SQL_TARGETS(INTO(group->series), INTO(group->action), INTO(group->day), INTO(group->events),
                    INTO(group->bytes)),
        "SELECT series, action, day, events, bytes FROM audit_groups WHERE series = $1"
        " AND action <> '" AUDIT_TRIM "' ORDER BY bytes DESC, day DESC LIMIT 1",
        SQL_TEXT(series));
}

int audit_usage_list_series_over(struct sql_db *db, uint64_t bytes, json_t **series)
{
    return catalog_get_ids(db, series, "SELECT series FROM audit_series WHERE bytes > $1",
                           SQL_INT(bytes));
}
