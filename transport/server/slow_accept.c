/* On iWARP, rdma_accept() can wait for the peer: an E810 waits up to 12 s for one that has gone.
 * So each call gets a thread. A path has one at a time, and its next request waits for that. */
#include <string.h>

#include "transport/server/internal.h"

struct slow_accept {
    struct path *path;
    struct rdma_cm_id *id;
    struct rdma_conn_param parameters;
    uint8_t reply[UINT8_MAX];
    pthread_t thread;
    bool has_failed;
    struct message message;
};

static void finish(struct message *message)
{
    struct slow_accept *accept = CONTAINER_OF(message, struct slow_accept, message);
    struct path *path = accept->path;

    pthread_join(accept->thread, NULL);
    if (accept->has_failed)
        path_close(path, "one of its connections could not be accepted");
    free(accept);
    path->is_accepting = false;
    if (path->state > PATH_SERVING)
        teardown_begin(path);
    else if (path->has_request)
        backlog_enter(path);
}

static void *accept_thread(void *argument)
{
    struct slow_accept *accept = argument;

    accept->has_failed = rdma_accept(accept->id, &accept->parameters) < 0;
    mailbox_post(&accept->path->server->mailbox, &accept->message, finish);
    return NULL;
}

int slow_accept_start(struct connection *connection, const struct rdma_conn_param *parameters)
{
    struct slow_accept *accept = malloc(sizeof(*accept));

    if (!accept)
        return -ENOMEM;
    *accept = (struct slow_accept){connection->path, connection->id, .parameters = *parameters};
    accept->parameters.private_data =
        memcpy(accept->reply, parameters->private_data, parameters->private_data_len);
    int r = -pthread_create(&accept->thread, NULL, accept_thread, accept);
    if (r < 0)
        free(accept);
    connection->path->is_accepting = r == 0;
    return r;
}
