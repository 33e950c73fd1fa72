/* A pool that is a directory: a marker with the format's version, and a sparse raw file for each
 * volume and snapshot, named by its ID. */
#include "blockd/store/file/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "blockd/store/backing.h"
#include "blockd/store/copier.h"
#include "blockd/store/file/store.h"
#include "blockd/store/file/type.h"
#include "common/file.h"
#include "common/log.h"
#include "common/os/pages.h"
#include "common/units.h"

#define MARKER_NAME "berth-pool"
#define MARKER_PREFIX "Berth pool, format "

enum {
    FORMAT_VERSION = 1,
    SECTOR_BYTES = 512,
};

static int destroy_volume(struct pool *pool, const char *volume_id)
{
    int directory_fd = file_pool_of(pool)->directory_fd;
    AUTO(close_fd) int fd = openat(directory_fd, volume_id, O_RDWR | O_CLOEXEC);

    if ((unlinkat(directory_fd, volume_id, 0) < 0 && errno != ENOENT) || fsync(directory_fd) < 0)
        return -errno;
    if (fd >= 0)
        file_release(pool->copier, &fd);
    return 0;
}

static int create_volume(struct pool *pool, const struct volume_shape *volume)
{
    struct file_pool *files = file_pool_of(pool);
    AUTO(close_fd)
    int fd = openat(files->directory_fd, volume->id, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    if (status.st_size == 0)
        file_space_hint_extents(fd, volume->size_bytes);
    int r = file_space_extend(files, fd, volume);
    if (r < 0 && status.st_size == 0)
        destroy_volume(pool, volume->id);
    if (r < 0)
        return r;
    return fsync(fd) < 0 || fsync(files->directory_fd) < 0 ? -errno : 0;
}

static int rename_volume(struct pool *pool, const char *from_id, const char *to_id)
{
    int directory_fd = file_pool_of(pool)->directory_fd;

    if (renameat(directory_fd, from_id, directory_fd, to_id) < 0 && errno != ENOENT)
        return -errno;
    return fsync(directory_fd) < 0 ? -errno : 0;
}

static int find_volume(struct pool *pool, const char *volume_id, uint64_t *size_bytes)
{
    struct stat status;

    if (fstatat(file_pool_of(pool)->directory_fd, volume_id, &status, 0) < 0)
        return -errno;
    *size_bytes = status.st_size;
    return 0;
}

/* Only the file's owner may set O_NOATIME. If that fails, access times merely cost a little. */
static void skip_access_times(int fd)
{
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NOATIME);
}

static int open_volume(struct pool *pool, const struct volume_shape *volume, uint32_t block_bytes,
                       struct store **store)
{
    const struct file_pool *files = file_pool_of(pool);
    const struct file_store_config config = {
        .direct = files->direct_bytes && files->direct_bytes <= block_bytes,
        .thick = volume->thick,
        .splits_shared_blocks = pool->has_reflinks && block_bytes < files->block_bytes,
        .block_bytes = files->block_bytes,
        .extent_thread = files->extent_thread,
        .queue = files->queue,
        .prober = files->prober,
    };
    AUTO(close_fd)
    int fd = openat(files->directory_fd, volume->id,
                    O_RDWR | O_CLOEXEC | (config.direct ? O_DIRECT : 0));
    int r = fd < 0 ? -errno : file_space_require_length(fd, volume->size_bytes);

    if (r < 0)
        return r;
    skip_access_times(fd);
    return file_store_new(move_fd(&fd), &config, store);
}

/* ext4 stays mounted on a dead disk, and answers from its caches or turns read-only. */
static void probe_disk(struct pool *pool)
{
    struct file_pool *files = file_pool_of(pool);
    alignas(PAGE_BYTES) char buffer[PAGE_BYTES];
    struct statvfs status;

    if (pread(files->probe_fd, buffer, PAGE_BYTES, 0) < 0 || fstatvfs(files->probe_fd, &status) < 0)
        atomic_store(&files->failure, -errno);
    else
        atomic_store(&files->failure, status.f_flag & ST_RDONLY ? -EROFS : 0);
}

static void close_pool(struct pool *pool)
{
    struct file_pool *files = file_pool_of(pool);

    copier_free(pool->copier);
    file_end_promise(files, NULL);
    extent_thread_free(files->extent_thread);
    file_prober_free(files->prober);
    device_queue_put(files->queue);
    close_fd(&files->probe_fd);
    close_fd(&files->marker_fd);
    close_fd(&files->directory_fd);
    free(files);
}

static const struct pool_ops file_pool_ops = {
    .create = create_volume,
    .rename = rename_volume,
    .destroy = destroy_volume,
    .prepare_copy = file_prepare_copy,
    .open_copy_source = file_open_copy_source,
    .commit_copy = file_commit_copy,
    .abort_copies = file_abort_copies,
    .find = find_volume,
    .list = file_list,
    .weigh = file_weigh,
    .settle_space = file_settle_promises,
    .open = open_volume,
    .probe = probe_disk,
    .space = file_space_measure,
    .close = close_pool,
};

static int create_marker(const char *directory, const char *path, struct error *error)
{
    char text[64];
    int length = snprintf(text, sizeof(text), MARKER_PREFIX "%d\n", FORMAT_VERSION);
    int r = make_directories(directory, 0700);

    if (r == 0)
        r = write_private_file(path, text, length);
    return r < 0 ? error_set(error, r, "cannot set it up: %s", strerror(-r)) : 0;
}

