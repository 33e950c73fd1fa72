#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "cli/qos.h"
#include "common/units.h"

#define UNLIMITED "unlimited"
#define TENANT_OPTIONS                                                                             \
    (WITH(CAPACITY) | WITH(VOLUMES) | WITH(SESSIONS) | WITH(QUEUE_PAIRS) | WITH(MEMORY_REGIONS) |  \
     WITH(PINNED) | QOS_OPTIONS)

static const struct column columns[] = {
    {"NAME", .key = "name"},
    {"ID", .key = "id"},
    {"CAPACITY", "quota.capacity_bytes", CELL_SIZE, UNLIMITED},
    {"VOLUMES", "quota.volumes", .absent = UNLIMITED},
    {"CREATED", .key = "created_at"},
    QOS_COLUMNS,
    {0},
};

static const struct {
    enum option_id option;
    const char *key;
    int (*parse)(struct invocation *call, enum option_id id, uint64_t *value);
} limits[] = {
    {OPTION_CAPACITY, "capacity_bytes", size_option},
    {OPTION_VOLUMES, "volumes", count_option},
    {OPTION_SESSIONS, "sessions", count_option},
    {OPTION_QUEUE_PAIRS, "queue_pairs", count_option},
    {OPTION_MEMORY_REGIONS, "memory_regions", count_option},
    {OPTION_PINNED, "pinned_bytes", size_option},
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

/* Takes over the body. */
static int send_tenant(struct invocation *call, const char *method, struct client_path path,
                       json_t *body)
{
    json_auto_t *owned = body, *quota = json_object();
    int r = read_quota(call, quota);

    if (r == 0)
        r = qos_options(call, owned);
    if (r < 0)
        return r;
    json_object_set(owned, "quota", quota);
    return request_change(call, method, path, json_incref(owned), columns);
}

static int create_tenant(struct invocation *call)
{
    return send_tenant(call, "POST", CLIENT_PATH("tenants"),
                       json_pack("{s:s}", "name", call->operand));
}

static int set_tenant(struct invocation *call)
{
    if (!(call->line->given & TENANT_OPTIONS))
        return usage_error(call, "nothing to set; pass a quota, --qos or --policy");
    return send_tenant(call, "PATCH", CLIENT_PATH("tenants", call->operand), json_object());
}

static int list_tenants(struct invocation *call)
{
    return request_list(call, CLIENT_PATH("tenants"), columns);
}

static int show_tenant(struct invocation *call)
{
    return request_show(call, CLIENT_PATH("tenants", call->operand), columns);
}

static json_t *render_amount(const json_t *amounts, size_t limit)
{
    json_t *amount = json_object_get(amounts, limits[limit].key);
    char size[SIZE_TEXT_SIZE];

    if (json_is_integer(amount) && limits[limit].parse == size_option)
        return json_string(format_size(size, json_integer_value(amount)));
    return json_incref(amount);
}

static void print_usage(const json_t *tenant, const json_t *usage)
{
    static const struct column usage_columns[] = {
        {"QUOTA", .key = "key"},
        {"USED", .key = "used"},
        {"GRANTED", .key = "granted"},
        {"LIMIT", "limit", .absent = UNLIMITED},
        {0},
    };
    static const struct column refusal_columns[] = {
        {"LAST REFUSED", .key = "last_refusal.at"},
        {"QUOTA", .key = "last_refusal.quota"},
        {"NEEDED", .key = "last_refusal.needed"},
        {"LEFT", .key = "last_refusal.left"},
        {0},
    };
    json_auto_t *rows = json_array();

    for (size_t i = 0; i < ARRAY_COUNT(limits); i++)
        json_array_append_new(rows, json_pack("{ss so? so? so?}", "key", limits[i].key, "used",
                                              render_amount(usage, i), "granted",
                                              render_amount(json_object_get(usage, "granted"), i),
                                              "limit",
                                              render_amount(json_object_get(tenant, "quota"), i)));
    table_print(usage_columns, rows);
    putchar('\n');
    print_io(usage);
    if (json_is_object(json_object_get(usage, "last_refusal"))) {
        putchar('\n');
        table_print_one(refusal_columns, usage);
    }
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
    print_usage(tenant, usage);
    return 0;
}

static int delete_tenant(struct invocation *call)
{
    return request_delete(call, CLIENT_PATH("tenants", call->operand));
}

static const struct command commands[] = {
    {"create", "NAME", "Creates a tenant.", .optional = TENANT_OPTIONS, .run = create_tenant},
    {"list", NULL, "Lists the tenants and their quotas.", .run = list_tenants},
    {"show", "NAME", "Shows a tenant.", .run = show_tenant},
    {"set", "NAME", "Changes a tenant's quotas and QoS.", .optional = TENANT_OPTIONS,
     .run = set_tenant},
    {"usage", "NAME", "Shows how much of its quotas a tenant uses, and its IO.", .run = show_usage},
    {"delete", "NAME", "Deletes a tenant that has no volumes, and its tokens.",
     .run = delete_tenant},
};

const struct command_group tenant_group = {"tenant", "tenants and their quotas", commands,
                                           ARRAY_COUNT(commands)};
