/* Compares the catalog with the nodes' records and pools, while the service runs. */
#pragma once

#include "api/http/request.h"

int check_run(struct request *request);

/* The only way in which a check's finding leads to the loss of data. */
int check_delete_orphan(struct request *request);

/* check_rules.c */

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
    /* For the node $1: the ID, the pool or NULL, and a value that differs if the object has
     * changed. */
    const char *select;
};

/* In the order of their repair, and ending with a NULL kind. */
extern const struct check_rule check_rules[];
