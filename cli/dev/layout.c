#include "cli/dev/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/un.h>

#include "cli/disk/format.h"
#include "common/file.h"
#include "common/json/fields.h"
#include "common/units.h"

#define SOCKET_NAME "/node.sock"
#define POOL_DIRECTORY_NAME "/pool"
#define POOL_FILE_NAME "/pool.disk"
#define POOL_MIN_BYTES GIB
#define POOL_MAX_BYTES TIB
#define POOL_JOURNAL_BLOCKS 1024 /* the usual journals would take 128 MiB from the start */

static int claim(struct dev_layout *layout, const char *directory, char absolute[PATH_MAX])
{
    char path[PATH_MAX];
    int r = make_directories(directory, 0700);

    if (r < 0)
        return r;
    if (!realpath(directory, absolute))
        return -errno;
    r = path_join(path, absolute, "dev.lock");
    if (r < 0)
        return r;
    layout->lock_fd = lock_file(path);
    return MIN(layout->lock_fd, 0);
}

/* A Unix socket's path has a length limit, and in --pool a comma would end the directory's name. */
static bool needs_alias(const char *directory)
{
    return strlen(directory) + sizeof(SOCKET_NAME) > sizeof((struct sockaddr_un){0}.sun_path) ||
           strchr(directory, ',');
}

/* Gives a name for the directory that works in sockets' paths and in --pool, both here and in the
 * daemons. */
static int find_usable_name(struct dev_layout *layout, const char *directory, char plain[PATH_MAX])
{
    if (!needs_alias(directory)) {
        snprintf(plain, PATH_MAX, "%s", directory);
        return 0;
    }
    layout->directory_fd = open(directory, O_RDONLY | O_DIRECTORY);
    if (layout->directory_fd < 0)
        return -errno;
    snprintf(plain, PATH_MAX, "/proc/self/fd/%d", layout->directory_fd);
    return 0;
}

/* The file is sparse and as large as its filesystem, so it takes what a directory would take. */
static int make_pool_file(const char *directory, const char *path, struct error *error)
{
    struct statvfs filesystem = {0};

    statvfs(directory, &filesystem);
    uint64_t bytes = (uint64_t)filesystem.f_blocks * filesystem.f_frsize / GIB * GIB;
    bytes = MIN(MAX(bytes, POOL_MIN_BYTES), POOL_MAX_BYTES);
    return format_new_file(
        path, &(struct pool_file){bytes, .is_sparse = true, .journal_blocks = POOL_JOURNAL_BLOCKS},
        error);
}

static int provide_pool(struct dev_layout *layout, const char *directory, const char *plain,
                        struct error *error)
{
    const struct file_path file = path_with_suffix(directory, POOL_FILE_NAME);
    bool has_file = access(file.text, F_OK) == 0;

    if (!has_file && access(path_with_suffix(directory, POOL_DIRECTORY_NAME).text, F_OK) == 0) {
        snprintf(layout->pool, DEV_PATH_SIZE, "default=%s" POOL_DIRECTORY_NAME, plain);
        return 0;
    }
    snprintf(layout->pool, DEV_PATH_SIZE, "default=disk:%s" POOL_FILE_NAME, plain);
    return has_file ? 0 : make_pool_file(directory, file.text, error);
}

int dev_layout_open(struct dev_layout *layout, const char *directory, struct error *error)
{
    char absolute[PATH_MAX], plain[PATH_MAX];

    layout->lock_fd = layout->directory_fd = -1;
    int r = claim(layout, directory, absolute);
    if (r == 0)
        r = find_usable_name(layout, absolute, plain);
    if (r == -EWOULDBLOCK)
        return error_set(error, -EBUSY,
                         "another `berthctl dev` is running in %s; stop it, or "
                         "choose another --dir",
                         directory);
    if (r < 0)
        return error_set(error, -EIO, "cannot use the directory %s: %s", directory, strerror(-r));

    snprintf(layout->node_state, DEV_PATH_SIZE, "%s/node", absolute);
    snprintf(layout->node_socket, DEV_PATH_SIZE, "%s" SOCKET_NAME, plain);
    /* Clients could not use an alias, so a directory that needs one gets no NBD socket. */
    if (!needs_alias(absolute) && json_text_is_valid(absolute))
        snprintf(layout->nbd_listener, DEV_PATH_SIZE, "unix:%s/nbd.sock", absolute);
    snprintf(layout->api_state, DEV_PATH_SIZE, "%s/api", absolute);
    snprintf(layout->token_file, DEV_PATH_SIZE, "%s/admin.token", absolute);
    return provide_pool(layout, absolute, plain, error);
}

void dev_layout_close(struct dev_layout *layout)
{
    close_fd(&layout->directory_fd);
    close_fd(&layout->lock_fd);
}
