/* Tells from a file's first and last bytes that it is not a raw image. qemu is never asked to
 * guess: it opens the files that an image names before it says what the image is. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FORMAT_HEAD_BYTES = 4096,
    FORMAT_TAIL_BYTES = 512,
};

/* Bytes that a short file does not have, or that a pipe has not brought yet, are zeros. */
struct file_ends {
    uint8_t head[FORMAT_HEAD_BYTES], tail[FORMAT_TAIL_BYTES];
    uint64_t size_bytes; /* 0 until it is known */
};

struct format {
    const char *name;
    /* Qemu's driver, and the usual suffix; NULL if the format is refused. */
    const char *driver, *suffix;
    const char *remedy; /* what the user can do, if the format is refused */
};

/* Returns NULL for a raw image. An image that refers to a data file or to extents gets a format
 * without a driver, and so is refused. */
const struct format *format_recognise(const struct file_ends *ends);

/* Whether files with this suffix, such as ".vhd" or ".gz", are something other than raw images. */
bool format_is_suffix(const char *suffix);

static inline uint64_t big_endian(const uint8_t *bytes, size_t count)
{
    uint64_t number = 0;

    while (count--)
        number = number << 8 | *bytes++;
    return number;
}
