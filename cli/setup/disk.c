#include "cli/setup/disk.h"

#include <glob.h>
#include <string.h>

#include "cli/disk/format.h"
#include "cli/disk/node_user.h"
#include "cli/disk/offline.h"
#include "cli/disk/path.h"
#include "cli/doctor/checks.h"
#include "cli/output/terminal.h"
#include "cli/setup/device_access.h"
#include "common/text.h"

#define BY_ID "/dev/disk/by-id/"

/* LVM's link comes from what is on the device, and goes when that is erased. */
static bool is_lasting_link(const char *link, const char *device)
{
    return is_same_disk(link, device) && device_path_is_plain(link) &&
           !text_starts_with(link, BY_ID "lvm-pv-uuid-");
}

/* The kernel's names, such as /dev/sdb, can go to another disk at the next boot. */
static bool find_lasting_name(const char *device, char name[PATH_MAX])
{
    AUTO(globfree) glob_t links = {0};

    if (text_starts_with(device, BY_ID) && is_lasting_link(device, device))
        return snprintf(name, PATH_MAX, "%s", device) > 0;
    /* The best come first. A model with a serial number can stand for several NVMe namespaces. */
    for (const char *const *pattern =
             LIST(BY_ID "[dm][md]-uuid-*", BY_ID "wwn-*", BY_ID "nvme-eui.*", BY_ID "nvme-uuid.*",
                  BY_ID "*", "/dev/disk/by-partuuid/*", "/dev/disk/by-path/*");
         *pattern; pattern++)
        glob(*pattern, links.gl_pathc ? GLOB_APPEND : 0, NULL, &links);
    for (size_t i = 0; i < links.gl_pathc; i++) {
        if (is_lasting_link(links.gl_pathv[i], device))
            return snprintf(name, PATH_MAX, "%s", links.gl_pathv[i]) > 0;
    }
    return false;
}

static int locate_device(struct pool_setting *pool, const char *path, struct error *error)
{
    if (find_lasting_name(path, pool->location) || device_path_is_plain(pool->location))
        return 0;
    return error_set(error, -EINVAL, "name the device by its path in /dev, and not as %s", path);
}

static int check_file_path(const char *path, const struct setup *setup)
{
    if (strchr(path, ','))
        return error_set(setup->error, -EINVAL, "a pool's path cannot have a comma, as %s has",
                         path);
    if (setup->is_live && is_closed_to_node(path))
        return error_set(setup->error, -EINVAL,
                         "%s is closed to " NODE_USER "; " CHOOSE_ANOTHER_POOL, path);
    return 0;
}

static int locate(struct pool_setting *pool, const char *path, const struct setup *setup)
{
    struct error *error = setup->error;
    int r = require_device_or_file(path, error);

    if (r == -ENOENT)
        return error_set(error, r, "%s; `berthctl pool format --size` makes a pool in a new file",
                         error->text);
    if (r < 0 || !realpath(path, pool->location))
        return r ?: error_set(error, -errno, "cannot find %s: %m", path);
    return pool_setting_is_device(pool) ? locate_device(pool, path, error)
                                        : check_file_path(pool->location, setup);
}

struct comparison {
    const struct pool_setting *wanted;
    struct pool_setting same_name, same_disk; /* without a name if there is none */
};

static int compare(void *context, const struct config_entry *entry, UNUSED struct error *error)
{
    struct comparison *found = context;
    struct pool_setting pool;

    if (!text_equals(entry->key, "pool") || !pool_setting_parse(entry->value, &pool))
        return 0;
    if (text_equals(pool.name, found->wanted->name))
        found->same_name = pool;
    if (pool.kind == POOL_ON_DISK && is_same_disk(pool.location, found->wanted->location))
        found->same_disk = pool;
    return 0;
}

static int compare_with_config(struct new_disk *disk, const char *path, const struct setup *setup)
{
    struct comparison found = {.wanted = &disk->pool};
    int r = config_file_read(setup_path(setup, "blockd.conf").text, compare, &found, setup->error);

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    disk->is_configured = *found.same_disk.name;
    if (disk->is_configured && !text_equals(found.same_disk.name, disk->pool.name))
        return error_set(setup->error, -EEXIST, "%s is the pool %s already", path,
                         found.same_disk.name);
    if (!disk->is_configured && *found.same_name.name && !setup->may_replace)
        return error_set(setup->error, -EEXIST,
                         "the pool %s is in %s; add the disk under another name with --disk "
                         "NAME=%s, or pass --force to leave that pool and its volumes behind",
                         disk->pool.name, found.same_name.location, path);
    return 0;
}

int new_disk_examine(struct new_disk *disk, const char *value, const struct setup *setup)
{
    size_t length = strcspn(value, "=/");
    const char *path = value[length] == '=' ? value + length + 1 : value;

    *disk = (struct new_disk){.pool = {POOL_ON_DISK, .name = "default"}};
    if (path != value)
        snprintf(disk->pool.name, sizeof(disk->pool.name), "%.*s", (int)length, value);
    return locate(&disk->pool, path, setup) ?: compare_with_config(disk, path, setup);
}

/* Its volumes may be those of another node that reaches the same disk. */
static int take_formatted(const char *path, const struct setup *setup)
{
    AUTO(offline_close) struct offline_pool pool;
    bool has_volumes = false;
    int r = offline_open(&pool, path, DISK_INSPECT, setup->error);

    for (size_t i = 0; !has_volumes && i < pool.object_count; i++)
        has_volumes = id_is_valid(pool.objects[i].name, NULL);
    if (has_volumes && !setup->may_replace)
        return error_set(setup->error, -EEXIST,
                         "%s holds a Berth pool with volumes; --force serves it as it is, and "
                         "`berthctl pool format --force` erases it",
                         path);
    if (r == 0)
        terminal_note("%s holds a pool already, which stays as it is", path);
    return r;
}

/* Something else may have been written over a part of it. */
static int require_sound(const char *path, const struct setup *setup)
{
    AUTO(offline_close) struct offline_pool pool;

    return offline_open(&pool, path, DISK_INSPECT, setup->error);
}

/* A pool that is configured and looks blank may only have lost its start. */
static int provide_pool(const struct new_disk *disk, const struct setup *setup)
{
    const char *path = disk->pool.location;
    enum format_force gentle = disk->is_configured ? FORMAT_NOTHING : FORMAT_BLANK_ONLY;

    if (disk->is_configured && is_locked(path)) {
        terminal_note("%s is in use, and stays as it is", path);
        return 0;
    }
    int r = format_existing(path, setup->may_replace ? FORMAT_ALL_BUT_POOLS : gentle, setup->error);
    if (r == 0)
        terminal_note("formatted %s", path);
    if (r != FORMAT_HOLDS_POOL)
        return r;
    return disk->is_configured ? require_sound(path, setup) : take_formatted(path, setup);
}

static int hand_over_file(const char *path, struct error *error)
{
    int r = give_to_node_user(path, 0600, error);

    if (r == 0 && !node_user_can_open(path))
        return error_set(error, -EACCES, NODE_USER " cannot reach %s; " OPEN_DIRECTORIES, path);
    return r;
}

int new_disk_prepare(const struct new_disk *disk, const struct setup *setup)
{
    const char *path = disk->pool.location;
    int r = provide_pool(disk, setup);

    if (r < 0)
        return r;
    if (!pool_setting_is_device(&disk->pool))
        return setup->is_live ? hand_over_file(path, setup->error) : 0;
    if (!text_starts_with(path, "/dev/disk/"))
        terminal_note("%s has no link in /dev/disk, so see that it keeps its name after a reboot",
                      path);
    return 0;
}
