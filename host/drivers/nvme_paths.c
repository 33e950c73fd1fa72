#include <glob.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/text.h"
#include "host/drivers/nvme_fabrics.h"
#include "host/drivers/paths.h"
#include "host/linux/sysfs.h"

static unsigned list(const struct attachment *attachment, struct offered_path paths[PATHS_MAX])
{
    const json_t *offered = json_object_get(attachment->details, "paths");
    unsigned count = MIN(json_array_size(offered), PATHS_MAX);

    for (unsigned i = 0; i < count; i++) {
        const json_t *path = json_array_get(offered, i);
        snprintf(paths[i].address, PATH_TEXT_SIZE, "%s port %" PRIu64, json_text(path, "address"),
                 json_count(path, "port"));
        paths[i].is_down = !json_is_true(json_object_get(path, "up"));
    }
    return count;
}

static int choose(struct attachment *attachment, unsigned chosen)
{
    json_t *offered = json_object_get(attachment->details, "paths");

    for (size_t i = json_array_size(offered); i-- > 0;) {
        if (i >= PATHS_MAX || !(chosen >> i & 1))
            json_array_remove(offered, i);
    }
    return 0;
}

/* Returns false if the directory is not a controller's. A controller has a disk of its own for the
 * namespace, which is hidden under native multipath. The node gives each connect a new controller
 * ID. */
static bool observe_controller(const char *directory, struct kernel_path *path)
{
    AUTO(globfree) glob_t disks = {0};
    char pattern[PATH_MAX], state[32], key[16];

    if (sysfs_read(directory, "state", state, sizeof(state)) < 0)
        return false;
    *path = (struct kernel_path){.is_connected = text_equals(state, "live")};
    sysfs_read(directory, "address", path->addresses, PATH_TEXT_SIZE);
    path->has_tls = sysfs_read(directory, "tls_key", key, sizeof(key)) == 0 && *key;
    sysfs_read_counts(directory, "cntlid", &path->connection, 1);
    snprintf(pattern, sizeof(pattern), "%s/nvme*n*", directory);
    if (glob(pattern, 0, NULL, &disks) == 0)
        block_device_count_bytes(disks.gl_pathv[0], &path->read_bytes, &path->written_bytes);
    return true;
}

static unsigned observe(const struct device *device, struct kernel_path paths[PATHS_MAX])
{
    AUTO(globfree) glob_t found = {0};
    unsigned count = 0;

    nvme_list_controllers(device, &found);
    for (size_t i = 0; i < found.gl_pathc && count < PATHS_MAX; i++)
        count += observe_controller(found.gl_pathv[i], &paths[count]);
    return count;
}

const struct path_operations nvme_path_operations = {list, choose, .observe = observe};
