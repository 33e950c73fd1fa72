#include "host/linux/rdma_ports.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/macros.h"
#include "common/text.h"
#include "host/linux/sysfs.h"

void rdma_ports_find(glob_t *directories)
{
    glob(RDMA_DEVICE_DIRECTORY "/*/ports/*", 0, NULL, directories);
}

static bool has_value(const char *directory, const char *name, const char *wanted)
{
    char value[64];

    return sysfs_read(directory, name, value, sizeof(value)) == 0 && text_equals(value, wanted);
}

struct rdma_port rdma_port_at(const char *directory)
{
    const char *device = directory + strlen(RDMA_DEVICE_DIRECTORY "/");
    struct rdma_port port = {.number = strtoul(basename(directory), NULL, 10)};

    snprintf(port.device, sizeof(port.device), "%.*s", (int)strcspn(device, "/"), device);
    if (has_value(directory, "link_layer", "InfiniBand"))
        port.fabric = RDMA_FABRIC_INFINIBAND;
    else if (has_value(directory, "../../node_type", "4: RNIC"))
        port.fabric = RDMA_FABRIC_IWARP;
    else
        port.fabric = RDMA_FABRIC_ROCE;
    port.is_active = has_value(directory, "state", "4: ACTIVE");
    return port;
}

bool rdma_has_active_port(void)
{
    AUTO(globfree) glob_t directories = {0};
    bool has_one = false;

    rdma_ports_find(&directories);
    for (size_t i = 0; !has_one && i < directories.gl_pathc; i++)
        has_one = rdma_port_at(directories.gl_pathv[i]).is_active;
    return has_one;
}

/* sysfs gives each new entry a higher inode number than the one before. */
uint64_t rdma_devices_fingerprint(void)
{
    DIR *devices = opendir(RDMA_DEVICE_DIRECTORY);
    uint64_t fingerprint = 0;

    if (!devices)
        return 0;
    for (const struct dirent *entry; (entry = readdir(devices));)
        fingerprint = fingerprint * 1000003 + entry->d_ino;
    closedir(devices);
    return fingerprint;
}
