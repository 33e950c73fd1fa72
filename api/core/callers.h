/* Those who send requests, and how many requests each may have open and under way. A request is
 * open from when its caller is known until its answer has been sent, and so holds a connection and
 * a thread. It is under way once it has had its turn, and may then also hold a reply's memory and a
 * call to a node. Any thread may call these functions. */
#pragma once

#include "api/catalog/party.h"
#include "model/token.h"
#include "quota/bucket.h"

/* Each class has slots of its own, so that no class can keep another out. */
enum caller_class {
    CALLERS_TENANTS,
    CALLERS_HOSTS,
    CALLERS_STRANGERS, /* without a valid token */
    CALLERS_OPERATOR,  /* with the roles `monitor` and `join` too */
    CALLER_CLASS_COUNT,
};

extern const char *const caller_class_names[CALLER_CLASS_COUNT];

enum {
    CALLER_WAIT_SECONDS = 20,
    STRANGER_GROUPS = 64,
};

/* Of the reserve of a full catalog, since its disk last had room. */
struct reserve_uses {
    uint64_t shortage, count;
};

struct caller {
    char id[ID_SIZE]; /* of the tenant or the host, or empty */
    enum caller_class class;
    struct party party;
    struct turn_account open, reads, changes;
    struct bucket refusals, probes;
    struct reserve_uses reserve_uses;
};

struct callers {
    pthread_mutex_t lock;
    void *owners; /* see common/index.h; only the operator adds tenants and hosts, so they stay */
    struct caller of_operator, strangers[STRANGER_GROUPS];
    struct party arrivals; /* checks tokens, before anybody is known who could pay for that */
    struct reserve_uses reserve_uses; /* by all tenants and hosts */

    /* Reads have slots of their own, so that changes that wait for a stalled pool do not stop them.
     */
    struct caller_slots {
        struct turns open, reads, changes;
    } slots[CALLER_CLASS_COUNT];
};

/* What an admitted request holds. It starts zeroed. */
struct request_slots {
    struct turn open, under_way;
};

void callers_init(struct callers *callers);

/* Harmless if they are zeroed. */
void callers_free(struct callers *callers);

/* Gives the token's owner, or NULL if memory is short. */
struct caller *callers_find(struct callers *callers, const struct token *token);

/* Strangers are told apart by a hash of their address, which is "IP:PORT" or empty. */
struct caller *callers_find_stranger(struct callers *callers, const char *address);

/* Waits for the request's turn. Returns -EBUSY at once if the caller has too many requests open,
 * and -ETIMEDOUT after CALLER_WAIT_SECONDS. */
int caller_enter(struct callers *callers, struct caller *caller, bool is_change,
                 struct request_slots *slots);
void caller_leave(struct request_slots *slots);

/* Counts a change that lives on the reserve of a full catalog. Returns false once the caller has
 * made as many as are left for all. `shortage` tells one time that the disk is full from the next.
 */
bool caller_use_reserve(struct callers *callers, struct caller *caller, uint64_t shortage);

/* Counts an answer that no rate limit bounds, such as a 401 or a 429, and gives the milliseconds
 * for which to hold it back. A client that repeats it at once then uses no CPU meanwhile. */
unsigned caller_pace_answer(struct caller *caller);

/* The same for an answer to a readiness probe. Only other probes count against it, and the pause
 * stays well within a load balancer's timeout. */
unsigned caller_pace_probe(struct caller *caller);
