/* The differences that a check looks for between the catalog and a node's inventory. */
#pragma once

#include "common/sql/sql.h"
#include "model/storage_node.h"

enum remedy {
    REMEDY_NONE,
    REMEDY_RESEND,
    REMEDY_DETACH,
    REMEDY_TOMBSTONE,
    REMEDY_RELEASE,
    REMEDY_DROP_COPY,
    REMEDY_RECOUNT,
};

struct check_rule {
    const char *kind, *detail;
    enum remedy remedy;
    const char *select; /* takes the node's ID, and gives the members of a finding */
};

/* In the order of their repair, and ending with a NULL kind. */
extern const struct check_rule check_rules[];

struct finding {
    char id[ID_SIZE], pool[NODE_TEXT_SIZE]; /* the pool may be empty */
    uint64_t version;                       /* differs if the object has changed */
};

int check_rule_select(struct sql_db *db, const struct check_rule *rule, const char *node_id,
                      struct sql_row **findings);

/* Returns 1 with the next of them, or 0 after the last. */
int check_rule_next(struct sql_row *findings, struct finding *finding);

/* Whether the catalog still has an object for the node: a volume on it, or a tenant, a policy or
 * the settings of a pool. */
int check_is_expected(struct sql_db *db, const char *node_id, const char *id);
