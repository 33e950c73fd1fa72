/* The audit trail: who changed what, and what was refused. An event is written in the transaction
 * of its change, so no change goes without one. These run inside a transaction. */
#pragma once

#include <jansson.h>

#include "common/id.h"
#include "common/sql/sql.h"

enum {
    AUDIT_POSITION_SIZE = 16 + ID_SIZE,
    AUDIT_ACTION_SIZE = 96,
};

/* A NULL text is an empty one. */
struct audit_event {
    char position[AUDIT_POSITION_SIZE]; /* empty until it has been recorded */
    char action[AUDIT_ACTION_SIZE];
    const char *request_id, *token_id, *role, *address;
    const char *tenant_id, *host_id, *volume_id, *object_id;
    const char *outcome; /* "unfinished", "done", "refused" or "failed" */
    unsigned status;
    const char *code;
    const json_t *body; /* only once it has been checked */
};

/* Adds the event, or completes it if it has been added before. */
int audit_record(struct sql_db *db, struct audit_event *event);

/* Records what the server does by itself to a tenant, a volume, a snapshot or an attachment that
 * still exists. `code` is the cause of an undo, or NULL. */
int audit_record_own(struct sql_db *db, const char *action, const char *object_id,
                     const char *code);

/* Sorts before all events from that time on. */
const char *audit_position_at(char position[AUDIT_POSITION_SIZE], int64_t unix_seconds);

/* Removes a batch of those that are older by the run time, and returns whether more may be left. */
int audit_prune(struct sql_db *db, uint64_t age_seconds);
