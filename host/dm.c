#include "host/dm.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "common/macros.h"

/* The flags of an event's cookie, as the device-mapper's own udev rules read them. */
enum {
    UDEV_FLAGS_SHIFT = 16,
    UDEV_DISABLE_DISK_RULES = 0x4, /* they would probe what the tenant has written */
    UDEV_PRIMARY_SOURCE = 0x40,
};

void dm_prepare(struct dm_call *call, const char *uuid, uint32_t flags)
{
    *call = (struct dm_call){.header = {.version = {DM_VERSION_MAJOR},
                                        .data_size = sizeof(*call),
                                        .data_start = offsetof(struct dm_call, target),
                                        .flags = flags,
                                        .event_nr = (UDEV_PRIMARY_SOURCE | UDEV_DISABLE_DISK_RULES)
                                                    << UDEV_FLAGS_SHIFT}};
    snprintf(call->header.uuid, sizeof(call->header.uuid), "%s", uuid ?: "");
}

int dm_run(struct dm_call *call, unsigned long command)
{
    AUTO(close_fd) int fd = open("/dev/" DM_DIR "/" DM_CONTROL_NODE, O_RDWR | O_CLOEXEC);

    if (fd < 0)
        return errno == ENOENT ? -ENXIO : -errno;
    return ioctl(fd, command, call) < 0 ? -errno : 0;
}

int dm_send(const char *uuid, const char *message)
{
    struct dm_call call;

    dm_prepare(&call, uuid, 0);
    snprintf(call.message.text, sizeof(call.message.text), "%s", message);
    return dm_run(&call, DM_TARGET_MSG);
}
