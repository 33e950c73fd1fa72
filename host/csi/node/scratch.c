#include "host/csi/node/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/loop.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "common/file.h"
#include "common/retry.h"
#include "host/linux/modprobe.h"

#define LOOP_CONTROL "/dev/loop-control"
/* deploy/host/57-berth.rules recognises the loop device by this name, and keeps udev and LVM from
 * acting on its contents. */
#define FILE_NAME "berth-scratch"

enum {
    /* Another program may take a free loop device first. */
    RACE_SECONDS = 10,
    RACE_POLL_MS = 10,
};

void scratch_tidy(const char *directory)
{
    char path[PATH_MAX];

    if (path_join(path, directory, FILE_NAME) == 0)
        unlink(path);
}

static int open_file(const char *directory)
{
    char path[PATH_MAX];
    int r = path_join(path, directory, FILE_NAME);

    if (r < 0)
        return r;
    unlink(path);
    AUTO(close_fd) int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || unlink(path) < 0 || ftruncate(fd, SCRATCH_BYTES) < 0)
        return -errno;
    return move_fd(&fd);
}

static int open_loop(int file, struct block_device *disk)
{
    const struct loop_config config = {.fd = file, .info.lo_flags = LO_FLAGS_AUTOCLEAR};
    AUTO(close_fd) int control = open(LOOP_CONTROL, O_RDWR | O_CLOEXEC);
    int number = control < 0 ? -1 : ioctl(control, LOOP_CTL_GET_FREE);
    char name[16];

    if (number < 0)
        return -errno;
    snprintf(name, sizeof(name), "loop%d", number);
    block_device_init(disk, name);
    AUTO(close_fd) int fd = open(disk->node, O_RDWR | O_CLOEXEC);
    return fd < 0 || ioctl(fd, LOOP_CONFIGURE, &config) < 0 ? -errno : move_fd(&fd);
}

int scratch_open(const char *directory, struct block_device *disk, struct error *error)
{
    AUTO(close_fd) int file = open_file(directory);
    int r;

    if (file < 0)
        return error_set(error, -EIO, "cannot make a file in %s: %s", directory, strerror(-file));
    modprobe("loop", LOOP_CONTROL);
    struct retry retry = retry_for(RACE_SECONDS, RACE_POLL_MS);
    do
        r = open_loop(file, disk);
    while ((r == -EBUSY || r == -ENXIO) && retry_wait(&retry));
    return r < 0 ? error_set(error, -EIO, "cannot set up a loop device: %s", strerror(-r)) : r;
}
