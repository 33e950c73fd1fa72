#include "tests/unit/queueing.h"

#include <math.h>
#include <string.h>

#include "common/units.h"
#include "tests/unit/unit.h"

enum {
    MAX_CLIENTS = 128,
    MAX_REQUESTS = 8192,
    MAX_CHANNELS = 256,
    STRIPE_BYTES = 64 * 1024,
    LATENCY_CLASSES = 400,
    CLASSES_PER_E = 20,
};

struct volume {
    struct qos_volume real;
    struct client *client;
    unsigned outstanding, in_flight;
    double done, busy_ns, latencies[LATENCY_CLASSES];
};

struct request {
    struct qos_request real;
    struct volume *volume; /* NULL while it is unused */
    bool is_in_disk, is_waiting;
    int64_t began_ns;
};

static struct simulation {
    struct disk_model disk;
    int64_t now_ns, channels_free_ns[MAX_CHANNELS];
    unsigned short dice[3];
    struct qos_pool pool;
    struct qos_tenant tenants[MAX_CLIENTS];
    struct volume volumes[MAX_CLIENTS];
    size_t volume_count;
    struct request requests[MAX_REQUESTS];
    struct tournament events; /* when each request arrives, or leaves the disk */
    unsigned uncounted, in_flight, most_in_flight;
} the;

static void schedule(struct request *request, int64_t at_ns)
{
    tournament_set(&the.events, request - the.requests, at_ns);
}

/* Returns when the disk answers. */
static int64_t use_channels(struct request *request)
{
    uint32_t bytes = qos_slice_bytes(&request->real);
    unsigned stripes = MIN(howmany(bytes, STRIPE_BYTES), the.disk.channels);
    double us = the.disk.operation_us + the.disk.mib_us * bytes / stripes / MIB;
    unsigned first = nrand48(the.dice);
    int64_t done_ns = 0;

    for (unsigned i = 0; i < stripes; i++) {
        int64_t *free_ns = &the.channels_free_ns[(first + i) % the.disk.channels];
        int64_t ns = us * NS_PER_US * (0.75 + erand48(the.dice) / 2);

        request->volume->busy_ns += ns;
        *free_ns = MAX(*free_ns, the.now_ns) + ns;
        done_ns = MAX(done_ns, *free_ns);
    }
    return done_ns + (int64_t)(the.disk.delay_us * NS_PER_US);
}

static void send_to_disk(struct request *request)
{
    struct volume *volume = request->volume;
    struct client *client = volume->client;

    request->is_waiting = false;
    request->is_in_disk = true;
    the.uncounted += !request->real.cost;
    the.in_flight++;
    volume->in_flight++;
    the.most_in_flight = MAX(the.most_in_flight, the.in_flight);
    client->most_in_flight = MAX(client->most_in_flight, volume->in_flight);
    if (!client->is_stalled)
        schedule(request, client->reads_holes ? the.now_ns + NS_PER_US : use_channels(request));
}

static void fill_window(struct qos_share *share)
{
    struct qos_request *next;

    while ((next = window_next(share, the.now_ns)))
        send_to_disk(CONTAINER_OF(next, struct request, real));
}

static void review(struct qos_share *user)
{
    if (!window_review(&the.pool, user, the.now_ns))
        return;
    list_for_each (struct qos_share, share, &the.pool.window.users, window.link)
        fill_window(share);
}

static void submit(struct request *request)
{
    struct qos_volume *volume = &request->volume->real;

    if (window_needs_review(volume, the.now_ns))
        review(volume->share);
    if (window_admit(volume, &request->real, the.uncounted >= WINDOW_MAX_UNCOUNTED, the.now_ns)) {
        send_to_disk(request);
        return;
    }
    request->is_waiting = true;
    window_enqueue(volume, &request->real, the.now_ns);
    fill_window(volume->share);
}

static void begin(struct request *request, double pause_us)
{
    request->real = (struct qos_request){.bytes = request->volume->client->bytes};
    request->began_ns = the.now_ns + (int64_t)(pause_us * NS_PER_US);
    schedule(request, request->began_ns);
}

