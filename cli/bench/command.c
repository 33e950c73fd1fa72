#include "cli/bench/load.h"
#include "cli/bench/modes.h"
#include "cli/bench/report.h"
#include "cli/bench/scratch.h"
#include "cli/commands/move.h"
#include "cli/commands/volume_attach.h"
#include "cli/output/terminal.h"
#include "common/os/signals.h"
#include "common/units.h"

#define DEFAULT_BYTES GIB
#define LEAST_BYTES (LOAD_THREADS_MAX * MIB)
#define MOST_BYTES (64 * GIB)

enum {
    DEFAULT_SECONDS = 5,
    MOST_SECONDS = 5 * 60,
};

static atomic_bool is_interrupted;

static void note_signal(UNUSED int number)
{
    is_interrupted = true;
}

static int read_size(struct invocation *call, uint64_t *bytes)
{
    int r = switch_is_on(call, OPTION_SIZE) ? size_option(call, OPTION_SIZE, bytes) : 0;

    if (r == 0 && (*bytes < LEAST_BYTES || *bytes > MOST_BYTES || *bytes % MIB))
        return usage_error(call, "--size takes a whole number of MiB from 4MiB to 64GiB, not '%s'",
                           option_value(call->line, OPTION_SIZE));
    return r;
}

static int read_duration(struct invocation *call, uint64_t *seconds)
{
    const char *text = option_value(call->line, OPTION_DURATION);

    if (text && (parse_duration(text, seconds) < 0 || !*seconds || *seconds > MOST_SECONDS))
        return usage_error(call, "--duration takes a time from 1s to 5m, not '%s'", text);
    return 0;
}

static int read_protocol(struct bench *bench)
{
    const char *name = option_value(bench->call->line, OPTION_PROTOCOL);
    char known[PROTOCOL_LIST_SIZE];

    if (protocol_is_auto(name))
        return usage_error(bench->call, "bench measures the protocol that you name: %s",
                           protocol_list(known, ", ", " or "));
    return protocol_require(name, &bench->protocol, &bench->call->error);
}

/* The machine's default class also holds for its other volumes, so the bench never sets that. */
static int read_traffic_class(struct bench *bench)
{
    struct invocation *call = bench->call;
    const struct host_protocol *protocol = bench->protocol;

    if (protocol->is_over_tcp)
        return switch_is_on(call, OPTION_TRAFFIC_CLASS)
                   ? usage_error(call, "--traffic-class is for RDMA, and not for %s",
                                 protocol->name)
                   : 0;
    if (!protocol->driver->sets_default_traffic_class)
        return traffic_class_parse(option_setting(call->line, OPTION_TRAFFIC_CLASS),
                                   &bench->traffic_class, &call->error.message);
    if (switch_is_on(call, OPTION_TRAFFIC_CLASS))
        return usage_error(call,
                           "%s takes the default traffic class of each port, which bench does not "
                           "change; the agent and `berthctl volume map` set it",
                           protocol->name);
    return 0;
}

/* So that nothing is created, and no path is blamed, on a machine that cannot run the bench. */
static int check_machine(const struct bench *bench)
{
    struct client_error *error = &bench->call->error;

    if (geteuid() != 0)
        return client_fail(error, -EPERM, "only root can map the scratch volume; use sudo");
    return bench->protocol->driver->require(bench->protocol, &error->message)
               ?: load_require(&error->message);
}

static int run_on_scratch(struct bench *bench, enum fused_reads wish)
{
    struct client_error *error = &bench->call->error, cause;
    struct scratch scratch = {.lock = -1};
    int r = scratch_create(bench, &scratch);
    json_auto_t *report = r < 0 ? NULL : report_new(bench, scratch.volume);
    json_t *modes = json_object_get(report, "modes");

    if (r == 0 && !report)
        r = client_fail(error, -ENOMEM, "out of memory");
    r = r ?: modes_run(bench, wish, modes) ?: modes_judge(modes, error);
    int removed = scratch_remove(bench, &scratch, &cause);
    if (removed < 0 && r < 0) {
        terminal_error(&cause);
    } else if (removed < 0) {
        *error = cause;
        r = removed;
    }
    if (json_array_size(modes))
        report_print(bench, report, r < 0 ? error->message.text : NULL);
    return r;
}

static int run_bench(struct invocation *call)
{
    struct bench bench = {
        .call = call,
        .size_bytes = DEFAULT_BYTES,
        .seconds = DEFAULT_SECONDS,
        .key = {&call->client, call->tenant, .host = option_host(call->line)},
        .is_interrupted = &is_interrupted,
    };
    enum fused_reads wish = FUSED_READS_AUTO;
    int r = read_size(call, &bench.size_bytes) ?: read_duration(call, &bench.seconds);

    r = r ?: read_protocol(&bench);
    r = r ?: fused_reads_option(call, &wish) ?: read_traffic_class(&bench) ?: check_machine(&bench);
    if (r != 0)
        return r;
    if (contents_init(&bench.contents, bench.size_bytes) < 0)
        return client_fail(&call->error, -ENOMEM, "out of memory");
    catch_ending_signals(note_signal);
    signal(SIGPIPE, SIG_IGN); /* a reader that goes away must not prevent the clean-up */
    r = scratch_remove_leftovers(&bench) ?: run_on_scratch(&bench, wish);
    contents_done(&bench.contents);
    return r;
}

static const struct command command = {
    .summary = "Verifies data over each path from this host to a storage node, and measures IO.",
    .details =
        "Needs root. It maps a scratch volume (1GiB by default) in sessions of its own, and "
        "removes\n"
        "it again. RNBD runs with plain reads and, where this kernel is known to take them, with\n"
        "fused reads. It fails if data is wrong or a path fails. --json holds no secret.",
    .optional = WITH(SIZE) | PLACE_OPTIONS | WITH(HOST) | WITH(PROTOCOL) | FUSED_READS_OPTIONS |
                WITH(TRAFFIC_CLASS) | WITH(DURATION),
    .needs_tenant = true,
    .run = run_bench,
};

const struct command_group bench_group = {"bench", "prove and measure this host's paths to a node",
                                          &command, 1};
