#include "cli/dev_layout.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

#include "common/file.h"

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

static int place_socket(struct dev_layout *layout, const char *directory)
{
    size_t length = snprintf(layout->node_socket, DEV_PATH_SIZE, "%s/node.sock", directory);

    if (length < sizeof((struct sockaddr_un){0}.sun_path))
        return 0;
    /* The same file by a short name, valid here and in the children. */
    layout->directory_fd = open(directory, O_RDONLY | O_DIRECTORY);
    if (layout->directory_fd < 0)
        return -errno;
    snprintf(layout->node_socket, DEV_PATH_SIZE, "/proc/self/fd/%d/node.sock",
             layout->directory_fd);
    return 0;
}

int dev_layout_open(struct dev_layout *layout, const char *directory, struct error *error)
{
    char absolute[PATH_MAX];

    layout->lock_fd = layout->directory_fd = -1;
    int r = claim(layout, directory, absolute);
    if (r == 0)
        r = place_socket(layout, absolute);
    if (r == -EWOULDBLOCK)
        return error_set(error, -EBUSY,
                         "another `berthctl dev` is running in %s; stop it, or "
                         "choose another --dir",
                         directory);
    if (r < 0)
        return error_set(error, -EIO, "cannot use the directory %s: %s", directory, strerror(-r));

    snprintf(layout->node_state, DEV_PATH_SIZE, "%s/node", absolute);
    snprintf(layout->pool, DEV_PATH_SIZE, "default=%s/pool", absolute);
    snprintf(layout->api_state, DEV_PATH_SIZE, "%s/api", absolute);
    snprintf(layout->token_file, DEV_PATH_SIZE, "%s/admin.token", absolute);
    return 0;
}

void dev_layout_close(struct dev_layout *layout)
{
    close_fd(&layout->directory_fd);
    close_fd(&layout->lock_fd);
}
