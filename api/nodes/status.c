#include "api/nodes/status.h"

#include <errno.h>

#include "model/node_protocol.h"

enum {
    PATHS_MAX = 6,
};

bool node_text_is_word(const char *text)
{
    size_t length = 0;

    while (text[length] > ' ' && text[length] <= '~')
        length++;
    return !text[length] && length > 0 && length <= NODE_TEXT_MAX_BYTES;
}

static json_t *copy_path(json_t *path)
{
    const char *address, *keys;
    int port, is_up = true, needs_fused_reads = false;

    if (json_unpack(path, "{ss si ss s?b s?b}", "address", &address, "port", &port, "keys", &keys,
                    "up", &is_up, "needs_fused_reads", &needs_fused_reads) < 0 ||
        !node_text_is_word(address))
        return NULL;
    return json_pack("{ss si ss sb so*}", "address", address, "port", port, "keys", keys, "up",
                     is_up, "needs_fused_reads", needs_fused_reads ? json_true() : NULL);
}

static json_t *copy_nvme_path(json_t *path)
{
    static const char format[] = "{ss si sb si si}";
    int port, is_up, io_bytes, commands;
    const char *address;

    if (json_unpack(path, format, "address", &address, "port", &port, "up", &is_up, "max_io_bytes",
                    &io_bytes, "max_commands", &commands) < 0 ||
        !node_text_is_word(address) || io_bytes <= 0)
        return NULL;
    return json_pack(format, "address", address, "port", port, "up", is_up, "max_io_bytes",
                     io_bytes, "max_commands", commands);
}

/* TCP_HAS_PATH() in api/catalog/sql/fragments.h relies on the order of the first three fields. */
static json_t *copy_nvme_tcp_path(json_t *path)
{
    const char *tls = json_optional_text(path, "tls") ?: "";
    json_auto_t *copy = json_pack("{sn ss sn}", "up", "tls", tls, "address");

    if (choice_find(LIST("required", "optional"), tls) < 0 ||
        json_object_update_new(copy, copy_nvme_path(path)) < 0)
        return NULL;
    return json_incref(copy);
}

static json_t *copy_nbd_listener(json_t *listener)
{
    const char *tls, *place;
    int port;

    if (json_unpack(listener, "{ss ss}", "path", &place, "tls", &tls) == 0 &&
        strlen(place) <= NODE_TEXT_MAX_BYTES)
        return json_pack("{ss ss}", "path", place, "tls", tls);
    if (json_unpack(listener, "{ss si ss}", "host", &place, "port", &port, "tls", &tls) == 0 &&
        node_text_is_word(place))
        return json_pack("{ss si ss}", "host", place, "port", port, "tls", tls);
    return NULL;
}

static bool read_pool(json_t *report, const char *node_id, struct node_pool *pool)
{
    const char *name, *cache, *health;
    json_int_t block, total, available, largest;
    int is_full, has_reflinks;

    if (json_unpack(report, "{ss ss sI sI sI sI sb sb ss}", "name", &name, "cache", &cache,
                    "block_bytes", &block, "total_bytes", &total, "free_bytes", &available,
                    "max_volume_bytes", &largest, "full", &is_full, "reflinks", &has_reflinks,
                    "health", &health) < 0)
        return false;
    *pool =
        (struct node_pool){.block_bytes = block,
                           .total_bytes = total,
                           .free_bytes = available,
                           .max_volume_bytes = largest,
                           .is_full = is_full,
                           .has_reflinks = has_reflinks,
                           .shares_thick = json_is_true(json_object_get(report, "shares_thick"))};
    pool->least_volume_bytes = json_integer_value(json_object_get(report, "least_volume_bytes"));
    pool->refused_tenants = json_integer_value(json_object_get(report, "refused_tenants"));
    TEXT_SET(pool->node_id, node_id);
    TEXT_SET(pool->name, name);
    TEXT_SET(pool->cache, cache);
    TEXT_SET(pool->health, health);
    TEXT_SET(pool->type, json_optional_text(report, "type") ?: "files");
    TEXT_SET(pool->shared_id, json_optional_text(report, "shared_id"));
    TEXT_SET(pool->out_of_service_reason, json_optional_text(report, "trouble"));
    return node_text_is_word(name);
}

