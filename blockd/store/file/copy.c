/* Snapshots, clones and rollbacks. The target is built as ID.part, and renamed to ID.next once it
 * is ready to be committed.
 *
 * A reflink is atomic against concurrent writes, and waits for those in flight. So Berth never has
 * to pause a volume, and no failure can leave one paused. If the target must not share its source's
 * space, a reflink named ID.cut preserves the source's point in time while it is copied, even
 * across a restart. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "blockd/store/copier.h"
#include "blockd/store/file/pool.h"
#include "blockd/store/guard/guard.h"

enum {
    EXTENT_RECORD_BYTES = 64, /* in all of the filesystem's trees together */
    UNCLAIMED_EXTENTS = 16,   /* about what the inode itself holds */
};

static int open_file(const struct file_pool *files, const char *id, const char *suffix, int flags)
{
    int fd = openat(files->directory_fd, staged_name(id, suffix).text,
                    flags | O_CLOEXEC | (files->direct_bytes ? O_DIRECT : 0), 0600);

    return fd < 0 ? -errno : fd;
}

static void remove_file(const struct file_pool *files, const char *id, const char *suffix)
{
    AUTO(close_fd) int fd = open_file(files, id, suffix, O_RDWR);

    if (unlinkat(files->directory_fd, staged_name(id, suffix).text, 0) == 0 && fd >= 0 &&
        fsync(files->directory_fd) == 0)
        file_release(files->pool.copier, &fd);
}

/* Always a new file, since a cancelled copy may still write to the old one. */
static int create_part(const struct file_pool *files, const struct volume_shape *target)
{
    remove_file(files, target->id, COPY_PART);
    int fd = open_file(files, target->id, COPY_PART, O_RDWR | O_CREAT | O_EXCL);
    if (fd >= 0)
        file_space_hint_extents(fd, target->size_bytes);
    return fd;
}

static int rename_file(const struct file_pool *files, const char *id, const char *from,
                       const char *to)
{
    int directory = files->directory_fd;

    if (renameat(directory, staged_name(id, from).text, directory, staged_name(id, to).text) < 0)
        return -errno;
    return fsync(directory) < 0 ? -errno : 0;
}

/* A reflink takes space for a copy of its source's list of extents. */
static int clone_file(const struct copy_request *request, int from, int to)
{
    AUTO(space_account_close) struct space_account *account = NULL;
    int r = space_account_open(request->source_pool->guard, request->tenant_id, &account);
    struct space_claim claim = {account, .kind = CLAIM_METADATA};
    struct fsxattr source = {0};

    if (ioctl(from, FS_IOC_FSGETXATTR, &source) == 0 && source.fsx_nextents > UNCLAIMED_EXTENTS)
        claim.bytes = (uint64_t)source.fsx_nextents * EXTENT_RECORD_BYTES;
    r = r ?: space_claim_take(&claim);
    if (r < 0)
        return r;
    r = ioctl(to, FICLONE, from) < 0 ? -errno : 0;
    space_claim_end(&claim);
    return r;
}

/* The reflink is made in the source's pool. */
static int reflink(const struct copy_request *request, const char *suffix, uint64_t bytes)
{
    const struct file_pool *files = file_pool_of(request->source_pool);
    AUTO(close_fd) int from = open_file(files, request->source.id, "", O_RDONLY);

    if (from < 0)
        return from;
    AUTO(close_fd) int to = create_part(files, &request->target);
    if (to < 0)
        return to;
    int r =
        clone_file(request, from, to) ?: file_space_require_length(to, request->source.size_bytes);
    if (r == 0 && (ftruncate(to, bytes) < 0 || fsync(to) < 0))
        r = -errno;
    r = r ?: rename_file(files, request->target.id, COPY_PART, suffix);
    if (r < 0)
        remove_file(files, request->target.id, COPY_PART);
    return r;
}

static int open_cut(const struct copy_request *request)
{
    const struct file_pool *files = file_pool_of(request->source_pool);
    int fd = open_file(files, request->target.id, COPY_CUT, O_RDONLY);

    if (fd != -ENOENT)
        return fd;
    int r = reflink(request, COPY_CUT, request->source.size_bytes);
    return r < 0 ? r : open_file(files, request->target.id, COPY_CUT, O_RDONLY);
}

/* A cut that has no room stays until the copy is taken back, since its point in time may have been
 * promised before a restart. */
static int open_stable_source(const struct copy_request *request)
{
    struct file_pool *files = file_pool_of(request->source_pool);

    if (!request->source_may_change || !files->pool.has_reflinks)
        return open_file(files, request->source.id, "", O_RDONLY);
    AUTO(close_fd) int fd = open_cut(request);
    int r = fd >= 0 && request->source.thick ? file_promise(files, request, fd) : 0;
    return r ?: move_fd(&fd);
}

int file_open_copy_source(UNUSED struct pool *pool, const struct copy_request *request,
                          struct store **store, uint64_t *data_bytes)
{
    AUTO(close_fd) int fd = open_stable_source(request);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return fd < 0 ? fd : -errno;
    *data_bytes = status.st_blocks * S_BLKSIZE;
    return file_copy_store_new(&fd, store);
}

int file_open_part(struct pool *pool, const struct volume_shape *target, struct store **store)
{
    struct file_pool *files = file_pool_of(pool);
    AUTO(close_fd) int fd = create_part(files, target);

    return fd < 0 ? fd : file_space_extend(files, fd, target) ?: file_copy_store_new(&fd, store);
}

/* Thick volumes are never reflinked: a write to a shared block would need new space. */
int file_prepare_copy(struct pool *pool, const struct copy_request *request, uint64_t deadline_ms,
                      unsigned *percent)
{
    bool may_share = pool == request->source_pool && pool->has_reflinks && !request->source.thick &&
                     !request->target.thick;
    const struct file_pool *files = file_pool_of(pool);

    if (may_share)
        return reflink(request, COPY_NEXT, request->target.size_bytes);
    int r = copier_fill_part(pool->copier, request, deadline_ms, percent)
                ?: rename_file(files, request->target.id, COPY_PART, COPY_NEXT);
    if (r < 0 && r != -EINPROGRESS)
        remove_file(files, request->target.id, COPY_PART);
    return r;
}

int file_commit_copy(struct pool *pool, const char *target_id)
{
    const struct file_pool *files = file_pool_of(pool);
    AUTO(close_fd) int old = open_file(files, target_id, "", O_RDWR);
    int r = rename_file(files, target_id, COPY_NEXT, "");

    if (r == 0 && old >= 0)
        file_release(pool->copier, &old);
    /* An earlier call may have failed after the rename. */
    if (r == -ENOENT)
        return fsync(files->directory_fd) < 0 ? -errno : 0;
    return r;
}

static void remove_uncommitted(struct pool *pool, const char *id)
{
    struct file_pool *files = file_pool_of(pool);

    remove_file(files, id, COPY_PART);
    remove_file(files, id, COPY_NEXT);
    remove_file(files, id, COPY_CUT);
    file_end_promise(files, id);
}

void file_abort_copies(struct pool *pool, const char *target_id)
{
    copier_abort(pool->copier, target_id, remove_uncommitted);
}