static int check_marker(const char *directory, const char *path, bool may_be_new,
                        struct error *error)
{
    char text[256];
    uint64_t version;
    ssize_t length = read_small_file(path, text, sizeof(text));

    if (length == -ENOENT && may_be_new)
        return create_marker(directory, path, error);
    if (length == -ENOENT)
        return error_set(error, -ENOENT,
                         "it has no file " MARKER_NAME "; is its filesystem mounted?");
    if (length < 0)
        return error_set(error, length, "cannot read " MARKER_NAME ": %s", strerror(-length));

    text[strcspn(text, "\n")] = '\0';
    if (strncmp(text, MARKER_PREFIX, strlen(MARKER_PREFIX)) != 0 ||
        parse_count(text + strlen(MARKER_PREFIX), 1, UINT32_MAX, &version) < 0)
        return error_set(error, -EINVAL, "its file " MARKER_NAME " is damaged");
    if (version > FORMAT_VERSION)
        return error_set(error, -ENOTSUP,
                         "it has format %u, and this Berth reads up to %d; install a newer one",
                         (unsigned)version, FORMAT_VERSION);
    return 0;
}

/* Finds the alignment that O_DIRECT needs by reading the marker, which works even in a full
 * pool. */
static uint32_t probe_direct_bytes(const char *marker_path)
{
    AUTO(close_fd) int fd = open(marker_path, O_RDONLY | O_DIRECT | O_CLOEXEC);
    alignas(PAGE_BYTES) char buffer[PAGE_BYTES];

    if (fd < 0)
        return 0;
    if (pread(fd, buffer, SECTOR_BYTES, 0) > 0)
        return SECTOR_BYTES;
    return pread(fd, buffer, PAGE_BYTES, 0) > 0 ? PAGE_BYTES : 0;
}

static int probe_filesystem(struct file_pool *files, const char *marker_path, struct error *error)
{
    struct pool *pool = &files->pool;
    int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;

    if (fallocate(files->marker_fd, punch, PAGE_BYTES, PAGE_BYTES) < 0 && errno == EOPNOTSUPP)
        return error_set(error, -EOPNOTSUPP, "its filesystem cannot punch holes; use XFS or ext4");
    files->block_bytes = backing_block_bytes(files->marker_fd);
    files->direct_bytes = probe_direct_bytes(marker_path);
    files->probe_fd =
        open(marker_path, O_RDONLY | O_CLOEXEC | (files->direct_bytes ? O_DIRECT : 0));
    if (files->probe_fd < 0)
        return error_set(error, -errno, "cannot read " MARKER_NAME ": %m");
    skip_access_times(files->probe_fd);
    pool->block_bytes = MAX(files->direct_bytes, SECTOR_BYTES);
    file_space_probe(files);
    return 0;
}

static int take_directory(struct file_pool *files, const char *directory, bool may_be_new,
                          struct error *error)
{
    char marker_path[PATH_MAX];
    int r = path_join(marker_path, directory, MARKER_NAME);

    if (r < 0)
        return error_set(error, r, "its path is too long");
    r = check_marker(directory, marker_path, may_be_new, error);
    if (r < 0)
        return r;
    r = files->marker_fd = lock_file(marker_path);
    if (r == -EWOULDBLOCK)
        return error_set(error, r, "it is in use as another pool, here or by another server");
    if (r < 0)
        return error_set(error, r, "cannot lock it: %s", strerror(-r));
    files->directory_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (files->directory_fd < 0)
        return error_set(error, -errno, "cannot open it: %m");
    r = probe_filesystem(files, marker_path, error);
    if (r < 0)
        return r;
    r = backing_get_queue(files->marker_fd, &files->queue);
    r = r ?: file_prober_new(files->probe_fd, files->queue, &files->prober);
    r = r ?: extent_thread_new(&files->extent_thread);
    if (r == 0)
        r = copier_new(&files->pool, file_open_part, &files->pool.copier);
    return r < 0 ? error_set(error, r, "cannot start its threads: %s", strerror(-r)) : 0;
}

int file_pool_open(const struct pool_config *config, const struct pool_context *context,
                   struct pool **pool, struct error *error)
{
    struct file_pool *files = malloc(sizeof(*files));

    if (!files)
        return error_set(error, -ENOMEM, "out of memory");
    *files = (struct file_pool){
        .pool = {config->type, &file_pool_ops, config->name, .write_back = config->write_back,
                 .scheduler = context->scheduler},
        .directory_fd = -1,
        .marker_fd = -1,
        .probe_fd = -1,
        .thick_lock = PTHREAD_MUTEX_INITIALIZER,
        .promises_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    list_init(&files->promises);
    int r = take_directory(files, config->location, context->may_be_new, error);
    if (config->options[FILE_BUFFERED])
        files->direct_bytes = 0;
    r = r ?: backing_describe(&files->pool, files->marker_fd, files->direct_bytes, error);
    if (r < 0) {
        close_pool(&files->pool);
        return error_set(error, r, "pool %s in %s: %s", config->name, config->location,
                         error->text);
    }
    if (!files->direct_bytes && !config->options[FILE_BUFFERED])
        log_warning("pool %s has no O_DIRECT, so its data goes through the page cache",
                    config->name);
    *pool = &files->pool;
    return 0;
}
