/* Reads the disk in an image of another format: qemu-img inspects it, and qemu-nbd serves it. Both
 * get the open file and its driver, so its name means nothing to them, and no backing file. */
#pragma once

#include <libnbd.h>

#include "cli/image/format.h"
#include "common/error.h"

struct qemu_image {
    const char *name; /* for messages */
    const struct format *format;
    int fd;
    uint64_t file_bytes;
    bool is_device;
    bool has_suffix;     /* of its format, so it is not taken for a raw disk */
    uint64_t used_bytes; /* of the file, as qemu_open() has found; 0 if the format does not tell */
};

/* Refuses an image that has a backing file, or is encrypted, damaged or cut short. Close the handle
 * either way. */
int qemu_open(struct qemu_image *image, struct nbd_handle **handle, struct error *error);
