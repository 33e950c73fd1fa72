#include "host/csi/node/read_only.h"

#include <inttypes.h>

#include "host/csi/node/dm_wrapper.h"
#include "host/csi/node/scratch.h"
#include "host/devices.h"

static int mount_with_replay(const struct multipath *multipath, const struct filesystem *filesystem,
                             const struct mount_options *options, const char *path,
                             struct error *error)
{
    struct block_device scratch, wrapper;
    int r = dm_wrapper_remove(multipath->attachment_id, DM_WRAPPER_FOR_REPLAY, error);
    AUTO(close_fd) int fd = r < 0 ? r : scratch_open(path, &scratch, error);

    r = fd < 0 ? fd : dm_wrapper_provide_for_replay(multipath, &scratch, &wrapper, error);
    if (r < 0)
        return error_set(
            error, r,
            "%s. Its journal has to be replayed beside the read-only volume, which takes "
            "the modules loop and dm-snapshot",
            error->text);
    r = mounts_mount(&wrapper, filesystem, options, path, error);
    /* Unless the volume was unreachable, another try would fail in the same way, so the error is
     * final. */
    if (r < 0 && r != -EBUSY && devices_are_connected(multipath->attachment_id))
        return error_set(error, -EBUSY,
                         "%s. Its journal cannot be replayed: it is damaged, or this node lacks "
                         "the room, which is up to %" PRIu64 " GiB",
                         error->text, SCRATCH_BYTES / GIB);
    return r;
}

/* The kernel would replay a journal even for a read-only mount, if the disk let it. */
int read_only_mount(const struct multipath *multipath, const struct filesystem *filesystem,
                    const struct mount_options *options, const char *path, struct error *error)
{
    struct block_device wrapper;
    int r = dm_wrapper_provide(multipath, DM_WRAPPER_READ_ONLY, &wrapper, error)
                ?: mounts_mount(&wrapper, filesystem, options, path, error);

    return r == -EROFS ? mount_with_replay(multipath, filesystem, options, path, error) : r;
}
