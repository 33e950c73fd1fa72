#include "cli/core/wait.h"

#include <string.h>

#include "cli/output/progress.h"
#include "common/clock.h"

enum {
    FIRST_POLL_MS = 20,
    LAST_POLL_MS = 500,
};

static bool is_in_state(const json_t *object, const char *state)
{
    return json_text_is(object, "state", state);
}

static bool is_busy(const json_t *object)
{
    return is_in_state(object, "creating") || is_in_state(object, "growing") ||
           is_in_state(object, "rolling_back") || is_in_state(object, "moving");
}

/* Pauses, for longer each time, and then fetches the object again. */
static int poll_object(struct invocation *call, struct client_path path, unsigned *pause_ms,
                       json_t **object)
{
    struct timespec pause = timespec_from_ms(*pause_ms);

    nanosleep(&pause, NULL);
    *pause_ms = MIN(*pause_ms * 2, LAST_POLL_MS);
    json_decref(*object);
    *object = NULL;
    int r = client_call(&call->client, "GET", path, NULL, object, &call->error);
    return MIN(r, 0);
}

static int fail_as_undone(struct invocation *call, const char *code)
{
    error_format(&call->error.message, "the work on %s failed in the background, and was undone",
                 call->operand);
    snprintf(call->error.code, sizeof(call->error.code), "%s", code);
    return -EIO;
}

/* If a new object has vanished, its creation was undone, and only the audit trail says why. */
static int explain_absence(struct invocation *call, const char *id)
{
    json_auto_t *events = NULL;

    client_list(&call->client,
                CLIENT_QUERY(CLIENT_PATH("tenants", call->tenant, "audit"), "id", id), &events,
                &call->error);
    const json_t *undo = client_find_item(events, "action", "undo");
    if (undo)
        return fail_as_undone(call, json_text(undo, "code"));
    return client_fail(&call->error, -EIO, "%s was undone or deleted before it was ready",
                       call->operand);
}

static int await_work(struct invocation *call, const char *collection, const json_t *started,
                      json_t **object)
{
    const char *id = json_text(started, "id");
    struct progress progress = {.total_bytes =
                                    json_integer_value(json_object_get(started, "size_bytes"))};
    unsigned pause_ms = FIRST_POLL_MS;
    int r = 0;

    while (r == 0 && is_busy(*object)) {
        json_int_t percent = json_integer_value(json_object_get(*object, "progress_percent"));
        progress_show(&progress, howmany(progress.total_bytes * MIN(MAX(percent, 0), 99), 100));
        r = poll_object(call, CLIENT_PATH("tenants", call->tenant, collection, id), &pause_ms,
                        object);
    }
    bool is_gone = r == -ENOENT || is_in_state(*object, "deleting");
    const char *failure = json_text(*object, "last_failure");
    if (is_in_state(*object, "available") && !*failure)
        progress_show(&progress, progress.total_bytes);
    progress_end(&progress);
    if (is_gone)
        return explain_absence(call, id);
    if (is_in_state(*object, "lost"))
        return client_fail(&call->error, -EIO, "%s has been lost with its pool or its node",
                           call->operand);
    if (r < 0)
        return client_add_context(&call->error, r, "the work on %s may still go on", call->operand);
    return *failure ? fail_as_undone(call, failure) : 0;
}

int request_and_wait(struct invocation *call, const char *method, struct client_path path,
                     const json_t *body, const char *collection, const struct column *columns)
{
    json_auto_t *started = NULL;
    int r = client_call(&call->client, method, path, body, &started, &call->error);
    json_auto_t *object = json_incref(started);

    if (r >= 0 && is_busy(started) && !switch_is_on(call, OPTION_NO_WAIT))
        r = await_work(call, collection, started, &object);
    if (r < 0)
        return r;
    /* Only the first answer has the warnings. */
    if (json_object_get(started, "warnings"))
        json_object_set(object, "warnings", json_object_get(started, "warnings"));
    print_reply(call, object, columns);
    return 0;
}

int await_deletion(struct invocation *call, struct client_path path)
{
    json_auto_t *object = NULL;
    unsigned pause_ms = FIRST_POLL_MS;
    int r;

    if (switch_is_on(call, OPTION_NO_WAIT))
        return 0;
    /* An object in any other state is a new one that has the same name. */
    do
        r = poll_object(call, path, &pause_ms, &object);
    while (r == 0 && is_in_state(object, "deleting"));
    return r == -ENOENT ? 0 : r;
}
