#include <stdio.h>
#include <string.h>

#include "common/text.h"
#include "host/drivers/paths.h"
#include "host/drivers/rnbd_sysfs.h"
#include "host/linux/sysfs.h"

#define PATH_KEY "path="
#define PORT_KEY "dest_port="

/* Moves `word` to the next word of a map_device line, and gives its length. Start with a length of
 * 0. */
static bool next_word(const char **word, int *length)
{
    *word += *length;
    *word += strspn(*word, " ");
    *length = strcspn(*word, " ");
    return *length > 0;
}

/* The API leaves paths that are down out of the line. */
static unsigned list(const struct attachment *attachment, struct offered_path paths[PATHS_MAX])
{
    const char *word = json_text(attachment->details, "map_device");
    unsigned long port = 0;
    unsigned count = 0;

    for (int length = 0; count < PATHS_MAX && next_word(&word, &length);) {
        if (text_starts_with(word, PORT_KEY))
            port = strtoul(word + strlen(PORT_KEY), NULL, 10);
        if (!text_starts_with(word, PATH_KEY))
            continue;
        paths[count] = (struct offered_path){0};
        snprintf(paths[count++].address, PATH_TEXT_SIZE, "%.*s port %lu",
                 length - (int)strlen(PATH_KEY), word + strlen(PATH_KEY), port);
    }
    return count;
}

/* A dest_port without a path after it has no effect, so those all stay. */
static int choose(struct attachment *attachment, unsigned chosen)
{
    const char *word = json_text(attachment->details, "map_device");
    char *line = malloc(strlen(word) + 1);
    size_t used = 0;

    if (!line)
        return -ENOMEM;
    for (int length = 0; next_word(&word, &length);) {
        bool is_path = text_starts_with(word, PATH_KEY);
        if (!is_path || chosen & 1)
            used += sprintf(line + used, "%s%.*s", used ? " " : "", length, word);
        chosen >>= is_path;
    }
    int r =
        json_object_set_new((json_t *)attachment->details, "map_device", json_stringn(line, used));
    free(line);
    return r < 0 ? -ENOMEM : 0;
}

/* The kernel counts the reads, their bytes, the writes and their bytes. */
static void observe_path(const char *directory, struct kernel_path *path)
{
    char device[64] = "", port[16] = "";
    uint64_t counts[4];

    *path = (struct kernel_path){.is_connected = rnbd_path_is_connected(directory)};
    TEXT_SET(path->addresses, basename(directory));
    sysfs_read(directory, "hca_name", device, sizeof(device));
    sysfs_read(directory, "hca_port", port, sizeof(port));
    snprintf(path->rdma_port, PATH_TEXT_SIZE, "%s/%s", device, port);
    sysfs_read_counts(directory, "stats/reconnects", &path->connection, 1);
    sysfs_read_counts(directory, "stats/rdma", counts, ARRAY_COUNT(counts));
    path->read_bytes = counts[1];
    path->written_bytes = counts[3];
}

static unsigned observe(const struct device *device, struct kernel_path paths[PATHS_MAX])
{
    AUTO(globfree) glob_t found = {0};

    rnbd_list_paths(device->session, &found);
    unsigned count = MIN(found.gl_pathc, PATHS_MAX);
    for (unsigned i = 0; i < count; i++)
        observe_path(found.gl_pathv[i], &paths[i]);
    return count;
}

static void abandon(const struct device *device)
{
    rnbd_disconnect(device->session);
}

const struct path_operations rnbd_path_operations = {list, choose, observe, abandon};
