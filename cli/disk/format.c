#include "cli/disk/format.h"

#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "blockd/store/disk/engine/disk.h"
#include "cli/disk/path.h"
#include "cli/disk/signatures.h"
#include "cli/output/file.h"
#include "common/file.h"

struct approval {
    const char *path;
    enum format_force force;
    bool has_refused;
};

/* Linux has no exclusive open for files, so a file that is mounted has to be looked for. */
static int refuse_loop_backing(const char *path, struct error *error)
{
    AUTO(globfree) glob_t loops = {0};
    char backing[PATH_MAX];

    glob("/sys/block/loop*/loop/backing_file", 0, NULL, &loops);
    for (size_t i = 0; i < loops.gl_pathc; i++) {
        const char *name = loops.gl_pathv[i] + strlen("/sys/block/");
        ssize_t length = read_small_file(loops.gl_pathv[i], backing, sizeof(backing));
        if (length <= 0)
            continue;
        backing[length - 1] = '\0';
        if (is_same_disk(path, backing))
            return error_set(error, -EBUSY, "%s is in use by /dev/%.*s; detach that first", path,
                             (int)strcspn(name, "/"), name);
    }
    return 0;
}

/* Storage nodes, qemu and databases lock the files that they use. */
bool is_locked(const char *path)
{
    AUTO(close_fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct flock lock = {.l_type = F_WRLCK};

    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

int require_unused_file(const char *path, struct error *error)
{
    int r = refuse_loop_backing(path, error);

    if (r == 0 && is_locked(path))
        return error_set(error, -EBUSY,
                         "%s is in use: a storage node or another program has locked it", path);
    return r;
}

/* Tenants' data will be in it. */
static int close_to_others(int fd, const char *path, struct error *error)
{
    struct stat status;

    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_mode & S_IRWXO &&
        fchmod(fd, status.st_mode & (S_IRWXU | S_IRWXG)) < 0)
        return error_set(error, -EPERM, "every user can open %s, and its mode cannot be set: %m",
                         path);
    return 0;
}

static int clear(int fd, bool holds_pool, const struct approval *approval, struct error *error)
{
    const char *path = approval->path;

    if (holds_pool && approval->force != FORMAT_ANYTHING)
        return error_set(error, FORMAT_HOLDS_POOL,
                         "%s holds a Berth pool, which `berthctl pool contents` lists; --force "
                         "erases it with all its volumes",
                         path);
    if (approval->force == FORMAT_NOTHING)
        return error_set(error, -EEXIST,
                         "%s is configured as a pool, and holds none; check that it is the right "
                         "disk, or format it with --force",
                         path);
    if (approval->force == FORMAT_BLANK_ONLY)
        return signatures_require_none(fd, path, error) ?: close_to_others(fd, path, error);
    int r = approval->force == FORMAT_ANYTHING
                ? 0
                : signatures_require_no_pool_in_partitions(fd, path, error);
    return r ?: close_to_others(fd, path, error) ?: signatures_wipe(fd, path, error);
}

static int approve(int fd, bool holds_pool, void *context, struct error *error)
{
    struct approval *approval = context;
    int r = clear(fd, holds_pool, approval, error);

    approval->has_refused = r < 0;
    return r;
}

int format_existing(const char *path, enum format_force force, struct error *error)
{
    struct approval approval = {.path = path, .force = force};
    int r = require_device_or_file(path, error) ?: require_unused_file(path, error);

    if (r < 0)
        return r;
    r = disk_format(path, &(struct disk_format_options){approve, .context = &approval}, error);
    return approval.has_refused ? r : explain_engine_error(r, "format", path, error);
}

static int check_replaceable(const char *path, const struct pool_file *file, struct error *error)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return 0;
    if (S_ISBLK(status.st_mode))
        return error_set(error, -EINVAL, "%s is a device, and a pool fills it; leave out --size",
                         path);
    int r = require_device_or_file(path, error);
    if (r == 0 && !file->may_replace)
        return error_set(error, -EEXIST,
                         "%s exists; leave out --size to format it as it is, or replace it with "
                         "--force",
                         path);
    return r ?: require_unused_file(path, error);
}

/* A device's name with a typo would make a file in memory. */
static int refuse_among_devices(const char *path, struct error *error)
{
    struct file_path copy = path_with_suffix(path, "");
    struct stat directory, devices, root;

    if (stat(dirname(copy.text), &directory) == 0 && stat("/dev", &devices) == 0 &&
        stat("/", &root) == 0 && directory.st_dev == devices.st_dev &&
        directory.st_dev != root.st_dev)
        return error_set(error, -ENOENT, "there is no device %s, and a file does not go into /dev",
                         path);
    return 0;
}

static int give_size(int fd, const struct pool_file *file)
{
    if (!file->is_sparse)
        return -posix_fallocate(fd, 0, file->size_bytes);
    return ftruncate(fd, file->size_bytes) < 0 ? -errno : 0;
}

int format_new_file(const char *path, const struct pool_file *file, struct error *error)
{
    char least[SIZE_TEXT_SIZE];

    if (file->size_bytes < DISK_MIN_BYTES)
        return error_set(error, -EINVAL, "a pool needs at least %s",
                         format_size(least, DISK_MIN_BYTES));
    AUTO(close_fd) int fd = check_replaceable(path, file, error)
        ?: refuse_among_devices(path, error)
        ?: output_file_begin(path, file->may_replace, error);
    if (fd < 0)
        return fd;
    int r = output_file_explain(give_size(fd, file), error);
    if (r == 0) {
        const struct disk_format_options options = {.journal_blocks = file->journal_blocks};
        r = disk_format(output_file_partial_path(), &options, error);
        r = explain_engine_error(r, "format", path, error);
    }
    return output_file_end(fd, r, error);
}
