/* The table `audit`. An event is written in the transaction of its change, so no change goes
 * without one. */
#pragma once

#include "api/catalog/audit_usage.h"
#include "api/catalog/sql/table.h"

/* A page ends before the position that is its bound. The scope of audit_list_of_tenant is a
 * tenant's ID. */
extern const struct paged_list audit_list, audit_list_of_tenant;

/* Adds the event and sets its position and series, or completes it if it has a position already. */
int audit_record(struct sql_db *db, struct audit_event *event);

/* Records what the server does by itself to a tenant, a volume, a snapshot or an attachment that
 * still exists. `code` is the cause of an undo, or NULL. */
int audit_record_own(struct sql_db *db, const char *action, const char *object_id,
                     const char *code);

int audit_load(struct sql_db *db, const char *position, struct audit_event *event);

/* The event stays charged for the body that it had at first. */
int audit_set_body(struct sql_db *db, const char *position, const char *body);

/* What the name of a series is made of. */
struct audit_series_name {
    char owner_id[ID_SIZE], role[WORD_SIZE]; /* either may be empty */
    bool has_refusals;
};

struct audit_series_name audit_series_parse(const char *series);

struct audit_removal {
    int64_t events, first_at, last_at;
};

/* Removes up to `count` of the group's events, after the `skipped` oldest ones. */
int audit_remove_from_group(struct sql_db *db, const struct audit_group *group, int64_t skipped,
                            int64_t count, struct audit_removal *removal);

/* Gives a position that sorts before all events from that time on. */
void audit_position_at(char position[AUDIT_POSITION_SIZE], int64_t unix_seconds);

/* Removes a batch of the events that are older by the run time. Returns 1 if more may be left. */
int audit_prune(struct sql_db *db, uint64_t age_seconds);
