#include "cli/commands/qos_options.h"

#include "client/settings_text.h"

int settings_option(struct invocation *call, enum option_id id, json_t *body, const char *field)
{
    const char *text = option_value(call->line, id);
    json_auto_t *patch = NULL;
    struct error cause;

    if (!text)
        return 0;
    if (settings_text_parse(text, &patch, &cause) < 0)
        return usage_error(call, "--%s %s", option_specs[id].name, cause.text);
    return json_object_set(body, field, patch) < 0 ? usage_error(call, NOT_TEXT) : 0;
}

int qos_options(struct invocation *call, json_t *body)
{
    const char *policy = option_value(call->line, OPTION_POLICY);

    if (!body || (policy && json_object_set_new(body, "qos_policy", settings_text_choice(policy))))
        return usage_error(call, NOT_TEXT);
    return settings_option(call, OPTION_QOS, body, "qos");
}

void print_io(const json_t *usage)
{
    static const struct column columns[] = {
        {"IO", .key = "lane"},
        {"IOPS", .key = "iops"},
        {"PER-SECOND", "bytes_per_second", .format = CELL_SIZE},
        {"THROTTLED-US", .key = "mean_throttled_us"},
        {"P50-US", .key = "latency_us.p50"},
        {"P99-US", .key = "latency_us.p99"},
        {"P99.9-US", .key = "latency_us.p999"},
        {0},
    };
    static const struct column burst[] = {
        {"BURST BALANCE", "burst_balance", .format = CELL_SETTINGS}, {0}};
    static const char *const names[] = {"read", "write"};
    const json_t *io = json_object_get(usage, "io");
    json_auto_t *lanes = json_array();

    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        json_t *lane = json_object_get(io, names[i]);
        json_object_set_new(lane, "lane", json_string(names[i]));
        json_array_append(lanes, lane);
    }
    table_print(columns, lanes);
    if (json_object_size(json_object_get(io, "burst_balance")))
        table_print_one(burst, io);
}
