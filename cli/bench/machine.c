/* It reads sysfs, since a compute host need not have the providers of rdma-core. */
#include "cli/bench/machine.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "common/file.h"
#include "common/macros.h"
#include "host/linux/sysfs.h"
#include "host/linux/traffic_class.h"

#define DEVICE_OF_PORT "../../"

enum {
    TEXT_SIZE = 128
};

static json_t *text_or_null(const char *directory, const char *name)
{
    char text[TEXT_SIZE];

    return sysfs_read(directory, name, text, sizeof(text)) == 0 && *text ? json_string(text) : NULL;
}

static json_t *count_or_null(const char *directory, const char *name)
{
    uint64_t count;

    return sysfs_read_counts(directory, name, &count, 1) == 0 ? json_integer(count) : NULL;
}

static json_t *driver_of_port(const char *port)
{
    char link[PATH_MAX], target[PATH_MAX] = "";

    if (path_join(link, port, DEVICE_OF_PORT "device/driver") < 0 ||
        readlink(link, target, sizeof(target) - 1) < 0)
        return NULL;
    return json_string(basename(target));
}

/* An Ethernet port's first GID names its interface. InfiniBand's interfaces are below the card, and
 * count their ports from 0. */
static bool find_interface(const char *port, char name[TEXT_SIZE])
{
    AUTO(globfree) glob_t found = {0};
    char pattern[PATH_MAX];
    uint64_t index;

    if (sysfs_read(port, "gid_attrs/ndevs/0", name, TEXT_SIZE) == 0)
        return true;
    if (path_join(pattern, port, DEVICE_OF_PORT "device/net/*") == 0)
        glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (sysfs_read_counts(found.gl_pathv[i], "dev_port", &index, 1) == 0 &&
            index + 1 == strtoull(basename(port), NULL, 10)) {
            snprintf(name, TEXT_SIZE, "%s", basename(found.gl_pathv[i]));
            return true;
        }
    }
    return false;
}

static json_t *default_class_of(const struct rdma_port *port)
{
    struct traffic_class class;
    struct error ignored;

    if (port->fabric != RDMA_FABRIC_ROCE || traffic_class_read_default(port, &class, &ignored) < 0)
        return NULL;
    return json_integer(class.tos);
}

static json_t *describe_port(const char *port)
{
    static const char *const attributes[][2] = {
        {"pci_vendor", DEVICE_OF_PORT "device/vendor"},
        {"pci_device", DEVICE_OF_PORT "device/device"},
        {"board", DEVICE_OF_PORT "board_id"},
        {"firmware", DEVICE_OF_PORT "fw_ver"},
        {"node_type", DEVICE_OF_PORT "node_type"},
        {"link_layer", "link_layer"},
        {"state", "state"},
        {"rate", "rate"},
    };
    const struct rdma_port identity = rdma_port_at(port);
    json_t *object = json_pack(
        "{so so? so?}", "name", json_sprintf("%s/%u", identity.device, identity.number), "driver",
        driver_of_port(port), "default_traffic_class", default_class_of(&identity));
    char interface[TEXT_SIZE], directory[PATH_MAX];
    bool has_interface =
        find_interface(port, interface) && path_join(directory, "/sys/class/net", interface) == 0;

    for (size_t i = 0; i < ARRAY_COUNT(attributes); i++)
        json_object_set_new(object, attributes[i][0],
                            text_or_null(port, attributes[i][1]) ?: json_null());
    json_object_update_new(
        object, json_pack("{ss? so?}", "interface", has_interface ? interface : NULL, "mtu",
                          has_interface ? count_or_null(directory, "mtu") : NULL));
    return object;
}

json_t *machine_describe(void)
{
    AUTO(globfree) glob_t found = {0};
    struct utsname system = {0};
    json_t *ports = json_array();

    uname(&system);
    rdma_ports_find(&found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        json_array_append_new(ports, describe_port(found.gl_pathv[i]));
    return json_pack("{ss ss si sI so}", "kernel", system.release, "architecture", system.machine,
                     "cpus", get_nprocs(), "page_bytes", (json_int_t)sysconf(_SC_PAGESIZE),
                     "rdma_ports", ports);
}
