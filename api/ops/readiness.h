/* Whether this instance can take requests. Anybody may ask, at any rate, so one thread at a time
 * checks for all that are waiting, and both the checks and the waiting threads are bounded.
 *
 * A thread normally takes only the verdict of a check that began after it asked, so a change shows
 * in the very next answer. */
#pragma once

#include "api/core/op.h"

struct readiness {
    pthread_mutex_t lock;
    pthread_cond_t checked;
    struct party party;    /* so that a check waits behind no other client's reads */
    uint64_t begun, ended; /* counts of checks */
    uint64_t next_check_ms;
    bool is_checking; /* or about to, once it is time */
    unsigned waiting;

    /* The verdict of the last check that has ended. */
    int result;
    struct problem problem;
};

void readiness_init(struct readiness *readiness);

/* Refuses unless the instance is ready. Call it outside a transaction. */
int readiness_require(struct readiness *readiness, struct op *op);
