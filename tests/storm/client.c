#include "tests/storm/client.h"

#include <stdio.h>
#include <string.h>

/* For each connection, for the exchange of names and buffers, and for the replies to disconnects.
 */
#define TIMEOUT_NS (30 * NS_PER_SECOND)
#define BACKOFF_NS NS_PER_SECOND            /* before every attempt to reconnect */
#define RETRY_DELAY_NS (30 * NS_PER_SECOND) /* RNBD's, unless the agent cuts it short */
#define HEARTBEAT_NS (5 * NS_PER_SECOND)
/* The CM repeats a request this often, for longer than the client waits. */
#define REQUEST_REPEAT_NS (4608 * NS_PER_MS)

/* The client's own card takes as long for a command as the server's. */
enum {
    COMMANDS_BEFORE_REQUEST = 2, /* create, and move to INIT */
    COMMANDS_AFTER_REPLY = 3,    /* move to INIT, RTR and RTS */
    COMMANDS_BEFORE_NAME = 128,  /* a memory region for each request of the queue */
    COMMANDS_TO_CLOSE = 2,       /* for each connection */
};

#define OF_STEP(timer) CONTAINER_OF(timer, struct client, step)

static void after_commands(struct client *client, unsigned commands, void (*next)(struct timer *))
{
    timer_set(&client->step, commands * fabric.command_ns, next);
}

static void forget_connections(struct client *client)
{
    for (unsigned i = 0; i < client->count; i++) {
        if (client->connections[i])
            client->connections[i]->client = NULL;
        client->connections[i] = NULL;
    }
}

void client_vanish(struct client *client)
{
    forget_connections(client);
    timer_cancel(&client->step);
    timer_cancel(&client->timeout);
    timer_cancel(&client->heartbeat_ack);
    client->state = CLIENT_DOWN;
}

static void finish_closing(struct timer *step)
{
    struct client *client = OF_STEP(step);

    client_vanish(client);
    client_connect(client, client->established * COMMANDS_TO_CLOSE * fabric.command_ns +
                               client->retry_delay_ns + BACKOFF_NS);
}

/* Only a path that has been up waits for the server's replies. */
static void close_path(struct client *client, uint64_t retry_delay_ns)
{
    bool awaits_replies = false;

    for (unsigned i = 0; i < client->count; i++) {
        if (client->connections[i])
            awaits_replies |= cm_disconnect(client->connections[i]) && client->state == CLIENT_UP;
    }
    if (!awaits_replies)
        forget_connections(client);
    client->state = CLIENT_CLOSING;
    client->retry_delay_ns = retry_delay_ns;
    timer_cancel(&client->timeout);
    timer_set(&client->step, awaits_replies ? TIMEOUT_NS : 0, finish_closing);
}

static void fail(struct client *client)
{
    client->failures++;
    close_path(client, RETRY_DELAY_NS);
}

static void stop_waiting(struct client *client)
{
    client->longest_wait_ns = MAX(client->longest_wait_ns, timeline_now_ns() - client->asked_ns);
    timer_cancel(&client->timeout);
}

static void time_out(struct timer *timeout)
{
    struct client *client = CONTAINER_OF(timeout, struct client, timeout);

    stop_waiting(client);
    fail(client);
}

static void start_waiting(struct client *client)
{
    client->asked_ns = timeline_now_ns();
    timer_set(&client->timeout, TIMEOUT_NS, time_out);
}

static bool has_connections(const struct client *client)
{
    for (unsigned i = 0; i < client->count; i++) {
        if (client->connections[i])
            return true;
    }
    return false;
}

void client_lost(struct client *client, struct connection_id *connection)
{
    client->connections[le16toh(connection->request.connection)] = NULL;
    if (client->stalled_ns)
        client->dropped_ns = timeline_now_ns();
    else if (client->state != CLIENT_CLOSING)
        fail(client);
    else if (!has_connections(client))
        timer_set(&client->step, 0, finish_closing);
}

