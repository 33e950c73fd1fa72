#include "tests/storm/storm.h"

#include <errno.h>
#include <sys/prctl.h>

#include "common/latch.h"
#include "common/log.h"
#include "common/os/resource_limit.h"
#include "tests/storm/client.h"

/* Agents look at their devices five times a second, so their hosts begin within this time. */
#define SPREAD_NS (200 * NS_PER_MS)
/* A knock wakes the server, so frequent knocks would hide that it sleeps while it has work. */
#define KNOCK_PAUSE_NS (500 * NS_PER_MS)
#define LOOK_NS (5 * NS_PER_MS)

enum {
    PATHS_PER_SESSION = 2,
    SCATTERING_PRIME = 7919,
};

static const char *const server_addresses[PATHS_PER_SESSION] = {"192.0.2.1", "192.0.2.129"};

static struct run {
    struct storm storm;
    struct storm_report report;
    struct rtrs_server *server;
    struct rtrs_poller *poller;
    struct rtrs_session **sessions;
    struct client *clients;
    unsigned client_count;

    enum {
        PREPARING,
        STORMING,
        OVER,
    } phase;
    uint64_t start_ns, commands_before;
    uint64_t knock_ns, knock_count;
    struct timer progress, knock;
    struct latch over;
} run;

static double seconds(uint64_t ns)
{
    return (double)ns / NS_PER_SECOND;
}

static double elapsed(void)
{
    return seconds(timeline_now_ns() - run.start_ns);
}

static unsigned recognise(UNUSED void *context, UNUSED const struct rtrs_client_id *client,
                          UNUSED uint32_t connections, UNUSED struct rtrs_geometry *geometry)
{
    return PATHS_PER_SESSION;
}

static int admit(UNUSED void *context, const struct rtrs_peer *peer, struct rtrs_session **session)
{
    *session = run.sessions[strtoul(peer->name, NULL, 10)];
    return 0;
}

static void refuse_request(UNUSED void *user, struct rtrs_request *request,
                           UNUSED const void *message, UNUSED size_t bytes)
{
    rtrs_answer(request, -EOPNOTSUPP);
}

static void forget_session(UNUSED void *context, UNUSED void *user)
{
}

static void run_worker(void)
{
    rtrs_poller_wake(run.poller);
    while (rtrs_poller_run(run.poller) || !rtrs_poller_arm(run.poller))
        continue;
}

static void knock(struct timer *timer);

static void await_answer(struct timer *timer)
{
    bool is_answered = rtrs_server_knock(run.server) != run.knock_count;

    run.report.longest_knock =
        MAX(run.report.longest_knock, seconds(timeline_now_ns() - run.knock_ns));
    timer_set(timer, is_answered ? KNOCK_PAUSE_NS : LOOK_NS, is_answered ? knock : await_answer);
}

static void knock(struct timer *timer)
{
    run.knock_ns = timeline_now_ns();
    run.knock_count = rtrs_server_knock(run.server);
    timer_set(timer, LOOK_NS, await_answer);
}

static unsigned count_up(uint64_t began_after_ns)
{
    unsigned count = 0;

    for (struct client *client = run.clients; client < run.clients + run.client_count; client++)
        count += client->state == CLIENT_UP && client->began_ns > began_after_ns;
    return count;
}

static void note_return(struct client *client)
{
    struct storm_report *report = &run.report;

    if (run.phase != STORMING)
        return;
    report->paths_back = count_up(0);
    report->most_overtaken = MAX(report->most_overtaken, count_up(client->began_ns));
    report->first_back = MIN(report->first_back, elapsed());
    if (2 * report->paths_back >= report->paths)
        report->half_back = MIN(report->half_back, elapsed());
    if (report->paths_back == report->paths) {
        report->all_back = elapsed();
        report->commands = fabric.commands - run.commands_before;
    }
}

static void finish(void)
{
    struct storm_report *report = &run.report;

    for (struct client *client = run.clients; client < run.clients + run.client_count; client++) {
        uint64_t dropped_ns = client->dropped_ns ?: timeline_now_ns();

        report->second_tries += client->failures;
        report->longest_wait = MAX(report->longest_wait, seconds(client->longest_wait_ns));
        if (client->stalled_ns)
            report->longest_stall =
                MAX(report->longest_stall, seconds(dropped_ns - client->stalled_ns));
    }
    report->paths_back = count_up(0);
    report->commands = report->commands ?: fabric.commands - run.commands_before;
    report->settled = elapsed();
    report->spare_queue_pairs = fabric.queue_pairs - report->paths_back * run.storm.connections;
    run.phase = OVER;
    fabric.command_ns = 0;
    timer_cancel(&run.knock);
    latch_open(&run.over);
}

