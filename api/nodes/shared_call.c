#include "api/nodes/shared_call.h"

#include <errno.h>

#include "common/clock.h"
#include "common/lock.h"

enum {
    /* A call that had less time says nothing about the server by timing out. */
    TELLING_TIMEOUT_MS = 5000,
    /* Once the server has timed out, only the thread that makes the next call waits for longer. */
    WAIT_FOR_SILENT_MS = 1000,
};

void shared_call_init(struct shared_call *shared)
{
    *shared = (struct shared_call){PTHREAD_MUTEX_INITIALIZER, .ended = PTHREAD_COND_INITIALIZER};
}

void shared_call_done(struct shared_call *shared)
{
    http_connection_close(&shared->connection);
    http_answer_done(&shared->answer);
}

/* Threads share no JSON, since Jansson reads its reference counts without synchronisation. */
static struct http_answer copy_of(const struct http_answer *answer)
{
    return (struct http_answer){answer->status, .body = json_deep_copy(answer->body)};
}

static int copy_outcome_locked(const struct shared_call *shared, struct http_answer *answer,
                               struct error *error)
{
    *answer = copy_of(&shared->answer);
    *error = shared->error;
    return shared->result;
}

static int make_for_all_locked(struct shared_call *shared, struct http_call call,
                               struct http_answer *answer, struct error *error)
{
    shared->is_running = true;
    shared->begun++;
    call.connection = &shared->connection;
    pthread_mutex_unlock(&shared->lock);
    int r = http_client_call(&call, answer, error);
    pthread_mutex_lock(&shared->lock);
    shared->is_running = false;
    pthread_cond_broadcast(&shared->ended);
    if (r == -ETIMEDOUT && call.timeout_ms < TELLING_TIMEOUT_MS)
        return r;
    http_answer_done(&shared->answer);
    shared->answered = shared->begun;
    shared->result = r;
    if (r < 0)
        shared->error = *error;
    else
        shared->answer = copy_of(answer);
    return r;
}

/* A timeout also holds for those who have asked meanwhile. */
static bool has_outcome_locked(const struct shared_call *shared, uint64_t begun, uint64_t answered)
{
    return shared->answered > (shared->result == -ETIMEDOUT ? answered : begun);
}

int shared_call_make(struct shared_call *shared, struct http_call call, struct http_answer *answer,
                     struct error *error)
{
    uint64_t asked_ms = monotonic_ms(), deadline_ms = asked_ms + call.timeout_ms;

    LOCKED(&shared->lock);
    uint64_t begun = shared->begun, answered = shared->answered;
    while (!has_outcome_locked(shared, begun, answered)) {
        bool gives_up_early = shared->is_running && shared->result == -ETIMEDOUT;
        uint64_t now_ms = monotonic_ms(),
                 until_ms =
                     MIN(deadline_ms, gives_up_early ? asked_ms + WAIT_FOR_SILENT_MS : UINT64_MAX);
        const struct timespec until = timespec_from_ms(until_ms);

        if (now_ms >= until_ms)
            return error_set(error, -ETIMEDOUT, "no answer from %s in time", call.server);
        /* With its whole time, since a slow server is not to blame for the wait so far. */
        if (!shared->is_running)
            return make_for_all_locked(shared, call, answer, error);
        pthread_cond_clockwait(&shared->ended, &shared->lock, CLOCK_MONOTONIC, &until);
    }
    return copy_outcome_locked(shared, answer, error);
}