static void answer(struct request *request)
{
    struct volume *volume = request->volume;
    double us = (double)(the.now_ns - request->began_ns) / NS_PER_US;

    volume->done++;
    volume->latencies[MIN((int)(log(us + 1) * CLASSES_PER_E), LATENCY_CLASSES - 1)]++;
    if (volume->outstanding <= volume->client->depth) {
        begin(request, volume->client->pause_us);
        return;
    }
    volume->outstanding--;
    request->volume = NULL;
}

static void leave_disk(struct request *request)
{
    struct volume *volume = request->volume;
    uint32_t bytes = qos_slice_bytes(&request->real);

    request->is_in_disk = false;
    the.in_flight--;
    volume->in_flight--;
    the.uncounted -= !request->real.cost;
    if (request->real.cost && window_end(&volume->real, &request->real, the.now_ns))
        fill_window(volume->real.share);
    if ((request->real.done_bytes += bytes) < request->real.bytes)
        submit(request);
    else
        answer(request);
}

static void fill_queues(void)
{
    struct request *request = the.requests;

    for (struct volume *volume = the.volumes; volume < the.volumes + the.volume_count; volume++) {
        for (; volume->outstanding < volume->client->depth; volume->outstanding++) {
            while (request->volume)
                assert_true(++request < the.requests + MAX_REQUESTS);
            request->volume = volume;
            begin(request, volume->client->pause_us);
        }
        volume->done = volume->busy_ns = volume->client->most_in_flight = 0;
        memset(volume->latencies, 0, sizeof(volume->latencies));
    }
    the.most_in_flight = 0;
}

static void report(const struct volume *volume, double seconds)
{
    int class = 0;

    for (double seen = volume->latencies[0]; seen < 0.99 * volume->done;)
        seen += volume->latencies[++class];
    volume->client->p99_us = exp((class + 0.5) / CLASSES_PER_E) - 1;
    volume->client->iops = volume->done / seconds;
    volume->client->disk_share = volume->busy_ns / NS_PER_SECOND / seconds / the.disk.channels;
}

static void step(int64_t end_ns)
{
    struct tournament_entry event = tournament_winner(&the.events);
    struct request *request = &the.requests[event.slot];

    the.now_ns = MAX(the.now_ns, MIN(MIN(event.key, the.pool.window.review_ns), end_ns));
    if (event.key > the.now_ns) {
        review(NULL);
        return;
    }
    schedule(request, QOS_NEVER);
    if (request->is_in_disk)
        leave_disk(request);
    else
        submit(request);
}

void queueing_run(double seconds)
{
    int64_t end_ns = the.now_ns + (int64_t)(seconds * NS_PER_SECOND);

    fill_queues();
    while (the.now_ns < end_ns)
        step(end_ns);
    for (size_t i = 0; i < the.volume_count; i++)
        report(&the.volumes[i], seconds);
}

static void stop(void)
{
    for (struct request *request = the.requests; request < the.requests + MAX_REQUESTS; request++) {
        if (request->is_waiting)
            window_withdraw(&request->volume->real, &request->real);
    }
    for (size_t i = 0; i < the.volume_count; i++)
        qos_volume_remove(&the.volumes[i].real, the.now_ns);
    tournament_done(&the.events);
    memset(&the, 0, sizeof(the));
}

void queueing_start(const struct disk_model *disk, struct client *clients, size_t count)
{
    stop();
    the.disk = *disk;
    the.now_ns = 100 * NS_PER_SECOND;
    qos_pool_init(&the.pool);
    assert_int_equal(tournament_reserve(&the.events, MAX_REQUESTS), 0);
    for (size_t i = 0; i < MAX_CLIENTS; i++)
        qos_tenant_init(&the.tenants[i]);
    for (; the.volume_count < count; the.volume_count++) {
        struct volume *volume = &the.volumes[the.volume_count];
        struct client *client = volume->client = &clients[the.volume_count];

        assert_int_equal(
            qos_volume_add(&volume->real, &the.pool, &the.tenants[client->tenant], the.now_ns), 0);
        qos_volume_configure(&volume->real, &(struct qos){.weight = client->weight}, the.now_ns);
    }
}

void queueing_change_disk(const struct disk_model *disk)
{
    the.disk = *disk;
}

void queueing_set_weight(unsigned tenant, unsigned weight)
{
    qos_tenant_configure(&the.tenants[tenant], &(struct qos){.weight = weight}, the.now_ns);
}

unsigned queueing_most_in_flight(void)
{
    return the.most_in_flight;
}
