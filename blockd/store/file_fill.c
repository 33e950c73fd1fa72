/* Snapshots, clones and rollbacks. The target is built as ID.part, and renamed once it is whole.
 *
 * A reflink is atomic against concurrent writes, and waits for those under way, so a volume in use
 * needs no pause of ours that a failure could leave in place. Where the target must not share its
 * source's space, a reflink named ID.cut holds the instant while it is copied, also over a restart.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "blockd/store/file_pool.h"

#define PART ".part"
#define CUT ".cut"

struct name {
    char text[ID_SIZE + sizeof(PART)];
};

static struct name name_of(const char *id, const char *suffix)
{
    struct name name;

    snprintf(name.text, sizeof(name.text), "%s%s", id, suffix);
    return name;
}

static int open_file(const struct file_pool *files, const char *id, const char *suffix, int flags)
{
    int fd = openat(files->directory_fd, name_of(id, suffix).text,
                    flags | O_CLOEXEC | (files->direct_bytes ? O_DIRECT : 0), 0600);

    return fd < 0 ? -errno : fd;
}

static void remove_file(const struct file_pool *files, const char *id, const char *suffix)
{
    unlinkat(files->directory_fd, name_of(id, suffix).text, 0);
}

/* Always a new file, since a cancelled copy may still write to the old one. */
static int create_part(const struct file_pool *files, const char *id)
{
    remove_file(files, id, PART);
    int fd = open_file(files, id, PART, O_RDWR | O_CREAT | O_EXCL);
    if (fd >= 0)
        file_space_hint_extents(fd);
    return fd;
}

static int rename_part(const struct file_pool *files, const char *id, const char *suffix)
{
    int directory = files->directory_fd;

    if (renameat(directory, name_of(id, PART).text, directory, name_of(id, suffix).text) < 0)
        return -errno;
    return fsync(directory) < 0 ? -errno : 0;
}

/* Within the source's pool. */
static int reflink(const struct fill_order *order, const char *suffix)
{
    const struct file_pool *files = file_pool_of(order->source_pool);
    AUTO(close_fd) int from = open_file(files, order->source.id, "", O_RDONLY);

    if (from < 0)
        return from;
    AUTO(close_fd) int to = create_part(files, order->target.id);
    if (to < 0)
        return to;
    uint64_t bytes = *suffix ? order->source.size_bytes : order->target.size_bytes;
    if (ioctl(to, FICLONE, from) < 0 || ftruncate(to, bytes) < 0 || fsync(to) < 0)
        return -errno;
    return rename_part(files, order->target.id, suffix);
}

static int open_steady_source(const struct fill_order *order)
{
    const struct file_pool *files = file_pool_of(order->source_pool);

    if (!order->source_may_change || !files->pool.has_reflinks)
        return open_file(files, order->source.id, "", O_RDONLY);
    int fd = open_file(files, order->target.id, CUT, O_RDONLY);
    if (fd != -ENOENT)
        return fd;
    int r = reflink(order, CUT);
    return r < 0 ? r : open_file(files, order->target.id, CUT, O_RDONLY);
}

static int start_copy(struct file_pool *files, const struct fill_order *order)
{
    struct copy_order copy = {.revision = order->revision, .bytes = order->source.size_bytes};

    file_copier_cancel(files->copier, order->target.id);
    AUTO(close_fd) int from = open_steady_source(order);
    if (from < 0)
        return from;
    AUTO(close_fd) int to = create_part(files, order->target.id);
    int r = to < 0 ? to : file_space_extend(files, to, &order->target);
    if (r < 0)
        return r;
    snprintf(copy.id, sizeof(copy.id), "%s", order->target.id);
    copy.from_fd = move_fd(&from);
    copy.to_fd = move_fd(&to);
    return file_copier_start(files->copier, &copy);
}

static int copy(struct file_pool *files, const struct fill_order *order, uint64_t deadline_ms,
                unsigned *percent)
{
    const char *id = order->target.id;
    int r = file_copier_await(files->copier, id, order->revision, deadline_ms, percent);

    if (r == -ESRCH && (r = start_copy(files, order)) == 0)
        r = file_copier_await(files->copier, id, order->revision, deadline_ms, percent);
    return r < 0 ? r : rename_part(files, id, "");
}

/* A thick volume that shared its space would need more of it for the next write. */
int file_fill(struct pool *pool, const struct fill_order *order, uint64_t deadline_ms,
              unsigned *percent)
{
    bool may_share = pool == order->source_pool && pool->has_reflinks && !order->source.thick &&
                     !order->target.thick;
    int r = may_share ? reflink(order, "") : copy(file_pool_of(pool), order, deadline_ms, percent);

    if (r < 0 && r != -EINPROGRESS) {
        remove_file(file_pool_of(pool), order->target.id, PART);
        remove_file(file_pool_of(order->source_pool), order->target.id, PART);
    }
    return r;
}

static void remove_all_unfinished(const struct file_pool *files)
{
    int fd = openat(files->directory_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    const struct dirent *entry;

    if (!directory) {
        close_fd(&fd);
        return;
    }
    while ((entry = readdir(directory))) {
        const char *suffix = strchrnul(entry->d_name, '.');
        if (suffix - entry->d_name == ID_SIZE - 1 &&
            (strcmp(suffix, PART) == 0 || strcmp(suffix, CUT) == 0))
            unlinkat(fd, entry->d_name, 0);
    }
    closedir(directory);
}

void file_abandon_fills(struct pool *pool, const char *target_id)
{
    const struct file_pool *files = file_pool_of(pool);

    file_copier_cancel(files->copier, target_id);
    if (!target_id) {
        remove_all_unfinished(files);
        return;
    }
    remove_file(files, target_id, PART);
    remove_file(files, target_id, CUT);
}
