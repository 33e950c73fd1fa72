#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands/label_options.h"
#include "cli/commands/qos_options.h"
#include "cli/commands/tenant_reports.h"
#include "cli/core/wait.h"
#include "common/units.h"
#include "host/drivers/api_attachment.h"

#define UNLIMITED "unlimited"
#define DEFAULT "default"
#define LIMIT_OPTIONS                                                                              \
    (WITH(CAPACITY) | WITH(VOLUMES) | WITH(SESSIONS) | WITH(QUEUE_PAIRS) | WITH(MEMORY_REGIONS) |  \
     WITH(PINNED) | WITH(SNAPSHOTS) | QOS_OPTIONS)
#define TENANT_OPTIONS (LIMIT_OPTIONS | WITH(REQUEST_RATE) | WITH(KEEP_DELETED) | WITH(LABEL))

static const struct column columns[] = {
    {"NAME", .key = "name"},
    {"ID", .key = "id"},
    {"STATE", .key = "state"},
    {"CAPACITY", "quota.capacity_bytes", CELL_SIZE, .absent = UNLIMITED},
    {"VOLUMES", "quota.volumes", .absent = UNLIMITED},
    {"SNAPSHOTS", "quota.snapshots", .absent = UNLIMITED},
    {"REQUESTS/S", "requests_per_second", .absent = DEFAULT},
    {"KEEP-SECONDS", "keep_deleted_seconds", .absent = DEFAULT},
    {"CREATED", .key = "created_at"},
    QOS_COLUMNS,
    LABELS_COLUMN,
    {0},
};

static const struct column default_columns[] = {
    {"CAPACITY", "quota.capacity_bytes", CELL_SIZE, .absent = UNLIMITED},
    {"VOLUMES", "quota.volumes", .absent = UNLIMITED},
    {"SNAPSHOTS", "quota.snapshots", .absent = UNLIMITED},
    {"SESSIONS", "quota.sessions", .absent = UNLIMITED},
    {"QUEUE-PAIRS", "quota.queue_pairs", .absent = UNLIMITED},
    {"MEMORY-REGIONS", "quota.memory_regions", .absent = UNLIMITED},
    {"PINNED", "quota.pinned_bytes", CELL_SIZE, .absent = UNLIMITED},
    QOS_COLUMNS,
    {0},
};

struct amount {
    enum option_id option;
    const char *key;
    int (*parse)(struct invocation *call, enum option_id id, uint64_t *value);
};

static const struct amount limits[] = {
    {OPTION_CAPACITY, "capacity_bytes", size_option},
    {OPTION_VOLUMES, "volumes", count_option},
    {OPTION_SNAPSHOTS, "snapshots", count_option},
    {OPTION_SESSIONS, "sessions", count_option},
    {OPTION_QUEUE_PAIRS, "queue_pairs", count_option},
    {OPTION_MEMORY_REGIONS, "memory_regions", count_option},
    {OPTION_PINNED, "pinned_bytes", size_option},
};

static const struct amount overrides[] = {
    {OPTION_REQUEST_RATE, "requests_per_second", count_option},
    {OPTION_KEEP_DELETED, "keep_deleted_seconds", duration_option},
};

/* An option whose value is the word in `unset` becomes null. */
static int read_amounts(struct invocation *call, const struct amount *amounts, size_t count,
                        const char *unset, json_t *object)
{
    for (size_t i = 0; i < count; i++) {
        const char *text = option_value(call->line, amounts[i].option);
        uint64_t value = 0;
        if (!text)
            continue;
        bool is_unset = strcmp(text, unset) == 0;
        int r = is_unset ? 0 : amounts[i].parse(call, amounts[i].option, &value);
        if (r < 0)
            return r;
        if (json_object_set_new(object, amounts[i].key,
                                is_unset ? json_null() : json_integer(value)) < 0)
            return client_fail(&call->error, -ENOMEM, "out of memory");
    }
    return 0;
}

/* Takes over the body. */
static int send_settings(struct invocation *call, const char *method, struct client_path path,
                         json_t *body, const struct column *shown)
{
    json_auto_t *owned = body, *quota = json_object();
    int r = read_amounts(call, limits, ARRAY_COUNT(limits), UNLIMITED, quota);

    if (r == 0)
        r = qos_options(call, owned) ?: label_options(call, owned);
    if (r == 0)
        r = read_amounts(call, overrides, ARRAY_COUNT(overrides), DEFAULT, owned);
    if (r < 0)
        return r;
    json_object_set(owned, "quota", quota);
    return request_change(call, method, path, json_incref(owned), shown);
}

