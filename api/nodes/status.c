#include "api/nodes/status.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/id.h"
#include "model/node_protocol.h"

enum {
    RDMA_PATHS_MAX = 6,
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
    int port, is_up = true;

    if (json_unpack(path, "{ss si ss s?b}", "address", &address, "port", &port, "keys", &keys, "up",
                    &is_up) < 0 ||
        !node_text_is_word(address))
        return NULL;
    return json_pack("{ss si ss sb}", "address", address, "port", port, "keys", keys, "up", is_up);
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

static json_t *copy_pool(json_t *pool)
{
    static const char format[] = "{ss ss sI sI sI sI sb sb ss}";
    json_int_t block, total, available, largest;
    const char *name, *cache, *health;
    int is_full, has_reflinks;

    if (json_unpack(pool, format, "name", &name, "cache", &cache, "block_bytes", &block,
                    "total_bytes", &total, "free_bytes", &available, "max_volume_bytes", &largest,
                    "full", &is_full, "reflinks", &has_reflinks, "health", &health) < 0 ||
        !node_text_is_word(name))
        return NULL;
    return json_incref(pool);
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

static bool read_rest(json_t *report, struct node_status *status)
{
    struct node_history *history = &status->history;
    json_t *epoch = NULL, *nvme = json_object_get(report, "nvme");
    int r = json_unpack(report, "{so sI sI sb}", "epoch", &epoch, "restores", &history->restores,
                        "generation", &history->generation, "restored", &history->restored);

    history->epoch = json_string_value(epoch);
    status->ailing_volumes = json_object_get(report, "ailing_volumes");
    status->rdma = copy_array(json_object_get(report, "rdma"), copy_path);
    status->nvme = nvme ? copy_array(nvme, copy_nvme_path) : json_array();
    status->nbd = copy_array(json_object_get(report, "nbd"), copy_nbd_listener);
    status->pools = copy_array(json_object_get(report, "pools"), copy_pool);
    return r == 0 && status->rdma && json_array_size(status->rdma) <= RDMA_PATHS_MAX &&
           status->nvme && json_array_size(status->nvme) <= RDMA_PATHS_MAX && status->nbd &&
           status->pools && json_array_size(status->pools) <= NODE_POOLS_MAX;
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
    json_decref(status->rdma);
    json_decref(status->nvme);
    json_decref(status->nbd);
    json_decref(status->pools);
    *status = (struct node_status){0};
}
