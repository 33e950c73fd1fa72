/* The memory that a client may write to, and the keys to it. */
#include <stdalign.h>
#include <sys/mman.h>

#include "common/os/pages.h"
#include "transport/server/rtrs/internal.h"

static int register_chunks(struct path *path, uint32_t chunk_bytes, unsigned access)
{
    uint32_t depth = path->rtrs.geometry.queue_depth;
    size_t state_bytes = roundup(path->server->config.request_state_bytes, alignof(max_align_t));

    path->rtrs.chunk_bytes = chunk_bytes;
    path->rtrs.slots = calloc(depth, sizeof(*path->rtrs.slots));
    path->rtrs.request_states = calloc(depth, MAX(state_bytes, 1));
    if (!path->rtrs.slots || !path->rtrs.request_states)
        return -ENOMEM;
    /* A chunk is read only after its completion, so the order of placement does not matter. Devices
     * without relaxed ordering ignore the flag. */
    access |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING;
    int r = region_new(path->pd, (size_t)depth * chunk_bytes, access, &path->chunks);
    if (r < 0)
        return r;

    for (uint32_t tag = 0; tag < depth; tag++) {
        struct slot *slot = &path->rtrs.slots[tag];
        slot->tag = tag;
        slot->request.data = (char *)path->chunks->addr + (size_t)tag * chunk_bytes;
        slot->request.state = (char *)path->rtrs.request_states + tag * state_bytes;
        list_init(&slot->link);
    }
    return 0;
}

/* The memory windows are of type 1, because the client uses a chunk's key on any of the path's
 * connections. */
static int create_windows(struct path *path)
{
    for (uint32_t tag = 0; tag < path->rtrs.geometry.queue_depth; tag++) {
        path->rtrs.slots[tag].window = ibv_alloc_mw(path->pd, IBV_MW_TYPE_1);
        if (!path->rtrs.slots[tag].window)
            return verbs_errno();
    }
    return 0;
}

static size_t spare_bytes(const struct path *path)
{
    return (size_t)path->rtrs.geometry.queue_depth * path->rtrs.chunk_bytes;
}

static int create_spares(struct path *path)
{
    path->rtrs.spares = pages_map(spare_bytes(path));
    if (!path->rtrs.spares)
        return -ENOMEM;
    for (uint32_t tag = 0; tag < path->rtrs.geometry.queue_depth; tag++)
        path->rtrs.slots[tag].request.spare =
            path->rtrs.spares + (size_t)tag * path->rtrs.chunk_bytes;
    return 0;
}

int chunks_create(struct path *path)
{
    bool windows = path->keys == RTRS_KEYS_PER_IO;
    int r = register_chunks(path, path->rtrs.geometry.max_io_bytes + WIRE_HEADER_ROOM,
                            windows ? IBV_ACCESS_MW_BIND : IBV_ACCESS_REMOTE_WRITE);

    if (r == 0)
        r = windows ? create_windows(path) : create_spares(path);
    if (r < 0)
        chunks_free(path);
    return r;
}

int chunks_create_scratch(struct path *path)
{
    return register_chunks(path, SCRATCH_CHUNK_BYTES, IBV_ACCESS_REMOTE_WRITE);
}

void chunks_free(struct path *path)
{
    for (uint32_t tag = 0; path->rtrs.slots && tag < path->rtrs.geometry.queue_depth; tag++) {
        if (path->rtrs.slots[tag].window)
            ibv_dealloc_mw(path->rtrs.slots[tag].window);
    }
    if (path->rtrs.spares)
        munmap(path->rtrs.spares, spare_bytes(path));
    path->rtrs.spares = NULL;
    region_free(path->chunks);
    free(path->rtrs.slots);
    free(path->rtrs.request_states);
    path->chunks = NULL;
    path->rtrs.slots = path->rtrs.request_states = NULL;
}

/* Binds the chunk's window under a new key, which is valid for whatever is posted on the connection
 * after this. */
int chunk_bind(struct slot *slot, struct connection *connection)
{
    const struct path *path = connection->path;
    struct ibv_mw_bind bind = {
        .bind_info = {.mr = path->chunks,
                      .addr = (uintptr_t)slot->request.data,
                      .length = path->rtrs.chunk_bytes,
                      .mw_access_flags = IBV_ACCESS_REMOTE_WRITE},
    };

    connection->posted++;
    return -ibv_bind_mw(connection->qp, slot->window, &bind);
}

uint32_t chunk_key(const struct path *path, const struct slot *slot)
{
    return slot->window ? slot->window->rkey : path->chunks->rkey;
}
