/* A call that many threads want to make at about the same time, and that one makes for all of them:
 * that for the status of a single server's node. The node then has one such call at a time, however
 * many clients poll.
 *
 * A thread takes only the answer to a call that began after it asked, so the answer is as fresh as
 * its own would be. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "common/http/client.h"

struct shared_call {
    pthread_mutex_t lock;
    pthread_cond_t ended;
    struct http_connection connection;
    uint64_t begun, answered; /* numbers of calls */
    bool is_running;

    /* Of the call with the number `answered`. */
    int result;
    struct http_answer answer;
    struct error error;
};

void shared_call_init(struct shared_call *shared);

/* Harmless if it is zeroed. */
void shared_call_done(struct shared_call *shared);

/* As http_client_call(). All threads have to ask for the same thing. */
int shared_call_make(struct shared_call *shared, struct http_call call, struct http_answer *answer,
                     struct error *error);
