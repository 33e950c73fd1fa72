/* Whoever a thread works for: a tenant, a host, the operator, or the server itself. A party pays
 * for the thread's turns at the catalog, and for its lines in the log. */
#pragma once

#include "common/turns.h"

struct party {
    struct turn_account listing, reading, writing;
    const char *log_subject; /* see common/log_limit.h; NULL if it may log without a limit */
};

/* A privileged party takes the turns of common/turns.h as such. */
void party_init(struct party *party, bool is_privileged);

/* For the calling thread. NULL stands for the server, which every thread starts with. */
void party_work_for(struct party *party);
struct party *party_of_thread(void);

/* Counts a line for the log, or returns false if the thread's party has had too many. */
bool party_may_log(void);
