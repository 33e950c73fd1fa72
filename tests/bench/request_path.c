/* The server's own cost of a request: the transport's completion, RNBD, QoS with limits that do not
 * bind, the statistics and the answer, between a device and a store that do nothing.
 * Usage: request-path read|write SESSIONS TENANTS VOLUMES IOS    It prints the ns for each IO. */
#include <stdio.h>
#include <string.h>

#include "common/units.h"
#include "tests/bench/null_client.h"

enum {
    MAX_SESSIONS = 1024
};

static struct throttle throttle;
static struct throttle_port port;
static struct store_io *in_store[NULL_DEPTH];
static unsigned in_store_count;

static void null_submit(UNUSED struct store *store, UNUSED struct ring *ring, struct store_io *io)
{
    in_store[in_store_count++] = io;
}

/* Called only once all requests have arrived, so that each write is checked against the writes
 * under way. */
static void null_complete(void)
{
    for (unsigned i = 0; i < in_store_count; i++)
        in_store[i]->done(in_store[i], 0);
    in_store_count = 0;
}

/* A worker's loop without its ring. The sessions take turns, each with a full queue. */
static __attribute__((noinline)) void
serve(struct rtrs_poller *poller, const struct null_client *clients, size_t count, uint64_t ios)
{
    for (size_t next = 0; ios >= NULL_DEPTH; ios -= NULL_DEPTH) {
        null_path_ring(clients[next].path);
        next = next + 1 < count ? next + 1 : 0;
        do {
            port.now_ns = monotonic_ns();
            null_complete();
        } while (rtrs_poller_run(poller) + throttle_run(&port));
        rtrs_poller_arm(poller);
    }
}

int main(int argc, char **argv)
{
    static struct store store = {.submit = null_submit};
    static struct qos_tenant tenants[MAX_SESSIONS];
    static struct null_client clients[MAX_SESSIONS];
    uint64_t sessions = 1, tenant_count = 1, volumes = 1, ios = 1;
    struct rtrs_poller *poller;

    if (argc != 6 || parse_count(argv[2], 1, MAX_SESSIONS, &sessions) < 0 ||
        parse_count(argv[3], 1, sessions, &tenant_count) < 0 ||
        parse_count(argv[4], sessions, 100000, &volumes) < 0 ||
        parse_count(argv[5], NULL_DEPTH, UINT32_MAX, &ios) < 0 || rtrs_poller_new(&poller) < 0)
        return 2;
    enum rtrs_kind kind = strcmp(argv[1], "read") == 0 ? RTRS_READ : RTRS_WRITE;
    throttle_init(&throttle);
    throttle_port_init(&port, &throttle, NULL);
    for (size_t i = 0; i < tenant_count; i++)
        null_tenant_init(&tenants[i]);
    for (size_t i = 0; i < sessions; i++) {
        clients[i] = (struct null_client){poller,
                                          &port,
                                          &tenants[i * tenant_count / sessions],
                                          &store,
                                          kind,
                                          (volumes + i) / sessions,
                                          .volume_bytes = GIB};
        null_client_connect(&clients[i]);
    }

    uint64_t start_ns = monotonic_ns();
    serve(poller, clients, sessions, ios);
    printf("%.1f\n", (double)(monotonic_ns() - start_ns) / ios);
    return null_answer_count() != ios / NULL_DEPTH * NULL_DEPTH;
}
