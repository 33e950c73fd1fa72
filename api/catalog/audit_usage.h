/* The tables `audit_series` and `audit_groups`, which sum up the room that audit events take.
 *
 * A series is one role's changes, or its refusals, in one tenant. A host's refusals, and its
 * changes that concern no tenant, are series of that host. A group is the events of a series that
 * have one action and fall on one day. */
#pragma once

#include "api/catalog/sql/query.h"
#include "model/audit_event.h"

enum {
    AUDIT_DAY_SECONDS = 24 * 60 * 60
};

/* The action of an event that tells of others having been removed. It is never removed early. */
#define AUDIT_TRIM "trim"

/* A group, or some of its events. */
struct audit_group {
    char series[AUDIT_SERIES_SIZE], action[AUDIT_ACTION_SIZE];
    int64_t day, events, bytes;
};

struct audit_series {
    uint64_t bytes;
    char note[AUDIT_POSITION_SIZE]; /* or empty */
};

int audit_usage_add(struct sql_db *db, const struct audit_group *added);
int audit_usage_subtract(struct sql_db *db, const struct audit_group *removed);

int audit_usage_load(struct sql_db *db, const char *series, struct audit_series *usage);
int audit_usage_set_note(struct sql_db *db, const char *series, const char *position);
int audit_usage_load_largest_group(struct sql_db *db, const char *series,
                                   struct audit_group *group);
int audit_usage_list_series_over(struct sql_db *db, uint64_t bytes, json_t **series);
