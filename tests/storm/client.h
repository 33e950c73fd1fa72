/* One path of the kernel's RTRS client, after drivers/infiniband/ulp/rtrs/rtrs-clt.c. */
#pragma once

#include "tests/storm/fabric.h"

enum client_state {
    CLIENT_DOWN,
    CLIENT_CONNECTING,
    CLIENT_UP,
    CLIENT_CLOSING, /* it waits for the replies to its disconnects */
};

struct client {
    struct rtrs_address source, destination;
    struct wire_connect request;
    struct wire_info_request name;
    /* If not 0, it goes silent for good once it has that many connections. */
    unsigned stalls_after;
    void (*came_up)(struct client *client);

    /* What has happened to it. */
    enum client_state state;
    unsigned failures;
    uint64_t began_ns; /* its first attempt since it was last up */
    uint64_t longest_wait_ns, stalled_ns, dropped_ns;

    /* Private. */
    struct connection_id **connections; /* NULL where there is none */
    unsigned count, established;
    uint64_t retry_delay_ns, asked_ns;
    struct timer step, timeout, heartbeat_ack;
};

void client_init(struct client *client, unsigned session, unsigned path, unsigned connections);
void client_destroy(struct client *client);

void client_connect(struct client *client, uint64_t delay_ns);

/* Disconnects as soon as the delay has passed, and then connects again as when the agent asks. */
void client_reconnect(struct client *client, uint64_t delay_ns);

/* Forgets its connections without a word to the server, as when the network is down. */
void client_vanish(struct client *client);
