#include "host/csi/node/view.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "common/retry.h"
#include "host/dm.h"
#include "host/module.h"

enum {
    /* udev opens a disk for a moment after it changes, and a mkfs can outlive the plugin. */
    BUSY_SECONDS = 10,
    BUSY_POLL_MS = 100,
    /* dm-snapshot copies this much for each block that is written, and splits reads at it. */
    CHUNK_BYTES = 64 * 1024,
};

struct view {
    const char *attachment_id;
    enum view_kind kind;
};

static void name_view(char *text, size_t size, const char *prefix, struct view view)
{
    static const char *const names[] = {[VIEW_WRITABLE] = "rw",
                                        [VIEW_READ_ONLY] = "ro",
                                        [VIEW_WITH_HEAD_ASIDE] = "mkfs",
                                        [VIEW_WITH_WRITES_ASIDE] = "replay"};

    snprintf(text, size, "%s%s-%s", prefix, names[view.kind], view.attachment_id);
}

static struct dm_call *prepare(struct dm_call *call, struct view view, uint32_t flags)
{
    dm_prepare(call, NULL, flags);
    name_view(call->header.uuid, sizeof(call->header.uuid), STACK_UUID_PREFIX, view);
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
static int inspect(struct view view, struct disk *disk, uint64_t *bytes)
{
    struct dm_call call;
    int r = dm_run(prepare(&call, view, DM_NOFLUSH_FLAG), DM_TABLE_STATUS);

    if (r < 0)
        return r;
    *bytes = call.target.spec.length * DISK_SECTOR_BYTES;
    disk_init_dm(disk, minor(call.header.dev));
    return 0;
}

static int create(struct view view)
{
    struct dm_call call;

    prepare(&call, view, 0);
    name_view(call.header.name, sizeof(call.header.name), STACK_NAME_PREFIX, view);
    return dm_run(&call, DM_DEV_CREATE);
}

static void add_range(struct dm_call *call, const struct stack *stack, uint64_t offset,
                      uint64_t bytes)
{
    dm_add_target(call, "linear", bytes, "%s %" PRIu64, stack->disk.node,
                  offset / DISK_SECTOR_BYTES);
}

/* One ioctl suspends, swaps and resumes, so no kill leaves it suspended. */
static int activate(struct view view, struct dm_call *table)
{
    return dm_run(table, DM_TABLE_LOAD)
               ?: dm_run(prepare(table, view, DM_SKIP_LOCKFS_FLAG), DM_DEV_SUSPEND);
}

static int fit(struct view view, const struct stack *stack)
{
    struct dm_call call;

    prepare(&call, view, view.kind == VIEW_READ_ONLY ? DM_READONLY_FLAG : 0);
    if (view.kind == VIEW_WITH_HEAD_ASIDE) {
        add_range(&call, stack, stack->bytes - VIEW_HEAD_BYTES, VIEW_HEAD_BYTES);
        add_range(&call, stack, VIEW_HEAD_BYTES, stack->bytes - VIEW_HEAD_BYTES - VIEW_HEAD_BYTES);
    } else {
        add_range(&call, stack, 0, stack->bytes);
    }
    return activate(view, &call);
}

int view_provide(const struct stack *stack, enum view_kind kind, struct disk *disk,
                 struct error *error)
{
    const struct view view = {stack->attachment_id, kind};
    uint64_t bytes = 0;
    int r = inspect(view, disk, &bytes);

    if (r == -ENXIO)
        r = create(view) ?: inspect(view, disk, &bytes);
    if (r == 0 && bytes < stack->bytes)
        r = fit(view, stack);
    return explain(r, "make", error) ?: disk_wait_for_node(disk, error);
}

int view_provide_with_writes_aside(const struct stack *stack, const struct disk *scratch,
                                   struct disk *disk, struct error *error)
{
    const struct view view = {stack->attachment_id, VIEW_WITH_WRITES_ASIDE};
    struct dm_call call;
    uint64_t bytes;

    module_load("dm-snapshot", "/sys/module/dm_snapshot");
    dm_add_target(prepare(&call, view, 0), "snapshot", stack->bytes, "%s %s N %d", stack->disk.node,
                  scratch->node, CHUNK_BYTES / DISK_SECTOR_BYTES);
    int r = create(view) ?: activate(view, &call) ?: inspect(view, disk, &bytes);
    if (r < 0)
        return error_set(error, -EIO, "cannot make a dm-snapshot device: %s; see dmesg",
                         strerror(-r));
    return disk_wait_for_node(disk, error);
}

static int grow(struct view view, const struct stack *stack, struct error *error)
{
    struct disk disk;
    uint64_t bytes = 0;
    int r = inspect(view, &disk, &bytes);

    if (r == 0 && bytes < stack->bytes)
        r = fit(view, stack);
    return r == -ENXIO ? 0 : explain(r, "grow", error);
}

int view_grow_all(const struct stack *stack, struct error *error)
{
    return grow((struct view){stack->attachment_id, VIEW_WRITABLE}, stack, error)
               ?: grow((struct view){stack->attachment_id, VIEW_READ_ONLY}, stack, error);
}

int view_remove(const char *attachment_id, enum view_kind kind, struct error *error)
{
    const struct view view = {attachment_id, kind};
    struct retry patience = retry_for(BUSY_SECONDS, BUSY_POLL_MS);
    struct dm_call call;
    struct disk disk;
    uint64_t bytes;
    int r;

    do
        r = dm_run(prepare(&call, view, 0), DM_DEV_REMOVE);
    while (r == -EBUSY && retry_wait(&patience));
    if (r == -EBUSY && inspect(view, &disk, &bytes) == 0)
        return disk_explain_open(&disk, error);
    return r == -ENXIO ? 0 : explain(r, "remove", error);
}

int view_remove_all(const char *attachment_id, struct error *error)
{
    int r = 0;

    for (enum view_kind kind = 0; r == 0 && kind < VIEW_KIND_COUNT; kind++)
        r = view_remove(attachment_id, kind, error);
    return r;
}
