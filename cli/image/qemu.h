/* Reads the disk inside an image that is not raw: qemu-img inspects the image, and qemu-nbd serves
 * it. Both are given the open file and its driver, so they never interpret the file's name. They
 * are also told to open no backing file. */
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
    bool has_suffix;     /* its name has its format's suffix, so it is not taken for a raw disk */
    uint64_t used_bytes; /* of the file, as qemu_open() has found; 0 if the format does not tell */
};

/* Refuses an image that has a backing file, or is encrypted, damaged or cut short. Close the handle
 * whether or not this succeeds. */
int qemu_open(struct qemu_image *image, struct nbd_handle **handle, struct error *error);
