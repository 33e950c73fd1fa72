#include "cli/bench/measure.h"

#include "cli/output/table.h"
#include "common/clock.h"
#include "common/units.h"

#define ROUND_TRIP_BYTES (64 * MIB)

enum {
    /* Under a limit nearly every request waits. Beside a busy neighbour, a few always do. */
    QOS_BOUND_PERCENT = 10,
};

static const struct load write_all = {.writes = true, .depth = 16};
static const struct load read_all = {.depth = 16};

/* A load that writes is followed by one that reads, and so checks it. */
static const struct load standard_loads[] = {
    {"sequential write", .writes = true, .io_bytes = 128 * KIB, .depth = 32},
    {"sequential read", .io_bytes = 128 * KIB, .depth = 32},
    {"random write", .writes = true, .is_random = true, .io_bytes = 4 * KIB, .depth = 128},
    {"random read", .is_random = true, .io_bytes = 4 * KIB, .depth = 128},
    {"random write", .writes = true, .is_random = true, .io_bytes = 4 * KIB, .depth = 1},
    {"random read", .is_random = true, .io_bytes = 4 * KIB, .depth = 1},
};

static json_t *add_array(json_t *report, const char *key)
{
    json_object_set_new(report, key, json_array());
    return json_object_get(report, key);
}

static int pass_through(const struct load *load, const struct load_target *target,
                        struct error *error)
{
    struct load_figures ignored;

    return load_run(load, target, 0, &ignored, error);
}

/* Traffic is counted after a failure too, since a lost path may explain that. */
static int add_traffic(const struct session *session, uint64_t least_bytes, int result,
                       json_t *report, struct error *error)
{
    struct error cause;
    int r = session_count_traffic(session, result < 0 ? 0 : least_bytes,
                                  add_array(report, "traffic"), &cause);

    if (r < 0 && result < 0)
        return error_set(error, result, "%s; %s", error->text, cause.text);
    return r < 0 ? error_set(error, r, "%s", cause.text) : result;
}

int measure_round_trip(const struct session *session, json_t *report, struct error *error)
{
    struct load_target start = session->target;

    start.bytes = MIN(start.bytes, ROUND_TRIP_BYTES);
    int r = pass_through(&write_all, &start, error) ?: pass_through(&read_all, &start, error);
    return add_traffic(session, start.bytes, r, report, error);
}

/* Returns a new reference to the node's totals for the volume, or NULL if the API does not tell. */
static json_t *fetch_totals(const struct bench *bench, const struct load *load)
{
    const struct attachment_key *key = &bench->key;
    struct client_error ignored;
    json_auto_t *usage = NULL;

    client_call(key->client, "GET",
                CLIENT_PATH("tenants", key->tenant, "volumes", key->volume, "usage"), NULL, &usage,
                &ignored);
    return json_incref(json_lookup(usage, load->writes ? "io.write.total" : "io.read.total"));
}

static void add_throttling(json_t *row, const json_t *before, const json_t *after)
{
    int64_t operations = json_count(after, "operations") - json_count(before, "operations");
    int64_t throttled =
        json_count(after, "throttled_operations") - json_count(before, "throttled_operations");
    bool is_known = before && after && operations > 0 && throttled >= 0;
    int64_t percent = is_known ? throttled * 100 / operations : 0;

    json_object_set_new(row, "throttled_percent", is_known ? json_integer(percent) : json_null());
    json_object_set_new(row, "qos_bound",
                        is_known ? json_boolean(percent >= QOS_BOUND_PERCENT) : json_null());
}

static json_int_t rounded_us(uint64_t ns)
{
    return (ns + NS_PER_US / 2) / NS_PER_US;
}

static json_int_t percentile_us(const struct load_figures *figures, unsigned per_mille)
{
    uint64_t ns = latency_percentile_ns(figures->latencies, per_mille);

    return rounded_us(MIN(ns, figures->latency_max_ns));
}

static json_t *describe_figures(const struct load *load, const struct load_figures *figures)
{
    double seconds = (double)figures->elapsed_ns / NS_PER_SECOND;

    return json_pack("{ss si si sI sI sI s{sI sI sI sI sI}}", "name", load->name, "io_bytes",
                     load->io_bytes, "depth", load->depth, "operations",
                     (json_int_t)figures->operations, "iops",
                     (json_int_t)((double)figures->operations / seconds), "bytes_per_second",
                     (json_int_t)((double)figures->bytes / seconds), "latency_us", "mean",
                     rounded_us(figures->latency_sum_ns / MAX(figures->operations, 1)), "p50",
                     percentile_us(figures, 500), "p99", percentile_us(figures, 990), "p999",
                     percentile_us(figures, 999), "max", rounded_us(figures->latency_max_ns));
}

static int measure(const struct session *session, const struct load *load, json_t *rows,
                   struct error *error)
{
    json_auto_t *before = fetch_totals(session->bench, load);
    struct load_figures figures;
    int r = load_run(load, &session->target, session->bench->seconds, &figures, error);

    if (r < 0)
        return error_set(error, r, "in the %s at depth %u: %s", load->name, load->depth,
                         error->text);
    json_auto_t *after = fetch_totals(session->bench, load);
    json_t *row = describe_figures(load, &figures);
    add_throttling(row, before, after);
    json_array_append_new(rows, row);
    return 0;
}

int measure_loads(const struct session *session, json_t *report, struct error *error)
{
    json_t *rows = add_array(report, "loads");
    int r = pass_through(&write_all, &session->target, error);

    for (size_t i = 0; r == 0 && i < ARRAY_COUNT(standard_loads); i++)
        r = measure(session, &standard_loads[i], rows, error);
    r = r ?: pass_through(&read_all, &session->target, error);
    return add_traffic(session, session->target.bytes, r, report, error);
}
