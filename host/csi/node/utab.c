#include "host/csi/node/utab.h"

#include <errno.h>
#include <libmount/libmount.h>
#include <string.h>

#include "common/log.h"

/* Pass `path` to remove an entry, or `mount` to add one. */
static int update_table(const char *path, struct libmnt_fs *mount)
{
    struct libmnt_update *update = mnt_new_update();
    int r = update ? mnt_update_set_fs(update, 0, path, mount) ?: mnt_update_table(update, NULL)
                   : -ENOMEM;

    mnt_free_update(update);
    return r;
}

static int add_entry(struct libmnt_fs *mount)
{
    struct libmnt_fs *entry = mnt_new_fs();
    int r = mnt_fs_set_source(entry, mnt_fs_get_source(mount))
                ?: mnt_fs_set_target(entry, mnt_fs_get_target(mount))
                ?: mnt_fs_set_options(entry, "_netdev")
                ?: update_table(NULL, entry);

    mnt_unref_fs(entry);
    return r;
}

void utab_remember(const char *path)
{
    struct libmnt_table *table = mnt_new_table();
    int r = table ? mnt_table_parse_mtab(table, NULL) : -ENOMEM;
    struct libmnt_fs *mount = r < 0 ? NULL : mnt_table_find_target(table, path, MNT_ITER_BACKWARD);

    if (mount && mnt_fs_get_option(mount, "_netdev", NULL, NULL) != 0)
        r = add_entry(mount);
    mnt_unref_table(table);
    if (r < 0)
        log_warning("cannot give %s _netdev in /run/mount/utab, so a shutdown may hang: %s", path,
                    strerror(-r));
}

void utab_forget(const char *path)
{
    update_table(path, NULL);
}
