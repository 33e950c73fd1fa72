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

#include "blockd/store/file/pool.h"

struct name {
    char text[ID_SIZE + sizeof(COPY_PART)];
};

static struct name name_of(const char *id, const char *suffix)
{
    struct name name;

    snprintf(name.text, sizeof(name.text), "%.*s%s", ID_SIZE - 1, id, suffix);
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
    remove_file(files, id, COPY_PART);
    int fd = open_file(files, id, COPY_PART, O_RDWR | O_CREAT | O_EXCL);
    if (fd >= 0)
        file_space_hint_extents(fd);
    return fd;
}

static int rename_file(const struct file_pool *files, const char *id, const char *from,
                       const char *to)
{
    int directory = files->directory_fd;

    if (renameat(directory, name_of(id, from).text, directory, name_of(id, to).text) < 0)
        return -errno;
    return fsync(directory) < 0 ? -errno : 0;
}

/* The reflink is made in the source's pool. */
static int reflink(const struct copy_request *request, const char *suffix, uint64_t bytes)
{
    const struct file_pool *files = file_pool_of(request->source_pool);
    AUTO(close_fd) int from = open_file(files, request->source.id, "", O_RDONLY);

    if (from < 0)
        return from;
    AUTO(close_fd) int to = create_part(files, request->target.id);
    if (to < 0)
        return to;
    int r = ioctl(to, FICLONE, from) < 0
                ? -errno
                : file_space_require_length(to, request->source.size_bytes);
    if (r == 0 && (ftruncate(to, bytes) < 0 || fsync(to) < 0))
        r = -errno;
    return r ?: rename_file(files, request->target.id, COPY_PART, suffix);
}

static int open_stable_source(const struct copy_request *request)
{
    const struct file_pool *files = file_pool_of(request->source_pool);

    if (!request->source_may_change || !files->pool.has_reflinks)
        return open_file(files, request->source.id, "", O_RDONLY);
    int fd = open_file(files, request->target.id, COPY_CUT, O_RDONLY);
    if (fd != -ENOENT)
        return fd;
    int r = reflink(request, COPY_CUT, request->source.size_bytes);
    return r < 0 ? r : open_file(files, request->target.id, COPY_CUT, O_RDONLY);
}

/* A copy that cannot fit would use up the space that other volumes' writes need before it failed. A
 * thick source cannot be checked in advance, because only the copy shows how much of it is data. */
static int require_room(struct file_pool *files, const struct copy_request *request, int from)
{
    struct stat status;

    if (request->source.thick || request->target.thick)
        return 0;
    if (fstat(from, &status) < 0)
        return -errno;
    return file_space_require(files->directory_fd, status.st_blocks * S_BLKSIZE);
}

static int start_copy(struct file_pool *files, const struct copy_request *request)
{
    struct copy_job job = {.revision = request->revision,
                           .bytes = request->source.size_bytes,
                           .needs_space = !request->target.thick};

    file_copier_cancel(files->copier, request->target.id);
    AUTO(close_fd) int from = open_stable_source(request);
    if (from < 0)
        return from;
    AUTO(close_fd) int to = create_part(files, request->target.id);
    int r = to < 0 ? to : require_room(files, request, from);
    if (r == 0)
        r = file_space_extend(files, to, &request->target);
    if (r < 0)
        return r;
    snprintf(job.id, sizeof(job.id), "%s", request->target.id);
    job.from_fd = move_fd(&from);
    job.to_fd = move_fd(&to);
    return file_copier_start(files->copier, &job);
}

static int copy(struct file_pool *files, const struct copy_request *request, uint64_t deadline_ms,
                unsigned *percent)
{
    const char *id = request->target.id;
    int r = file_copier_await(files->copier, id, request->revision, deadline_ms, percent);

    if (r == -ESRCH && (r = start_copy(files, request)) == 0)
        r = file_copier_await(files->copier, id, request->revision, deadline_ms, percent);
    return r < 0 ? r : rename_file(files, id, COPY_PART, COPY_NEXT);
}

/* Thick volumes are never reflinked: a write to a shared block would need new space. */
int file_prepare_copy(struct pool *pool, const struct copy_request *request, uint64_t deadline_ms,
                      unsigned *percent)
{
    bool may_share = pool == request->source_pool && pool->has_reflinks && !request->source.thick &&
                     !request->target.thick;
    int r = may_share ? reflink(request, COPY_NEXT, request->target.size_bytes)
                      : copy(file_pool_of(pool), request, deadline_ms, percent);

    if (r < 0 && r != -EINPROGRESS) {
        remove_file(file_pool_of(pool), request->target.id, COPY_PART);
        remove_file(file_pool_of(request->source_pool), request->target.id, COPY_PART);
    }
    return r;
}

int file_commit_copy(struct pool *pool, const char *target_id)
{
    const struct file_pool *files = file_pool_of(pool);
    int r = rename_file(files, target_id, COPY_NEXT, "");

    /* An earlier call may have failed after the rename. */
    if (r == -ENOENT)
        return fsync(files->directory_fd) < 0 ? -errno : 0;
    return r;
}

static void remove_uncommitted(struct pool *pool, const char *id)
{
    const struct file_pool *files = file_pool_of(pool);

    remove_file(files, id, COPY_PART);
    remove_file(files, id, COPY_NEXT);
    remove_file(files, id, COPY_CUT);
}

void file_abort_copies(struct pool *pool, const char *target_id)
{
    file_copier_cancel(file_pool_of(pool)->copier, target_id);
    if (target_id)
        remove_uncommitted(pool, target_id);
    else
        pool_for_each_copy(pool, file_list, remove_uncommitted);
}
