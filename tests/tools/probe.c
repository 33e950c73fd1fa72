/* Usage: rnbd-probe [name=TEXT] [policy=N] [connections=N] [reconnect_ms=N]
 *                   [heartbeat_ms=N] path=ADDRESS...
 *        rnbd-probe connect ADDRESS HEX...
 *        rnbd-probe flood ADDRESS HEX
 *
 * The first form opens a session and then reads commands, one to a line:
 *   start r|w DATA_BYTES MESSAGE [FILL]  submit a call; a write's data is the byte FILL
 *   finish                               wait for the started calls, and print their results
 *   stats                                the paths' counters
 *   cut PATH                             give up on a path, as after a failure
 *   withhold                             go on taking commands, but post no more receives
 *   load, raw, place, send, key, deaf    see load.c and misbehave.c */
#include "tests/tools/probe.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>

#include "common/hex.h"
#include "common/units.h"

enum {
    MAX_WORDS = 8,
    SHOWN_BYTES = 64,
    IDLE_POLL_MS = 10,
};

static struct result {
    int status;
    char data[2 * SHOWN_BYTES + 1];
} results[RTRS_MAX_QUEUE_DEPTH];
static unsigned started, finished;
static bool withholds;

static _Noreturn void give_up(const char *what, const char *word)
{
    fprintf(stderr, "rnbd-probe: %s: %s\n", what, word ?: "(nothing)");
    _exit(2);
}

uint64_t probe_number(const char *word)
{
    uint64_t number = 0;

    if (!word || parse_count(word, 0, UINT64_MAX, &number) < 0)
        give_up("not a number", word);
    return number;
}

size_t probe_bytes(const char *word, void *bytes, size_t capacity)
{
    size_t count = word ? strlen(word) / 2 : 0;

    if (!word || count > capacity || (count && hex_decode(bytes, count, word) < 0))
        give_up("not hex digits", word);
    return count;
}

static void call_done(struct rtrs_call *call, int status)
{
    struct result *result = call->user;

    result->status = status;
    hex_encode(result->data, call->data, status ? 0 : MIN(call->data_bytes, SHOWN_BYTES));
    finished++;
}

static void start_call(struct rtrs_client *client, char **words)
{
    uint8_t message[RTRS_MAX_MESSAGE_BYTES];
    size_t message_bytes = probe_bytes(words[2], message, sizeof(message));
    struct rtrs_call *call = started < ARRAY_COUNT(results) ? rtrs_client_take_call(client) : NULL;

    if (!call)
        give_up("too many calls", words[2]);
    call->kind = *words[0] == 'r' ? RTRS_READ : RTRS_WRITE;
    call->data_bytes = probe_number(words[1]);
    call->done = call_done;
    call->user = &results[started++];
    memset(call->data, words[3] ? probe_number(words[3]) : 0,
           MIN(call->data_bytes, rtrs_client_geometry(client).max_io_bytes));
    int r = rtrs_client_submit(client, call, message, message_bytes);
    if (r < 0)
        call_done(call, r);
    printf("{\"tag\": %u}\n", CONTAINER_OF(call, struct client_call, call)->tag);
}

static void finish_calls(struct rtrs_client *client, UNUSED char **words)
{
    while (finished < started)
        rtrs_client_run(client, 1000);
    printf("[");
    for (unsigned i = 0; i < started; i++)
        printf("%s[%d, \"%s\"]", i ? ", " : "", -results[i].status, results[i].data);
    printf("]\n");
    started = finished = 0;
}

static void print_stats(struct rtrs_client *client, UNUSED char **words)
{
    printf("[");
    for (unsigned i = 0; i < client->config.path_count; i++) {
        struct rtrs_path_stats stats = rtrs_client_path_stats(client, i);
        printf("%s{\"connected\": %d, \"inflight\": %u, \"requests\": %" PRIu64
               ", \"failovers\": %" PRIu64 ", \"reconnects\": %" PRIu64 ", \"latency_ns\": %" PRIu64
               "}",
               i ? ", " : "", stats.connected, stats.inflight, stats.requests, stats.failovers,
               stats.reconnects, stats.latency_ns);
    }
    printf("]\n");
}

static void cut_path(struct rtrs_client *client, char **words)
{
    client_path_fail(&client->paths[probe_number(words[0])], -ECONNABORTED);
    rtrs_client_run(client, 0);
    printf("{}\n");
}

static void withhold(UNUSED struct rtrs_client *client, UNUSED char **words)
{
    withholds = true;
    printf("{}\n");
}

static void run_command(struct rtrs_client *client, char *line)
{
    static const struct {
        const char *name;
        probe_command *run;
    } commands[] = {
        {"start", start_call},  {"finish", finish_calls}, {"stats", print_stats},
        {"cut", cut_path},      {"load", probe_load},     {"raw", probe_raw},
        {"send", probe_send},   {"key", probe_key},       {"deaf", probe_stop_receiving},
        {"place", probe_place}, {"withhold", withhold},
    };
    char *words[MAX_WORDS + 1] = {0}, *rest;

    for (size_t i = 0; i < MAX_WORDS; i++)
        words[i] = strtok_r(i ? NULL : line, " \n", &rest);
    for (size_t i = 0; words[0] && i < ARRAY_COUNT(commands); i++) {
        if (strcmp(words[0], commands[i].name) == 0) {
            commands[i].run(client, words + 1);
            return;
        }
    }
    give_up("not a command", words[0]);
}

/* A test waits for each reply, so no second command can hide in stdio's buffer. */
static void serve_commands(struct rtrs_client *client)
{
    char line[4096];

    for (;;) {
        if (!withholds)
            rtrs_client_run(client, 0);
        if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, IDLE_POLL_MS) <= 0)
            continue;
        if (!fgets(line, sizeof(line), stdin))
            return;
        run_command(client, line);
    }
}

static void take_setting(struct rtrs_client_config *config, char *word)
{
    const char *key = strsep(&word, "=");

    if (!word)
        give_up("not a setting", key);
    else if (strcmp(key, "name") == 0)
        config->name = word;
    else if (strcmp(key, "policy") == 0)
        config->policy = probe_number(word);
    else if (strcmp(key, "connections") == 0)
        config->io_connections = probe_number(word);
    else if (strcmp(key, "reconnect_ms") == 0)
        config->reconnect_delay_ms = probe_number(word);
    else if (strcmp(key, "heartbeat_ms") == 0)
        config->heartbeat_ms = probe_number(word);
    else if (strcmp(key, "path") != 0 || config->path_count == RTRS_MAX_CLIENT_PATHS ||
             rtrs_address_parse(word, &config->paths[config->path_count++].destination) < 0)
        give_up("not a path", word);
}

int main(int argc, char **argv)
{
    struct rtrs_client_config config = {0};
    struct rtrs_client *client;

    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc > 2 && strcmp(argv[1], "connect") == 0)
        return probe_connect_raw(argv + 2);
    if (argc > 2 && strcmp(argv[1], "flood") == 0)
        return probe_flood(argv + 2);
    for (int i = 1; i < argc; i++)
        take_setting(&config, argv[i]);

    int r = rtrs_client_open(&config, &client);
    if (r < 0) {
        printf("{\"errno\": %d}\n", -r);
        return 0;
    }
    struct rtrs_geometry geometry = rtrs_client_geometry(client);
    printf("{\"errno\": 0, \"queue_depth\": %u, \"max_io_bytes\": %u}\n", geometry.queue_depth,
           geometry.max_io_bytes);
    serve_commands(client);
    rtrs_client_close(client);
    return 0;
}
