#include "host/csi/node/dm_wrapper.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "common/retry.h"
#include "host/linux/dm.h"
#include "host/linux/modprobe.h"

enum {
    /* udev opens a disk for a moment after it changes, and a mkfs can outlive the plugin. */
    BUSY_SECONDS = 10,
    BUSY_POLL_MS = 100,
    /* dm-snapshot copies this much for each block that is written, and splits reads at it. */
    CHUNK_BYTES = 64 * 1024,
};

struct dm_wrapper {
    const char *attachment_id;
    enum dm_wrapper_kind kind;
};

static void name_wrapper(char *text, size_t size, const char *prefix, struct dm_wrapper wrapper)
{
    static const char *const names[] = {[DM_WRAPPER_WRITABLE] = "rw",
                                        [DM_WRAPPER_READ_ONLY] = "ro",
                                        [DM_WRAPPER_FOR_MKFS] = "mkfs",
                                        [DM_WRAPPER_FOR_REPLAY] = "replay"};

    snprintf(text, size, "%s%s-%s", prefix, names[wrapper.kind], wrapper.attachment_id);
}

static struct dm_call *prepare(struct dm_call *call, struct dm_wrapper wrapper, uint32_t flags)
{
    dm_prepare(call, NULL, flags);
    name_wrapper(call->header.uuid, sizeof(call->header.uuid), MULTIPATH_UUID_PREFIX, wrapper);
    return call;
}

static int explain(int result, const char *action, struct error *error)
{
    if (result >= 0)
        return 0;
    return error_set(error, -EIO, "cannot %s a device-mapper device for it: %s; see dmesg", action,
                     strerror(-result));
}

/* -ENXIO if there is none. */
static int inspect(struct dm_wrapper wrapper, struct block_device *disk, uint64_t *bytes)
{
    struct dm_call call;
    int r = dm_run(prepare(&call, wrapper, DM_NOFLUSH_FLAG), DM_TABLE_STATUS);

    if (r < 0)
        return r;
    *bytes = call.target.spec.length * BLOCK_DEVICE_SECTOR_BYTES;
    block_device_init_dm(disk, minor(call.header.dev));
    return 0;
}

static int create(struct dm_wrapper wrapper)
{
    struct dm_call call;

    prepare(&call, wrapper, 0);
    name_wrapper(call.header.name, sizeof(call.header.name), MULTIPATH_NAME_PREFIX, wrapper);
    return dm_run(&call, DM_DEV_CREATE);
}

static void add_range(struct dm_call *call, const struct multipath *multipath, uint64_t offset,
                      uint64_t bytes)
{
    dm_add_target(call, "linear", bytes, "%s %" PRIu64, multipath->disk.node,
                  offset / BLOCK_DEVICE_SECTOR_BYTES);
}

/* One ioctl suspends the device, swaps its table and resumes it, so a kill cannot leave it
 * suspended. */
static int activate(struct dm_wrapper wrapper, struct dm_call *table)
{
    return dm_run(table, DM_TABLE_LOAD)
               ?: dm_run(prepare(table, wrapper, DM_SKIP_LOCKFS_FLAG), DM_DEV_SUSPEND);
}

static int fit(struct dm_wrapper wrapper, const struct multipath *multipath)
{
    struct dm_call call;

    prepare(&call, wrapper, wrapper.kind == DM_WRAPPER_READ_ONLY ? DM_READONLY_FLAG : 0);
    if (wrapper.kind == DM_WRAPPER_FOR_MKFS) {
        add_range(&call, multipath, multipath->bytes - DM_WRAPPER_HEAD_BYTES,
                  DM_WRAPPER_HEAD_BYTES);
        add_range(&call, multipath, DM_WRAPPER_HEAD_BYTES,
                  multipath->bytes - DM_WRAPPER_HEAD_BYTES - DM_WRAPPER_HEAD_BYTES);
    } else {
        add_range(&call, multipath, 0, multipath->bytes);
    }
    return activate(wrapper, &call);
}

int dm_wrapper_provide(const struct multipath *multipath, enum dm_wrapper_kind kind,
                       struct block_device *disk, struct error *error)
{
    const struct dm_wrapper wrapper = {multipath->attachment_id, kind};
    uint64_t bytes = 0;
    int r = inspect(wrapper, disk, &bytes);

    if (r == -ENXIO)
        r = create(wrapper) ?: inspect(wrapper, disk, &bytes);
    if (r == 0 && bytes < multipath->bytes)
        r = fit(wrapper, multipath);
    return explain(r, "make", error) ?: block_device_wait_for_node(disk, error);
}

int dm_wrapper_provide_for_replay(const struct multipath *multipath,
                                  const struct block_device *scratch, struct block_device *disk,
                                  struct error *error)
{
    const struct dm_wrapper wrapper = {multipath->attachment_id, DM_WRAPPER_FOR_REPLAY};
    struct dm_call call;
    uint64_t bytes;

    modprobe("dm-snapshot", "/sys/module/dm_snapshot");
    dm_add_target(prepare(&call, wrapper, 0), "snapshot", multipath->bytes, "%s %s N %d",
                  multipath->disk.node, scratch->node, CHUNK_BYTES / BLOCK_DEVICE_SECTOR_BYTES);
    int r = create(wrapper) ?: activate(wrapper, &call) ?: inspect(wrapper, disk, &bytes);
    if (r < 0)
        return error_set(error, -EIO, "cannot make a dm-snapshot device: %s; see dmesg",
                         strerror(-r));
    return block_device_wait_for_node(disk, error);
}

static int grow(struct dm_wrapper wrapper, const struct multipath *multipath, struct error *error)
{
    struct block_device disk;
    uint64_t bytes = 0;
    int r = inspect(wrapper, &disk, &bytes);

    if (r == 0 && bytes < multipath->bytes)
        r = fit(wrapper, multipath);
    return r == -ENXIO ? 0 : explain(r, "grow", error);
}

int dm_wrapper_grow_all(const struct multipath *multipath, struct error *error)
{
    return grow((struct dm_wrapper){multipath->attachment_id, DM_WRAPPER_WRITABLE}, multipath,
                error)
               ?: grow((struct dm_wrapper){multipath->attachment_id, DM_WRAPPER_READ_ONLY},
                       multipath, error);
}

int dm_wrapper_remove(const char *attachment_id, enum dm_wrapper_kind kind, struct error *error)
{
    const struct dm_wrapper wrapper = {attachment_id, kind};
    struct retry retry = retry_for(BUSY_SECONDS, BUSY_POLL_MS);
    struct dm_call call;
    struct block_device disk;
    uint64_t bytes;
    int r;

    do
        r = dm_run(prepare(&call, wrapper, 0), DM_DEV_REMOVE);
    while (r == -EBUSY && retry_wait(&retry));
    if (r == -EBUSY && inspect(wrapper, &disk, &bytes) == 0)
        return block_device_explain_open(&disk, error);
    return r == -ENXIO ? 0 : explain(r, "remove", error);
}

int dm_wrapper_remove_all(const char *attachment_id, struct error *error)
{
    int r = 0;

    for (enum dm_wrapper_kind kind = 0; r == 0 && kind < DM_WRAPPER_KIND_COUNT; kind++)
        r = dm_wrapper_remove(attachment_id, kind, error);
    return r;
}
