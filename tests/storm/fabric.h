/* What the simulated device, connection manager and clients know of each other. The behaviour is
 * that of rdma-core 44, and of drivers/infiniband/ in Linux 6.12. */
#pragma once

#include <rdma/rdma_cma.h>

#include "tests/storm/timeline.h"
#include "transport/wire.h"

struct client;
struct queue_pair;

/* ---- events.c: a queue of events behind a descriptor, which is readable while there are any ----
 */

struct events {
    int fd;
    struct list queue;
};

struct event {
    struct list link, owner_link;
    union {
        struct rdma_cm_event cm;
        struct ibv_async_event device;
        struct ibv_cq *cq;
    };
};

void events_init(struct events *events);
void events_destroy(struct events *events);

/* Returns a zeroed event that is in the queue, and in `owner`, the list of the object that it is
 * about. */
struct event *events_add(struct events *events, struct list *owner);

/* The caller frees the event. Without one, it returns NULL and sets errno. */
struct event *events_take(struct events *events);

/* Destroying an object withdraws the events about it that have not been read. */
void events_withdraw(struct events *events, struct list *owner);

/* Zeroed memory. Whatever the server can create is counted, so that leaks show. */
void *object_new(size_t bytes);
void object_free(void *object);

/* ---- verbs.c: the server's device ---- */

struct fabric {
    uint64_t command_ns;
    uint64_t commands; /* to create, modify or destroy a queue pair */
    unsigned objects, queue_pairs;
    struct ibv_context device;
};

extern struct fabric fabric;

void device_open(uint64_t command_ns);
void device_close(void);

struct connection_id;

/* Returns the queue pair of that number, which is from then on part of the connection. */
struct queue_pair *queue_pair_connect(uint32_t number, struct connection_id *connection);
void queue_pair_forget_connection(struct queue_pair *pair);

/* A message arrives or, without one, an RDMA write with that immediate. */
void queue_pair_receive(struct queue_pair *pair, const void *message, size_t bytes,
                        uint32_t immediate);

/* ---- cm.c: the server's connection manager ---- */

enum connection_state {
    CONNECTION_IDLE,
    CONNECTION_REQUESTED,
    CONNECTION_ACCEPTED,
    CONNECTION_ESTABLISHED,
    CONNECTION_DISCONNECTING, /* the client has asked, and waits for the server's reply */
};

/* A CM ID of the server. */
struct connection_id {
    struct rdma_cm_id id;
    enum connection_state state;
    struct queue_pair *pair; /* or NULL */
    struct client *client;   /* NULL once the client has let go of it */
    struct wire_connect request;
    struct list events;
    struct timer timewait;

    /* Of a listener. */
    struct list listener_link;
    int backlog_left;
};

/* Returns NULL if the listener's backlog is full, and so the request is dropped without a reply. */
struct connection_id *cm_request(struct client *client, const struct rtrs_address *source,
                                 const struct rtrs_address *destination,
                                 const struct wire_connect *request);
void cm_establish(struct connection_id *connection);

/* Returns whether the client has a reply to wait for. */
bool cm_disconnect(struct connection_id *connection);

/* ---- client.c: what the server does to a client ---- */

void client_accepted(struct client *client);
void client_lost(struct client *client, struct connection_id *connection);
void client_received(struct client *client, const struct ibv_send_wr *work);
