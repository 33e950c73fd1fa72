#include "cli/qos.h"

#include <stdio.h>
#include <string.h>

#include "common/units.h"

#define NONE "none"

enum {
    SETTING_SIZE = 128
};

static int parse_value(const char *key, const char *text, json_t **value)
{
    bool is_size = strstr(key, "bytes") && !strstr(key, "burst_seconds");
    uint64_t number = 0;
    int r = 0;

    if (strcmp(text, NONE) != 0)
        r = is_size ? parse_size(text, &number) : parse_count(text, 0, INT64_MAX, &number);
    if (r == 0)
        *value = strcmp(text, NONE) == 0 ? json_null() : json_integer(number);
    return r;
}

/* Which keys exist is for the API to say. */
static int take_setting(json_t *patch, char *setting)
{
    char *key = strsep(&setting, "=");
    json_t *value = NULL;
    int r = setting ? parse_value(key, setting, &value) : -EINVAL;

    if (r < 0)
        return r;
    char *outer = strsep(&key, ".");
    if (key && !json_is_object(json_object_get(patch, outer)))
        json_object_set_new(patch, outer, json_object());
    r = key ? json_object_set_new(json_object_get(patch, outer), key, value)
            : json_object_set_new(patch, outer, value);
    return r < 0 ? -EINVAL : 0;
}

int settings_option(struct invocation *call, enum option_id id, json_t *body, const char *field)
{
    const char *text = option_value(call->line, id);
    json_auto_t *patch = NULL;

    if (!text)
        return 0;
    patch = strcmp(text, NONE) == 0 ? json_null() : json_object();
    for (bool is_last = json_is_null(patch); !is_last;) {
        char setting[SETTING_SIZE];
        int length = strcspn(text, ",");
        if (snprintf(setting, sizeof(setting), "%.*s", length, text) >= SETTING_SIZE ||
            take_setting(patch, setting) < 0)
            return usage_error(call,
                               "--%s takes KEY=VALUE,... with whole numbers, sizes for bytes, or "
                               "'" NONE "', not '%.*s'",
                               option_specs[id].name, length, text);
        is_last = !text[length];
        text += length + 1;
    }
    return json_object_set(body, field, patch) < 0 ? usage_error(call, NOT_TEXT) : 0;
}

int qos_options(struct invocation *call, json_t *body)
{
    const char *policy = option_value(call->line, OPTION_POLICY);

    if (!body || (policy && json_object_set_new(body, "qos_policy",
                                                strcmp(policy, NONE) == 0 ? json_null()
                                                                          : json_string(policy))))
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
