/* Wraps the device-mapper's ioctls, for devices that have few targets and are named by their UUID.
 * We do not use libdevmapper, because it is not thread-safe. With one lock around it, a table swap
 * that waits for stalled IO would hold up all other devices. */
#pragma once

#include <linux/dm-ioctl.h>
#include <stdint.h>
#include <sys/ioctl.h>

#include "common/macros.h"

struct dm_target {
    struct dm_target_spec spec;
    char parameters[512];
};

struct dm_call {
    struct dm_ioctl header;
    union {
        /* The first of an answer; the kernel packs later ones more tightly. */
        struct dm_target target;
        struct dm_target table[2];
        struct {
            uint64_t sector;
            char text[128];
        } message;
        char new_name[DM_NAME_LEN];
    };
};

/* With a NULL UUID, the caller names the device in the header. */
void dm_prepare(struct dm_call *call, const char *uuid, uint32_t flags);

/* Appends a target to the call's table. The format gives the target's parameters. */
void dm_add_target(struct dm_call *call, const char *type, uint64_t bytes, const char *format, ...)
    PRINTF_LIKE(4);

/* Runs the ioctl, whose answer overwrites `call`. -ENXIO if there is no such device. */
int dm_run(struct dm_call *call, unsigned long command);

int dm_send(const char *uuid, const char *message);
