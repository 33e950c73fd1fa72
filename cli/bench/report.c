#include "cli/bench/report.h"

#include "cli/bench/machine.h"
#include "cli/output/table.h"
#include "cli/output/terminal.h"

enum {
    /* Grows when a field goes or changes its meaning, and not when one is added. */
    REPORT_FORMAT = 1,
};

static const struct column port_columns[] = {
    {"RDMA PORT", .key = "name"},
    {"DRIVER", .key = "driver"},
    {"FIRMWARE", .key = "firmware"},
    {"LINK", .key = "link_layer"},
    {"RATE", .key = "rate"},
    {"MTU", .key = "mtu"},
    {"DEFAULT CLASS", .key = "default_traffic_class"},
    {0},
};

static const struct column path_columns[] = {
    {"PATH", .key = "address"},    {"RDMA PORT", .key = "traffic.rdma_port"},
    {"TLS", .key = "traffic.tls"}, {"RESULT", .key = "result"},
    {"REASON", .key = "reason"},   {0},
};

static const struct column load_columns[] = {
    {"LOAD", .key = "name"},
    {"SIZE", "io_bytes", .format = CELL_SIZE},
    {"DEPTH", .key = "depth"},
    {"IOPS", .key = "iops"},
    {"BYTES/S", "bytes_per_second", .format = CELL_SIZE},
    {"MEAN us", .key = "latency_us.mean"},
    {"P50 us", .key = "latency_us.p50"},
    {"P99 us", .key = "latency_us.p99"},
    {"THROTTLED", "throttled_percent", .format = CELL_PERCENT},
    {0},
};

/* Returns a new object with these members of an object of the API, or NULL if the token may not
 * read that. */
static json_t *fetch_members(const struct bench *bench, struct client_path path,
                             const char *const *keys)
{
    struct client_error ignored;
    json_auto_t *whole = NULL;

    if (client_call(bench->key.client, "GET", path, NULL, &whole, &ignored) < 0)
        return NULL;
    json_t *members = json_object();
    for (; *keys; keys++)
        json_object_set(members, *keys, json_object_get(whole, *keys));
    return members;
}

json_t *report_new(const struct bench *bench, const json_t *volume)
{
    json_t *node = fetch_members(bench, CLIENT_PATH("nodes", json_text(volume, "node_id")),
                                 LIST("version", "rdma", "nvme", "nvme_tcp"));
    json_auto_t *tenant =
        fetch_members(bench, CLIENT_PATH("tenants", bench->key.tenant), LIST("effective_qos"));

    return json_pack(
        "{si ss ss so? sI sI so so? s{sO? sO?} s[]}", "format", REPORT_FORMAT, "berth_version",
        BERTH_VERSION, "protocol", bench->protocol->name, "traffic_class",
        bench->traffic_class.is_set ? json_integer(bench->traffic_class.tos) : NULL, "size_bytes",
        (json_int_t)bench->size_bytes, "load_seconds", (json_int_t)bench->seconds, "host",
        machine_describe(), "node", node, "qos", "tenant", json_object_get(tenant, "effective_qos"),
        "volume", json_object_get(volume, "effective_qos"), "modes");
}

static void print_table(const struct column *columns, const json_t *rows)
{
    if (!json_array_size(rows))
        return;
    putchar('\n');
    table_print(columns, rows);
}

static bool is_qos_bound(const json_t *loads)
{
    for (size_t i = 0; i < json_array_size(loads); i++) {
        if (json_is_true(json_object_get(json_array_get(loads, i), "qos_bound")))
            return true;
    }
    return false;
}

static void print_mode(const json_t *mode)
{
    const char *reason = json_text(mode, "reason");
    const json_t *loads = json_object_get(mode, "loads");

    printf("\nWith %s reads: %s%s", json_text(mode, "reads"), json_text(mode, "result"),
           *reason ? ": " : "");
    terminal_line(reason);
    if (!json_text_is(mode, "result", "refused"))
        print_table(path_columns, json_object_get(mode, "paths"));
    print_table(load_columns, loads);
    if (is_qos_bound(loads))
        puts("\nQoS, and not the fabric, bounds the loads that were throttled.");
}

void report_print(const struct bench *bench, json_t *report, const char *failure)
{
    const json_t *modes = json_object_get(report, "modes");

    json_object_set_new(report, "passed", json_boolean(!failure));
    json_object_set_new(report, "error", json_string(failure) ?: json_null());
    if (bench->call->json) {
        json_print(report);
        return;
    }
    printf("Berth " BERTH_VERSION " over %s, on Linux ", bench->protocol->name);
    terminal_line(json_text(json_object_get(report, "host"), "kernel"));
    print_table(port_columns, json_lookup(report, "host.rdma_ports"));
    for (size_t i = 0; i < json_array_size(modes); i++)
        print_mode(json_array_get(modes, i));
}