static void unleash(void)
{
    run.phase = STORMING;
    run.start_ns = timeline_now_ns();
    run.commands_before = fabric.commands;
    fabric.command_ns = run.storm.command_ns;
    for (unsigned i = 0; i < run.client_count; i++) {
        struct client *client = &run.clients[i];
        unsigned place = i < run.storm.stalling_paths ? 0 : i * SCATTERING_PRIME % run.client_count;
        uint64_t delay_ns = SPREAD_NS * place / run.client_count;

        client->began_ns = client->longest_wait_ns = 0;
        if (run.storm.cause == STORM_DISCONNECT) {
            client_reconnect(client, delay_ns);
        } else {
            client_vanish(client);
            client_connect(client, delay_ns);
        }
    }
    knock(&run.knock);
}

static bool has_settled(void)
{
    return run.report.paths_back == run.report.paths &&
           fabric.queue_pairs == run.report.paths * run.storm.connections;
}

/* It goes on after the storm, so that the server's thread sees its message to stop. */
static void watch_progress(struct timer *timer)
{
    if (run.phase == PREPARING &&
        (run.storm.cause == STORM_RESTART || count_up(0) == run.client_count))
        unleash();
    if (run.phase != OVER && (has_settled() || elapsed() >= run.storm.limit_seconds))
        finish();
    timer_set(timer, LOOK_NS, watch_progress);
}

static void start_server(void)
{
    static const struct rtrs_server_ops ops = {.connecting = recognise,
                                               .admit = admit,
                                               .request = refuse_request,
                                               .session_ended = forget_session};
    struct rtrs_address address;
    int r = rtrs_poller_new(&run.poller)
                ?: rtrs_server_new(&(struct rtrs_server_config){.ops = &ops}, &run.server);

    for (unsigned i = 0; r == 0 && i < PATHS_PER_SESSION; i++)
        r = rtrs_address_parse(server_addresses[i], &address)
                ?: rtrs_server_listen(run.server, &address, RTRS_KEYS_PLAIN);
    for (unsigned i = 0; r == 0 && i < run.storm.sessions; i++)
        r = rtrs_session_new(run.server, run.poller, NULL, &run.sessions[i]);
    timer_set(&run.progress, 0, watch_progress);
    r = r ?: rtrs_server_start(run.server);
    assert(r == 0);
}

/* Unless the server has just restarted, the clients first connect while commands take no time. */
static void prepare_clients(void)
{
    for (unsigned i = 0; i < run.client_count; i++) {
        struct client *client = &run.clients[i];

        client_init(client, i / PATHS_PER_SESSION, i % PATHS_PER_SESSION, run.storm.connections);
        rtrs_address_parse(server_addresses[i % PATHS_PER_SESSION], &client->destination);
        client->came_up = note_return;
        client->stalls_after = i < run.storm.stalling_paths ? run.storm.connections / 2 : 0;
        if (run.storm.cause != STORM_RESTART)
            client_connect(client, 0);
    }
}

struct storm_report storm_run(const struct storm *storm)
{
    unsigned paths = storm->sessions * PATHS_PER_SESSION;

    run = (struct run){
        .storm = *storm,
        .report = {.paths = paths - storm->stalling_paths,
                   .first_back = storm->limit_seconds,
                   .half_back = storm->limit_seconds,
                   .all_back = storm->limit_seconds},
        .sessions = calloc(storm->sessions, sizeof(*run.sessions)),
        .clients = calloc(paths, sizeof(*run.clients)),
        .client_count = paths,
    };
    assert(run.sessions && run.clients);
    raise_to_hard_limit(RLIMIT_NOFILE);
    prctl(PR_SET_TIMERSLACK, 1);
    log_set_threshold(LOG_LEVEL_ERROR);
    latch_init(&run.over);
    timeline_start(storm->is_virtual, run_worker);
    run.start_ns = timeline_now_ns();
    device_open(0);
    prepare_clients();
    start_server();

    latch_wait(&run.over, LATCH_FOREVER);
    rtrs_server_free(run.server);
    rtrs_poller_free(run.poller);
    timeline_stop();
    device_close();
    for (unsigned i = 0; i < paths; i++)
        client_destroy(&run.clients[i]);
    free(run.clients);
    free(run.sessions);
    run.report.leaked_objects = fabric.objects;
    return run.report;
}
