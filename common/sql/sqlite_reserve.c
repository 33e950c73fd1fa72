#include "common/sql/sqlite_reserve.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "common/file.h"
#include "common/macros.h"
#include "common/units.h"

/* The log is reused from 4 MiB on. Its index is mapped and can have holes, so a write to that on a
 * full disk would be a SIGBUS. */
#define LOG_BYTES (8 * MIB)
#define INDEX_BYTES (64 * KIB)
#define GROWTH_BYTES (8 * MIB)
#define SPARE_BYTES MIB
#define LEAST_FREE_BYTES (4 * MIB)
#define LEAST_PIECE_BYTES (64 * KIB)

static int open_spare(const struct sqlite_reserve *reserve)
{
    return open(path_with_suffix(reserve->path, "-spare").text, O_WRONLY | O_CREAT | O_CLOEXEC,
                0600);
}

/* Has the file take up `bytes`, or failing that what it can get, and leaves its size as it is. A
 * filesystem that cannot do this at all has no reserve, and is not full for that. */
static bool hold(int fd, uint64_t bytes)
{
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return false;
    uint64_t held = (uint64_t)status.st_blocks * S_BLKSIZE;
    if (held >= bytes || fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, bytes) == 0 || errno == EOPNOTSUPP)
        return true;
    held = status.st_size;
    for (uint64_t piece = LOG_BYTES; piece >= LEAST_PIECE_BYTES; piece /= 2) {
        if (held + piece <= bytes && fallocate(fd, FALLOC_FL_KEEP_SIZE, held, piece) == 0)
            held += piece;
    }
    return false;
}

static bool hold_growth(int fd)
{
    struct stat status;

    return fd >= 0 && fstat(fd, &status) == 0 && hold(fd, status.st_size + GROWTH_BYTES);
}

static bool has_room(int fd)
{
    struct statvfs status;

    return fstatvfs(fd, &status) < 0 || !status.f_blocks ||
           (uint64_t)status.f_bavail * status.f_frsize >= LEAST_FREE_BYTES;
}

void sqlite_reserve_drop(const char *path)
{
    unlink(path_with_suffix(path, "-spare").text);
}

void sqlite_reserve_init(struct sqlite_reserve *reserve, const char *path)
{
    *reserve = (struct sqlite_reserve){.database_fd = -1, .log_fd = -1, .index_fd = -1};
    snprintf(reserve->path, sizeof(reserve->path), "%s", path);
    sqlite_reserve_drop(path);
}

static int keep_open(const struct sqlite_reserve *reserve, const char *suffix, int *fd)
{
    if (*fd < 0)
        *fd = open(path_with_suffix(reserve->path, suffix).text, O_WRONLY | O_CLOEXEC);
    return *fd;
}

bool sqlite_reserve_fill(struct sqlite_reserve *reserve)
{
    bool has_all = hold(keep_open(reserve, "-shm", &reserve->index_fd), INDEX_BYTES);
    AUTO(close_fd) int spare_fd = open_spare(reserve);

    has_all &= hold(keep_open(reserve, "-wal", &reserve->log_fd), LOG_BYTES);
    has_all &= hold(spare_fd, SPARE_BYTES);
    has_all &= hold_growth(keep_open(reserve, "", &reserve->database_fd));
    return has_all && has_room(reserve->database_fd);
}

void sqlite_reserve_done(struct sqlite_reserve *reserve)
{
    bool was_filled = reserve->database_fd >= 0;

    close_fd(&reserve->database_fd);
    close_fd(&reserve->log_fd);
    close_fd(&reserve->index_fd);
    AUTO(close_fd) int spare_fd = was_filled ? open_spare(reserve) : -1;
    hold(spare_fd, LOG_BYTES + GROWTH_BYTES + SPARE_BYTES);
}
