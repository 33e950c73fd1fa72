#include "host/drivers/driver.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "model/nvme_names.h"

const struct device_driver *const device_drivers[] = {&rnbd_driver, &nvme_driver, &nbd_driver,
                                                      NULL};

const struct host_protocol host_protocols[PROTOCOL_COUNT] = {
    [PROTOCOL_RNBD] = {"rnbd", &rnbd_driver, .module = "rnbd_client"},
    [PROTOCOL_NVME_RDMA] = {NVME_PROTOCOL_NAME, &nvme_driver, .module = "nvme_rdma",
                            .transport = "rdma", .transport_title = "RDMA"},
    [PROTOCOL_NVME_TCP] = {NVME_TCP_PROTOCOL_NAME, &nvme_driver, .module = "nvme_tcp",
                           .transport = "tcp", .transport_title = "TCP", .is_over_tcp = true},
    [PROTOCOL_NBD] = {"nbd", &nbd_driver, .module = "nbd"},
};

const struct host_protocol *protocol_named(const char *name)
{
    for (size_t i = 0; i < PROTOCOL_COUNT; i++) {
        if (strcmp(host_protocols[i].name, name ?: DEFAULT_PROTOCOL) == 0)
            return &host_protocols[i];
    }
    return NULL;
}

bool protocol_is_auto(const char *name)
{
    return name && strcmp(name, AUTO_PROTOCOL) == 0;
}

int protocol_require(const char *name, const struct host_protocol **protocol,
                     struct client_error *error)
{
    char known[PROTOCOL_LIST_SIZE];

    *protocol = protocol_named(name);
    if (*protocol)
        return 0;
    return client_fail(
        error, -EINVAL,
        "the protocol '%.64s' is none of %s, which are all that this release of Berth knows", name,
        protocol_list(known, ", ", " and "));
}

const char *protocol_list(char text[PROTOCOL_LIST_SIZE], const char *separator,
                          const char *last_separator)
{
    *text = '\0';
    for (size_t i = 0; i < PROTOCOL_COUNT; i++) {
        const char *before = i + 1 < PROTOCOL_COUNT ? separator : last_separator;
        size_t used = strlen(text);
        snprintf(text + used, PROTOCOL_LIST_SIZE - used, "%s%s", i ? before : "",
                 host_protocols[i].name);
    }
    return text;
}

const struct device_driver *driver_of(const json_t *attachment)
{
    const struct host_protocol *protocol = protocol_named(json_text(attachment, "protocol"));

    return protocol ? protocol->driver : NULL;
}

int device_find(const char *id, struct session_filter filter, struct device *device,
                struct error *error)
{
    for_each_driver (driver) {
        int r = driver->find(id, filter, device, error);
        device->driver = driver;
        if (r != 0)
            return r;
    }
    return 0;
}

bool device_under_multipath(const struct multipath *multipath, struct device *device)
{
    struct block_device disk;

    if (block_device_init_by_number(&disk, multipath->path) < 0)
        return false;
    for_each_driver (driver) {
        if (driver->inspect(&disk, multipath->attachment_id, device)) {
            device->driver = driver;
            return true;
        }
    }
    return false;
}

bool device_passes(const struct device *device, struct session_filter filter)
{
    return (!filter.in_session || strstr(device->session, filter.in_session)) &&
           (!filter.not_in_session || !strstr(device->session, filter.not_in_session));
}
