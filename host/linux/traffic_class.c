#include "host/linux/traffic_class.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/macros.h"
#include "common/units.h"
#include "host/linux/modprobe.h"
#include "host/linux/sysfs.h"

#define CONFIGFS "/sys/kernel/config"
#define CM_DIRECTORY CONFIGFS "/rdma_cm"

enum {
    TRIES_MAX = 8,
    VALUE_SIZE = 8,
};

int traffic_class_parse(const char *text, struct traffic_class *class, struct error *error)
{
    uint64_t tos = 0;

    if (text && parse_count(text, 0, UINT8_MAX, &tos) < 0)
        return error_set(error, -EINVAL, "'%s' is not a traffic class from 0 to 255", text);
    *class = (struct traffic_class){text != NULL, tos};
    return 0;
}

/* The kernel shows a device's settings only in a directory that we have to make. They outlast the
 * directory, which would keep rdma_cm from being unloaded, so it is removed again. */
static int access_once(const struct rdma_port *port, char value[VALUE_SIZE], bool writes)
{
    char directory[PATH_MAX], name[64];
    int r = path_join(directory, CM_DIRECTORY, port->device);

    if (r < 0)
        return r;
    bool is_ours = mkdir(directory, 0755) == 0;
    if (!is_ours && errno != EEXIST)
        return -errno;
    snprintf(name, sizeof(name), "ports/%u/default_roce_tos", port->number);
    r = writes ? sysfs_write(directory, name, value)
               : sysfs_read(directory, name, value, VALUE_SIZE);
    if (is_ours)
        rmdir(directory);
    return r;
}

static int access_default(const struct rdma_port *port, char value[VALUE_SIZE], bool writes,
                          struct error *error)
{
    int r = -ENOENT;

    if (access(CM_DIRECTORY, F_OK) < 0)
        return error_set(error, -EIO,
                         "there is no " CM_DIRECTORY "; run `modprobe rdma_cm` and `mount -t "
                         "configfs none " CONFIGFS "`");
    /* Another thread or program may remove its directory while we use it. */
    for (unsigned i = 0; i < TRIES_MAX && (r == -ENOENT || r == -ENODEV); i++)
        r = access_once(port, value, writes);
    return r < 0 ? error_set(error, -EIO, "default_roce_tos of %s/%u in " CM_DIRECTORY ": %s",
                             port->device, port->number, strerror(-r))
                 : 0;
}

int traffic_class_read_default(const struct rdma_port *port, struct traffic_class *class,
                               struct error *error)
{
    char value[VALUE_SIZE];

    return access_default(port, value, false, error) ?: traffic_class_parse(value, class, error);
}

int traffic_class_make_default(struct traffic_class class, struct error *error)
{
    AUTO(globfree) glob_t directories = {0};
    char value[VALUE_SIZE];
    int failure = 0;

    if (!class.is_set)
        return 0;
    snprintf(value, sizeof(value), "%u", class.tos);
    rdma_ports_find(&directories);
    for (size_t i = 0; i < directories.gl_pathc; i++) {
        const struct rdma_port port = rdma_port_at(directories.gl_pathv[i]);
        if (port.fabric != RDMA_FABRIC_ROCE)
            continue;
        modprobe("rdma_cm", "/sys/module/rdma_cm");
        failure = access_default(&port, value, true, error) ?: failure;
    }
    return failure;
}
