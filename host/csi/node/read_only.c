#include "host/csi/node/read_only.h"

#include <inttypes.h>

#include "host/csi/node/scratch.h"
#include "host/csi/node/view.h"
#include "host/devices.h"

static int mount_with_writes_aside(const struct stack *stack, const struct filesystem *filesystem,
                                   const struct mount_options *options, const char *path,
                                   struct error *error)
{
    struct disk scratch, view;
    int r = view_remove(stack->attachment_id, VIEW_WITH_WRITES_ASIDE, error);
    AUTO(close_fd) int fd = r < 0 ? r : scratch_open(path, &scratch, error);

    r = fd < 0 ? fd : view_provide_with_writes_aside(stack, &scratch, &view, error);
    if (r < 0)
        return error_set(
            error, r,
            "%s. Its journal has to be replayed beside the read-only volume, which takes "
            "the modules loop and dm-snapshot",
            error->text);
    r = mounts_mount(&view, filesystem, options, path, error);
    /* Unless the volume was out of reach, the next try would end alike. */
    if (r < 0 && r != -EBUSY && devices_are_connected(stack->attachment_id))
        return error_set(error, -EBUSY,
                         "%s. Its journal cannot be replayed: it is damaged, or this node lacks "
                         "the room, which is up to %" PRIu64 " GiB",
                         error->text, SCRATCH_BYTES / GIB);
    return r;
}

/* The kernel would replay a journal even for a read-only mount, if the disk let it. */
int read_only_mount(const struct stack *stack, const struct filesystem *filesystem,
                    const struct mount_options *options, const char *path, struct error *error)
{
    struct disk view;
    int r = view_provide(stack, VIEW_READ_ONLY, &view, error)
                ?: mounts_mount(&view, filesystem, options, path, error);

    return r == -EROFS ? mount_with_writes_aside(stack, filesystem, options, path, error) : r;
}