static void send_request(struct timer *step)
{
    struct client *client = OF_STEP(step);

    client->request.connection = htole16(client->established);
    client->connections[client->established] =
        cm_request(client, &client->source, &client->destination, &client->request);
    if (!client->connections[client->established])
        timer_set(step, REQUEST_REPEAT_NS, send_request);
}

static void open_connection(struct client *client)
{
    start_waiting(client);
    after_commands(client, COMMANDS_BEFORE_REQUEST, send_request);
}

static void send_name(struct timer *step)
{
    struct client *client = OF_STEP(step);

    start_waiting(client);
    queue_pair_receive(client->connections[0]->pair, &client->name, sizeof(client->name), 0);
}

static void establish(struct timer *step)
{
    struct client *client = OF_STEP(step);

    stop_waiting(client);
    cm_establish(client->connections[client->established++]);
    if (client->established == client->stalls_after)
        client->stalled_ns = timeline_now_ns();
    else if (client->established < client->count)
        open_connection(client);
    else
        after_commands(client, COMMANDS_BEFORE_NAME, send_name);
}

void client_accepted(struct client *client)
{
    after_commands(client, COMMANDS_AFTER_REPLY, establish);
}

static void send_immediate(struct client *client, enum immediate_type type)
{
    if (client->state == CLIENT_UP)
        queue_pair_receive(client->connections[0]->pair, NULL, 0, immediate_make(type, 0));
}

static void send_heartbeat(struct timer *step)
{
    send_immediate(OF_STEP(step), IMMEDIATE_HEARTBEAT);
    timer_set(step, HEARTBEAT_NS, send_heartbeat);
}

static void acknowledge_heartbeat(struct timer *timer)
{
    send_immediate(CONTAINER_OF(timer, struct client, heartbeat_ack), IMMEDIATE_HEARTBEAT_ACK);
}

void client_received(struct client *client, const struct ibv_send_wr *work)
{
    if (work->opcode == IBV_WR_SEND && client->state == CLIENT_CONNECTING) {
        const struct wire_info_response *response = (const void *)work->sg_list->addr;

        assert(le16toh(response->type) == WIRE_INFO_RESPONSE);
        stop_waiting(client);
        client->state = CLIENT_UP;
        timer_set(&client->step, HEARTBEAT_NS, send_heartbeat);
        client->came_up(client);
    } else if (work->opcode == IBV_WR_RDMA_WRITE_WITH_IMM &&
               immediate_type(work->imm_data) == IMMEDIATE_HEARTBEAT) {
        timer_set(&client->heartbeat_ack, 0, acknowledge_heartbeat);
    }
}

static void begin_attempt(struct timer *step)
{
    struct client *client = OF_STEP(step);

    client->began_ns = client->began_ns ?: timeline_now_ns();
    client->request.attempt = htole16(le16toh(client->request.attempt) + 1);
    client->state = CLIENT_CONNECTING;
    client->established = 0;
    open_connection(client);
}

void client_connect(struct client *client, uint64_t delay_ns)
{
    timer_set(&client->step, delay_ns, begin_attempt);
}

static void disconnect(struct timer *step)
{
    close_path(OF_STEP(step), 0);
}

void client_reconnect(struct client *client, uint64_t delay_ns)
{
    timer_set(&client->step, delay_ns, disconnect);
}

void client_init(struct client *client, unsigned session, unsigned path, unsigned connections)
{
    char source[RTRS_ADDRESS_TEXT_SIZE];

    *client = (struct client){
        .request = {.magic = htole16(WIRE_MAGIC),
                    .version = htole16(WIRE_VERSION),
                    .connection_count = htole16(connections),
                    .attempt = htole16(1),
                    .path_id = {path}},
        .name.type = htole16(WIRE_INFO_REQUEST),
        .connections = calloc(connections, sizeof(*client->connections)),
        .count = connections,
    };
    memcpy(&client->request.client, &session, sizeof(session));
    snprintf(client->name.name, sizeof(client->name.name), "%u", session);
    snprintf(source, sizeof(source), "10.%u.%u.%u", path, session / 256, session % 256);
    int r = rtrs_address_parse(source, &client->source);
    assert(client->connections && r == 0);
}

void client_destroy(struct client *client)
{
    free(client->connections);
}
