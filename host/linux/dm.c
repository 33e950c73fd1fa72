#include "host/linux/dm.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "host/linux/block_device.h"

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
    memset(call->table, 0, sizeof(call->table));
    snprintf(call->header.uuid, sizeof(call->header.uuid), "%s", uuid ?: "");
}

void dm_add_target(struct dm_call *call, const char *type, uint64_t bytes, const char *format, ...)
{
    assert(call->header.target_count < ARRAY_COUNT(call->table));
    struct dm_target *target = &call->table[call->header.target_count++];
    va_list arguments;

    if (target > call->table)
        target->spec.sector_start = target[-1].spec.sector_start + target[-1].spec.length;
    target->spec.length = bytes / BLOCK_DEVICE_SECTOR_BYTES;
    target->spec.next = sizeof(*target);
    snprintf(target->spec.target_type, sizeof(target->spec.target_type), "%s", type);
    va_start(arguments, format);
    vsnprintf(target->parameters, sizeof(target->parameters), format, arguments);
    va_end(arguments);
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
