/* An NBD device has one connection, to the first listener that answers. So it has one path. */
#include <stdio.h>
#include <string.h>

#include "host/drivers/nbd_connect.h"
#include "host/drivers/paths.h"

/* A URI's path is the secret export name, so only its authority is shown. */
static void add_listener(char address[PATH_TEXT_SIZE], const char *uri)
{
    char authority[PATH_TEXT_SIZE] = "a Unix socket";
    size_t used = strlen(address);

    sscanf(uri, "nbd://%127[^/]", authority);
    snprintf(address + used, PATH_TEXT_SIZE - used, "%s%s", used ? " or " : "", authority);
}

static unsigned list(const struct attachment *attachment, struct offered_path paths[PATHS_MAX])
{
    const json_t *uri;
    size_t index;

    *paths = (struct offered_path){0};
    json_array_foreach (json_object_get(attachment->details, "uris"), index, uri) {
        if (json_is_string(uri) && !nbd_uri_needs_tls(json_string_value(uri)))
            add_listener(paths->address, json_string_value(uri));
    }
    if (!*paths->address)
        strcpy(paths->address, "listeners with TLS");
    return 1;
}

static unsigned observe(const struct device *device, struct kernel_path paths[PATHS_MAX])
{
    *paths = (struct kernel_path){.is_connected = true}; /* or its IO would have failed */
    block_device_count_bytes(device->disk.sysfs, &paths->read_bytes, &paths->written_bytes);
    return 1;
}

const struct path_operations nbd_path_operations = {list, .observe = observe};