static bool read_pools(const json_t *reports, struct node_status *status)
{
    size_t count = json_array_size(reports);

    if (!json_is_array(reports) || count > NODE_POOLS_MAX)
        return false;
    status->pools = calloc(count + 1, sizeof(*status->pools));
    while (status->pools && status->pool_count < count &&
           read_pool(json_array_get(reports, status->pool_count), status->id,
                     &status->pools[status->pool_count]))
        status->pool_count++;
    return status->pools && status->pool_count == count;
}

/* NULL unless it is an array and `copy` takes every item. */
static json_t *copy_array(json_t *array, json_t *(*copy)(json_t *item))
{
    json_auto_t *copies = json_array();
    json_t *item;
    size_t index;

    json_array_foreach (array, index, item) {
        if (json_array_append_new(copies, copy(item)) < 0)
            return NULL;
    }
    return json_is_array(array) ? json_incref(copies) : NULL;
}

/* These fields are the same in every version. */
static bool read_identity(json_t *report, struct node_status *status)
{
    int oldest = 1, newest = 1;

    if (json_unpack(report, "{ss ss s?s s?i s?i}", "id", &status->id, "version", &status->version,
                    "pin", &status->pin, "oldest_protocol", &oldest, "protocol", &newest) < 0)
        return false;
    newest = MIN(newest, NODE_PROTOCOL_NEWEST);
    status->protocol = newest >= MAX(oldest, NODE_PROTOCOL_OLDEST) ? newest : 0;
    return id_is_valid(status->id, "nod") && node_text_is_word(status->version);
}

static bool read_listeners(json_t *report, struct node_status *status)
{
    static const struct {
        const char *key;
        json_t *(*copy)(json_t *listener);
        size_t most;
        bool is_optional;
    } kinds[LISTENER_KIND_COUNT] = {
        [LISTENERS_RDMA] = {"rdma", copy_path, PATHS_MAX, false},
        [LISTENERS_NVME] = {"nvme", copy_nvme_path, PATHS_MAX, true},
        [LISTENERS_NVME_TCP] = {"nvme_tcp", copy_nvme_tcp_path, PATHS_MAX, true},
        [LISTENERS_NBD] = {"nbd", copy_nbd_listener, SIZE_MAX, false},
    };

    for (size_t i = 0; i < LISTENER_KIND_COUNT; i++) {
        json_t *reported = json_object_get(report, kinds[i].key);
        json_auto_t *checked =
            !reported && kinds[i].is_optional ? json_array() : copy_array(reported, kinds[i].copy);

        status->listeners[i] = json_dumps(checked, JSON_COMPACT);
        if (!status->listeners[i] || json_array_size(checked) > kinds[i].most ||
            strlen(status->listeners[i]) >= LISTENERS_TEXT_SIZE)
            return false;
    }
    return true;
}

static bool read_rest(json_t *report, struct node_status *status)
{
    struct node_history *history = &status->history;
    json_t *epoch = NULL;
    int r = json_unpack(report, "{so sI sI sb}", "epoch", &epoch, "restores", &history->restores,
                        "generation", &history->generation, "restored", &history->restored);

    history->epoch = json_string_value(epoch);
    status->unhealthy_volumes = json_object_get(report, "ailing_volumes");
    status->is_database_full = json_is_true(json_object_get(report, "database_full"));
    return r == 0 && read_listeners(report, status) &&
           read_pools(json_object_get(report, "pools"), status);
}

int node_status_read(json_t *report, struct node_status *status)
{
    *status = (struct node_status){.report = json_incref(report)};
    if (read_identity(report, status) && (!status->protocol || read_rest(report, status)))
        return 0;
    node_status_done(status);
    return -EPROTO;
}

void node_status_done(struct node_status *status)
{
    json_decref(status->report);
    for (size_t i = 0; i < LISTENER_KIND_COUNT; i++)
        free(status->listeners[i]);
    free(status->pools);
    *status = (struct node_status){0};
}
