#include <errno.h>
#include <string.h>

#include "cli/request.h"
#include "common/units.h"

#define UNLIMITED "unlimited"
#define QUOTA_OPTIONS (WITH(CAPACITY) | WITH(VOLUMES))

static const struct column columns[] = {
    {"NAME", .key = "name"},
    {"ID", .key = "id"},
    {"CAPACITY", "quota.capacity_bytes", CELL_SIZE, UNLIMITED},
    {"VOLUMES", "quota.volumes", .absent = UNLIMITED},
    {"CREATED", .key = "created_at"},
    {0},
};

static const struct column usage_columns[] = {
    {"CAPACITY USED", "usage.capacity_bytes", .format = CELL_SIZE},
    {"CAPACITY QUOTA", "quota.capacity_bytes", CELL_SIZE, UNLIMITED},
    {"VOLUMES USED", .key = "usage.volumes"},
    {"VOLUMES QUOTA", "quota.volumes", .absent = UNLIMITED},
    {0},
};

static int count_option(struct invocation *call, enum option_id id, uint64_t *count)
{
    const char *text = option_value(call->line, id);

    if (parse_count(text, 0, INT64_MAX, count) < 0)
        return usage_error(call, "--%s takes a whole number or '" UNLIMITED "', not '%s'",
                           option_specs[id].name, text);
    return 0;
}

static const struct {
    enum option_id option;
    const char *key;
    int (*parse)(struct invocation *call, enum option_id id, uint64_t *value);
} limits[] = {
    {OPTION_CAPACITY, "capacity_bytes", size_option},
    {OPTION_VOLUMES, "volumes", count_option},
};

static int read_quota(struct invocation *call, json_t *quota)
{
    for (size_t i = 0; i < ARRAY_COUNT(limits); i++) {
        const char *text = option_value(call->line, limits[i].option);
        uint64_t value = 0;
        if (!text)
            continue;
        bool unlimited = strcmp(text, UNLIMITED) == 0;
        int r = unlimited ? 0 : limits[i].parse(call, limits[i].option, &value);
        if (r < 0)
            return r;
        if (json_object_set_new(quota, limits[i].key,
                                unlimited ? json_null() : json_integer(value)) < 0)
            return client_fail(&call->error, -ENOMEM, "out of memory");
    }
    return 0;
}

static int create_tenant(struct invocation *call)
{
    json_auto_t *quota = json_object();
    int r = read_quota(call, quota);

    if (r < 0)
        return r;
    return request_change(call, "POST", CLIENT_PATH("tenants"),
                          json_pack("{s:s, s:O}", "name", call->operand, "quota", quota), columns);
}

static int set_quota(struct invocation *call)
{
    json_auto_t *quota = json_object();
    int r = read_quota(call, quota);

    if (r < 0)
        return r;
    if (json_object_size(quota) == 0)
        return usage_error(call, "nothing to set; pass --capacity or --volumes");
    return request_change(call, "PATCH", CLIENT_PATH("tenants", call->operand),
                          json_pack("{s:O}", "quota", quota), columns);
}

static int list_tenants(struct invocation *call)
{
    return request_list(call, CLIENT_PATH("tenants"), columns);
}

static int show_tenant(struct invocation *call)
{
    return request_show(call, CLIENT_PATH("tenants", call->operand), columns);
}

static int show_usage(struct invocation *call)
{
    struct client_path usage_path = CLIENT_PATH("tenants", call->operand, "usage");
    json_auto_t *tenant = NULL, *usage = NULL;

    if (call->json)
        return request_show(call, usage_path, NULL);
    int r = client_call(&call->client, "GET", CLIENT_PATH("tenants", call->operand), NULL, &tenant,
                        &call->error);
    if (r >= 0)
        r = client_call(&call->client, "GET", usage_path, NULL, &usage, &call->error);
    if (r < 0)
        return r;
    json_object_set(tenant, "usage", usage);
    table_print_one(usage_columns, tenant);
    return 0;
}

static int delete_tenant(struct invocation *call)
{
    return request_delete(call, CLIENT_PATH("tenants", call->operand));
}

static const struct command commands[] = {
    {"create", "NAME", "Creates a tenant.", .optional = QUOTA_OPTIONS, .run = create_tenant},
    {"list", NULL, "Lists the tenants and their quotas.", .run = list_tenants},
    {"show", "NAME", "Shows a tenant.", .run = show_tenant},
    {"set", "NAME", "Changes a tenant's quota.", .optional = QUOTA_OPTIONS, .run = set_quota},
    {"usage", "NAME", "Shows how much of its quota a tenant uses.", .run = show_usage},
    {"delete", "NAME", "Deletes a tenant that has no volumes, and its tokens.",
     .run = delete_tenant},
};

const struct command_group tenant_group = {"tenant", "tenants and their quotas", commands,
                                           ARRAY_COUNT(commands)};
