/* Opening and closing a client, and its event loop. */
#include <poll.h>
#include <string.h>
#include <sys/mman.h>

#include "common/clock.h"
#include "common/id.h"
#include "transport/client/internal.h"

enum {
    MAX_IO_CONNECTIONS = 4095,
    OPEN_POLL_MS = 1000,
};

static void take_down(struct client_path *path, uint64_t now_ms)
{
    client_path_disconnect(path);
    path->last_error = path->error;
    path->error = 0;
    path->stats.latency_ns = 0;
    path->due_ms = now_ms + path->client->config.reconnect_delay_ms;
    client_fail_over(path);
}

/* Counts heartbeat intervals and not elapsed time, so that a client that was itself held up does
 * not take the server for dead. */
static void check_heartbeat(struct client_path *path)
{
    const struct rtrs_client_config *config = &path->client->config;
    struct client_link *link = &path->link;

    link->silent_ms = link->heard ? 0 : link->silent_ms + config->heartbeat_ms;
    link->heard = false;
    if (link->silent_ms >= config->peer_timeout_ms)
        client_path_fail(path, -ETIMEDOUT);
    else
        client_send_heartbeat(path);
}

static void act_when_due(struct client_path *path)
{
    if (path->state == CLIENT_PATH_DOWN)
        client_path_connect(path);
    else if (path->state == CLIENT_PATH_UP)
        check_heartbeat(path);
    else
        client_path_fail(path, -ETIMEDOUT);
}

/* Returns whether anything happened. */
static bool service_paths(struct rtrs_client *client)
{
    uint64_t now_ms = monotonic_ms();
    bool happened = false;

    for (unsigned i = 0; i < client->config.path_count; i++) {
        struct client_path *path = &client->paths[i];

        happened |= client_path_poll(path);
        if (!path->error && now_ms >= path->due_ms)
            act_when_due(path);
        if (path->error) {
            take_down(path, now_ms);
            happened = true;
        }
    }
    return happened;
}

static bool has_queue(const struct client_path *path)
{
    return path->state >= CLIENT_PATH_NAMING;
}

static void wait_for_events(struct rtrs_client *client, uint64_t timeout_ms)
{
    struct pollfd fds[RTRS_MAX_CLIENT_PATHS + 1];
    unsigned count = client->config.path_count;
    uint64_t now_ms = monotonic_ms();
    struct cm_event event;

    for (unsigned i = 0; i < count; i++) {
        const struct client_path *path = &client->paths[i];
        fds[i] =
            (struct pollfd){has_queue(path) ? path->link.completions.channel->fd : -1, POLLIN, 0};
        timeout_ms = MIN(timeout_ms, path->due_ms > now_ms ? path->due_ms - now_ms : 0);
    }
    fds[count] = (struct pollfd){client->cm->fd, POLLIN, 0};
    if (poll(fds, count + 1, MIN(timeout_ms, INT32_MAX)) <= 0)
        return;

    for (unsigned i = 0; i < count; i++) {
        if (fds[i].revents)
            completions_take_event(&client->paths[i].link.completions);
    }
    while (fds[count].revents && cm_next_event(client->cm, &event))
        client_path_cm_event(&event);
}

unsigned rtrs_client_run(struct rtrs_client *client, uint32_t timeout_ms)
{
    client->completed = 0;
    for (unsigned i = 0; i < client->config.path_count; i++) {
        struct client_path *path = &client->paths[i];
        if (has_queue(path))
            client_path_fail(path, completions_arm(&path->link.completions));
    }
    wait_for_events(client, service_paths(client) ? 0 : timeout_ms);
    service_paths(client);
    return client->completed;
}

static int apply_config(struct rtrs_client *client)
{
    struct rtrs_client_config *config = &client->config;

    OR_DEFAULT(config->io_connections, 1);
    OR_DEFAULT(config->connect_timeout_ms, 30000);
    OR_DEFAULT(config->heartbeat_ms, 5000);
    OR_DEFAULT(config->peer_timeout_ms, 30000);
    OR_DEFAULT(config->reconnect_delay_ms, 1000);

    size_t name_length = config->name ? strlen(config->name) : 0;
    if (!name_length || name_length >= sizeof(client->name) || !config->path_count ||
        config->path_count > RTRS_MAX_CLIENT_PATHS || config->io_connections > MAX_IO_CONNECTIONS)
        return -EINVAL;
    config->name = memcpy(client->name, config->name, name_length);
    random_bytes(&client->id, sizeof(client->id));

    for (unsigned i = 0; i < config->path_count; i++) {
        struct client_path *path = &client->paths[i];
        path->client = client;
        path->source = &config->paths[i].source;
        path->destination = &config->paths[i].destination;
        path->due_ms = UINT64_MAX; /* until its turn comes */
        random_bytes(path->id, sizeof(path->id));
    }
    return 0;
}

static int connect_paths(struct rtrs_client *client)
{
    for (unsigned i = 0; i < client->config.path_count; i++) {
        struct client_path *path = &client->paths[i];

        client_path_connect(path);
        while (path->state != CLIENT_PATH_UP && !path->last_error)
            rtrs_client_run(client, OPEN_POLL_MS);
        if (path->last_error)
            return path->last_error;
    }
    client->opened = true;
    return 0;
}

int rtrs_client_open(const struct rtrs_client_config *config, struct rtrs_client **out)
{
    struct rtrs_client *client = calloc(1, sizeof(*client));

    if (!client)
        return -ENOMEM;
    client->config = *config;
    list_init(&client->unused);
    int r = apply_config(client);
    if (r == 0)
        r = cm_channel_new(&client->cm);
    if (r == 0)
        r = connect_paths(client);
    if (r < 0) {
        rtrs_client_close(client);
        return r;
    }
    *out = client;
    return 0;
}

void rtrs_client_close(struct rtrs_client *client)
{
    if (!client)
        return;
    for (unsigned i = 0; i < RTRS_MAX_CLIENT_PATHS; i++)
        client_path_disconnect(&client->paths[i]);
    if (client->cm)
        rdma_destroy_event_channel(client->cm);
    if (client->buffers)
        munmap(client->buffers, client->geometry.queue_depth * client_buffer_bytes(client));
    free(client->calls);
    explicit_bzero(client->name, sizeof(client->name));
    free(client);
}

struct rtrs_geometry rtrs_client_geometry(const struct rtrs_client *client)
{
    return client->geometry;
}

struct rtrs_path_stats rtrs_client_path_stats(const struct rtrs_client *client, unsigned path)
{
    assert(path < client->config.path_count);
    struct rtrs_path_stats stats = client->paths[path].stats;

    stats.connected = client->paths[path].state == CLIENT_PATH_UP;
    return stats;
}
