/* Two locks, on one byte each, tell a running owner from a dead one. The claim ends with its
 * process. The lock of the descriptor that writes lasts until that descriptor's last IO has ended,
 * because io_uring keeps the file open until then. */
#include "blockd/store/disk/engine/device.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdalign.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include "blockd/store/disk/engine/signature.h"
#include "common/file.h"
#include "common/log.h"
#include "common/os/pages.h"

enum {
    CLAIM_BYTE,
    IO_BYTE,
};

enum {
    SMALL_SECTOR_BYTES = 512,
    /* Linux ends a file's locks an instant before it ends the file's exclusive use of a device. */
    BUSY_ATTEMPTS = 10,
    BUSY_PAUSE_MS = 20,
};

static int lock_byte(int fd, int command, short type, off_t byte)
{
    struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};

    while (fcntl(fd, command, &lock) < 0) {
        if (errno != EINTR)
            return -errno;
    }
    return 0;
}

static int await_old_io(const struct device *device, const char *path, short type)
{
    int r = lock_byte(device->claim_fd, F_OFD_SETLK, type, IO_BYTE);

    if (r == -EAGAIN) {
        log_warning("waiting for %s: IO that an earlier berth-blockd began has not ended", path);
        r = lock_byte(device->claim_fd, F_OFD_SETLKW, type, IO_BYTE);
    }
    return r ?: lock_byte(device->claim_fd, F_OFD_SETLK, F_UNLCK, IO_BYTE);
}

static int claim(struct device *device, const char *path, int access, struct error *error)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return error_set(error, -errno, "cannot open it: %m");
    if (!S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode))
        return error_set(error, -ENOTBLK, "it is neither a block device nor a regular file");
    device->is_file = S_ISREG(status.st_mode);
    device->claim_fd = open(path, access | O_CLOEXEC);
    if (device->claim_fd < 0)
        return error_set(error, -errno, "cannot open it: %m");

    short type = access == O_RDWR ? F_WRLCK : F_RDLCK;
    int r = lock_byte(device->claim_fd, F_OFD_SETLK, type, CLAIM_BYTE);
    if (r == -EAGAIN)
        return error_set(error, -EBUSY, "it is in use by a storage node or by berthctl");
    r = r ?: await_old_io(device, path, type);
    return r < 0 ? error_set(error, r, "cannot lock it: %s", strerror(-r)) : 0;
}

static int open_for_io(struct device *device, int access)
{
    int flags = access | (device->is_file ? 0 : O_EXCL);
    int fd = reopen_file(device->claim_fd, flags | O_DIRECT);

    for (int attempt = 1; fd == -EBUSY && attempt < BUSY_ATTEMPTS; attempt++) {
        poll(NULL, 0, BUSY_PAUSE_MS);
        fd = reopen_file(device->claim_fd, flags | O_DIRECT);
    }
    device->is_direct = fd != -EINVAL;
    device->fd = device->is_direct ? fd : reopen_file(device->claim_fd, flags);
    if (device->fd < 0)
        return device->fd;
    /* Only a file's owner may do this. Access times merely cost a little. */
    fcntl(device->fd, F_SETFL, fcntl(device->fd, F_GETFL) | O_NOATIME);
    device->plain_fd = reopen_file(device->claim_fd, access);
    if (device->plain_fd < 0)
        return device->plain_fd;
    return access == O_RDWR ? lock_byte(device->fd, F_OFD_SETLK, F_WRLCK, IO_BYTE) : 0;
}

static uint32_t find_sector_bytes(const struct device *device)
{
    alignas(PAGE_BYTES) char buffer[PAGE_BYTES];
    int bytes;

    if (!device->is_file && ioctl(device->fd, BLKSSZGET, &bytes) == 0)
        return bytes;
    bool is_refused = pread(device->fd, buffer + SMALL_SECTOR_BYTES, SMALL_SECTOR_BYTES,
                            SMALL_SECTOR_BYTES) < 0 &&
                      errno == EINVAL;
    return is_refused ? PAGE_BYTES : SMALL_SECTOR_BYTES;
}

/* Once a file has been reflinked, as `cp` does, XFS uses the page cache for a direct write to part
 * of a block. Beside a true direct write to the same page, that would fail the next flush. */
static bool needs_whole_blocks(const struct device *device)
{
    struct statfs status;

    return device->is_file && fstatfs(device->fd, &status) == 0 && status.f_type == XFS_SUPER_MAGIC;
}

int device_open(struct device *device, const char *path, bool writes, struct error *error)
{
    int access = writes ? O_RDWR : O_RDONLY;

    *device = (struct device){.fd = -1, .plain_fd = -1, .claim_fd = -1};
    int r = claim(device, path, access, error);
    if (r < 0)
        return r;
    r = open_for_io(device, access);
    if (r == -EBUSY)
        return error_set(error, r, "it or a part of it is mounted, or in use by another program");
    if (r < 0)
        return error_set(error, r, "cannot open it: %s", strerror(-r));
    device->sector_bytes = device->true_sector_bytes = find_sector_bytes(device);
    if (device->sector_bytes > PAGE_BYTES)
        return error_set(error, -EINVAL, "its sectors have %u bytes, and Berth needs at most %d",
                         device->sector_bytes, PAGE_BYTES);
    if (needs_whole_blocks(device))
        device->sector_bytes = PAGE_BYTES;
    return 0;
}

void device_close(struct device *device)
{
    close_fd(&device->fd);
    close_fd(&device->plain_fd);
    close_fd(&device->claim_fd);
}

int device_measure(const struct device *device, struct device_size *size)
{
    struct statvfs filesystem;
    struct stat status;

    *size = (struct device_size){0};
    if (!device->is_file)
        return ioctl(device->fd, BLKGETSIZE64, &size->bytes) < 0 ? -errno : 0;
    if (fstat(device->fd, &status) < 0 || fstatvfs(device->fd, &filesystem) < 0)
        return -errno;
    size->bytes = status.st_size;
    size->is_sparse = status.st_blocks * S_BLKSIZE < status.st_size;
    size->room_below_bytes = (uint64_t)filesystem.f_bavail * filesystem.f_frsize;
    return status.st_nlink ? 0 : -ESTALE;
}

int device_find_signature(const struct device *device, struct error *found)
{
    AUTO(signature_probe_end) blkid_probe probe = signature_probe_begin(device->plain_fd);

    return signature_find_next(probe, found);
}

bool device_is_cut_short(const struct device *device, uint64_t bytes)
{
    struct statx status;

    return statx(device->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE | STATX_NLINK,
                 &status) == 0 &&
           (status.stx_size < bytes || !status.stx_nlink);
}