static int create_tenant(struct invocation *call)
{
    return send_settings(call, "POST", CLIENT_PATH("tenants"),
                         json_pack("{s:s}", "name", call->operand), columns);
}

static int set_tenant(struct invocation *call)
{
    if (!(call->line->given & TENANT_OPTIONS))
        return usage_error(call, "nothing to set; see --help for what can be");
    return send_settings(call, "PATCH", CLIENT_PATH("tenants", call->operand), json_object(),
                         columns);
}

static int show_or_set_defaults(struct invocation *call)
{
    struct client_path path = CLIENT_PATH("tenant-defaults");

    if (!(call->line->given & LIMIT_OPTIONS))
        return request_show(call, path, default_columns);
    return send_settings(call, "PATCH", path, json_object(), default_columns);
}

static int list_tenants(struct invocation *call)
{
    return request_filtered(call, CLIENT_PATH("tenants"), columns);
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

static int set_suspended(struct invocation *call, bool suspended)
{
    return request_change(call, "PATCH", CLIENT_PATH("tenants", call->operand),
                          json_pack("{s:b}", "suspended", suspended), columns);
}

/* One volume that cannot be detached must not leave the others attached. */
static int detach_volumes(struct invocation *call)
{
    json_auto_t *volumes = NULL;
    const json_t *volume;
    size_t index;
    int result = client_list(&call->client, CLIENT_PATH("tenants", call->operand, "volumes"),
                             &volumes, &call->error);

    json_array_foreach (volumes, index, volume) {
        const struct attachment_key key = {&call->client, call->operand,
                                           .volume = json_text(volume, "id")};
        struct client_error error;
        if (!json_array_size(json_object_get(volume, "attachments")))
            continue;
        int r = attachment_delete(&key, NULL, &error);
        if (r < 0 && r != -ENOENT && result == 0) {
            call->error = error;
            result = client_add_context(&call->error, r, "volume %s", json_text(volume, "name"));
        }
    }
    return result;
}

static int suspend_tenant(struct invocation *call)
{
    int r = set_suspended(call, true);

    return r < 0 || !switch_is_on(call, OPTION_DETACH) ? r : detach_volumes(call);
}

static int resume_tenant(struct invocation *call)
{
    return set_suspended(call, false);
}

static int delete_tenant(struct invocation *call)
{
    struct client_path path = CLIENT_PATH("tenants", call->operand);
    bool force = switch_is_on(call, OPTION_FORCE);
    int r = request_delete(call, CLIENT_QUERY(path, "force", force ? "true" : NULL));

    return r < 0 || !force ? r : await_deletion(call, path);
}

static const struct command commands[] = {
    {"create", "NAME", "Creates a tenant.",
     "A quota or QoS setting that is not given comes from `tenant defaults`.",
     .optional = TENANT_OPTIONS, .run = create_tenant},
    {"list", NULL, "Lists the tenants and their quotas.", .optional = FILTER_OPTIONS,
     .run = list_tenants},
    {"show", "NAME", "Shows a tenant.", .run = show_tenant},
    {"set", "NAME", "Changes a tenant's quotas, QoS, settings and labels.",
     .optional = TENANT_OPTIONS, .run = set_tenant},
    {"defaults", NULL, "Shows or changes the quotas and QoS that new tenants get.",
     "Tenants that exist do not change.", .optional = LIMIT_OPTIONS, .run = show_or_set_defaults},
    {"usage", "NAME", "Shows how much of its quotas a tenant uses, and its IO.", .run = show_usage},
    {"capacity", "NAME", "Shows the room that a tenant has for new volumes in each pool.",
     .optional = WITH(POOL), .run = show_capacity},
    {"metering", "[NAME]", "Shows the counters for billing, of one tenant or of all.",
     .run = show_metering},
    {"suspend", "NAME", "Leaves a tenant's tokens only to read, detach and revoke.",
     "Its attachments keep working, unless --detach ends them.", .optional = WITH(DETACH),
     .run = suspend_tenant},
    {"resume", "NAME", "Ends a suspension.", .run = resume_tenant},
    {"delete", "NAME", "Deletes a tenant that has no volumes or snapshots, and its tokens.",
     "--force deletes a suspended tenant with all its attachments and data.",
     .optional = WITH(NO_WAIT) | WITH(FORCE), .run = delete_tenant},
};

const struct command_group tenant_group = {"tenant", "tenants and their quotas", commands,
                                           ARRAY_COUNT(commands)};
