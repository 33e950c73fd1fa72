/* The table `audit`. An event is written in the transaction of its change, so no change goes
 * without one. */
#pragma once

#include "api/catalog/sql/table.h"
#include "model/audit_event.h"

/* A page ends before the position that is its bound. The scope of audit_list_of_tenant is a
 * tenant's ID. */
extern const struct paged_list audit_list, audit_list_of_tenant;

/* Adds the event and sets its position, or completes it if it has a position already. */
int audit_record(struct sql_db *db, struct audit_event *event);

/* Records what the server does by itself to a tenant, a volume, a snapshot or an attachment that
 * still exists. `code` is the cause of an undo, or NULL. */
int audit_record_own(struct sql_db *db, const char *action, const char *object_id,
                     const char *code);

/* Gives a position that sorts before all events from that time on. */
void audit_position_at(char position[AUDIT_POSITION_SIZE], int64_t unix_seconds);

/* Removes a batch of the events that are older by the run time. Returns 1 if more may be left. */
int audit_prune(struct sql_db *db, uint64_t age_seconds);
