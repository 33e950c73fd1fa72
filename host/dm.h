/* The device-mapper's ioctls, for devices with one target, named by their UUID. libdevmapper is not
 * thread-safe, and under one lock a table swap that waits for stalled IO would hold up all devices.
 */
#pragma once

#include <linux/dm-ioctl.h>
#include <stdint.h>
#include <sys/ioctl.h>

struct dm_call {
    struct dm_ioctl header;
    union {
        struct {
            struct dm_target_spec spec;
            char parameters[512];
        } target;
        struct {
            uint64_t sector;
            char text[128];
        } message;
        char new_name[DM_NAME_LEN];
    };
};

/* With a NULL UUID, the caller names the device in the header. */
void dm_prepare(struct dm_call *call, const char *uuid, uint32_t flags);

/* -ENXIO if there is no such device. The answer replaces the call. */
int dm_run(struct dm_call *call, unsigned long command);

int dm_send(const char *uuid, const char *message);
