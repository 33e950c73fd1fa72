/* Removing images. RBD moves each image to its trash, and keeps it there until its last clone has
 * gone. Some pool settings make RBD leave the image there permanently, as if an operator had
 * trashed it. Berth marks such an image as deleted, and removes it as soon as it has no clones. */
#include <stdlib.h>
#include <string.h>

#include "blockd/store/ceph/internal.h"
#include "common/log.h"

#define DELETED_KEY "berth.deleted"

/* An image has snapshots if a crash has left Berth's clone snapshot, or if it has clones and the
 * pool's settings do not let RBD move parents to the trash. */
static int remove_with_snapshots(struct ceph_connection *connection, const char *name)
{
    char keeps_parents[CEPH_VALUE_SIZE];
    rbd_image_t image = NULL;
    int r =
        ceph.rbd_open(connection->io, name, &image, NULL) ?: ceph_image_drop_clone_snapshot(image);

    ceph_image_close(&image);
    r = r ?: ceph.rbd_remove(connection->io, name);
    if (r != -ENOTEMPTY)
        return r;
    r = ceph_settings_read(connection, "rbd_move_parent_to_trash_on_remove", keeps_parents);
    if (r == 0 && strcmp(keeps_parents, "false") == 0)
        return ceph.rbd_trash_move(connection->io, name, 0);
    if (r == 0)
        log_error("%s has snapshots that are not Berth's; remove them with `rbd snap purge`", name);
    return r ?: -ENOTEMPTY;
}

int ceph_image_free_name(struct ceph_connection *connection, const char *name)
{
    int r = ceph.rbd_remove(connection->io, name);

    if (r == -ENOTEMPTY)
        r = remove_with_snapshots(connection, name);
    if (r != -ENOENT)
        return r;
    /* librbd 16 also returns -ENOENT if a full pool has refused the image's entry in the trash. */
    r = ceph_image_find(connection, name, NULL);
    return r == -ENOENT ? 0 : r ?: -ENOSPC;
}

struct trash {
    rbd_trash_image_info_t *entries;
    size_t count;
};

static void trash_done(struct trash *trash)
{
    ceph.rbd_trash_list_cleanup(trash->entries, trash->count);
    free(trash->entries);
}

static int read_trash(struct ceph_connection *connection, struct trash *trash)
{
    size_t count = 1024;
    int r;

    do {
        free(trash->entries);
        count += count / 8;
        trash->entries = calloc(count, sizeof(*trash->entries));
        r = trash->entries ? ceph.rbd_trash_list(connection->io, trash->entries, &count) : -ENOMEM;
    } while (r == -ERANGE);
    trash->count = r < 0 ? 0 : count;
    return r < 0 ? r : 0;
}

static int mark_deleted(struct ceph_connection *connection, const char *image_id)
{
    AUTO(ceph_image_close) rbd_image_t image = NULL;

    return ceph.rbd_open_by_id(connection->io, image_id, &image, NULL) ?: ceph_image_drop_clone_snapshot(image)
               ?: ceph.rbd_metadata_set(image, DELETED_KEY, "1");
}

static bool must_stay(struct ceph_connection *connection, const char *image_id, bool is_marked)
{
    AUTO(ceph_image_close) rbd_image_t image = NULL;
    char value[8];
    size_t length = sizeof(value);
    int r = ceph.rbd_open_by_id_read_only(connection->io, image_id, &image, NULL);

    if (r < 0) /* an interrupted removal leaves an entry that cannot be opened */
        return r != -ENOENT || !is_marked;
    return ceph.rbd_metadata_get(image, DELETED_KEY, value, &length) < 0 ||
           ceph_image_has_snapshots(image);
}

/* Returns 1 if the entry has been removed. A failure is reported only for the image called `name`.
 * Other images are retried with the next removal. */
static int sweep_entry(struct ceph_connection *connection, const rbd_trash_image_info_t *entry,
                       const char *name)
{
    bool is_named = strcmp(entry->name, name) == 0;
    char id[ID_SIZE];

    if (entry->source != RBD_TRASH_IMAGE_SOURCE_USER ||
        (!is_named && !pool_split_name(entry->name, id)))
        return 0;
    int r = is_named ? mark_deleted(connection, entry->id) : 0;
    if (r < 0 && r != -ENOENT)
        return r;
    if (must_stay(connection, entry->id, is_named))
        return 0;
    r = ceph.rbd_trash_remove(connection->io, entry->id, true);
    return r < 0 && r != -ENOENT && is_named ? r : r == 0;
}

/* Returns 1 if an image has been removed. It may have been another image's last clone, so the
 * caller sweeps again. */
static int sweep(struct ceph_connection *connection, const char *name)
{
    AUTO(trash_done) struct trash trash = {0};
    bool has_removed = false;
    int r = read_trash(connection, &trash);

    for (size_t i = 0; r >= 0 && i < trash.count; i++) {
        r = sweep_entry(connection, &trash.entries[i], name);
        has_removed |= r > 0;
    }
    return r < 0 ? r : has_removed;
}

int ceph_image_remove(struct ceph_connection *connection, const char *name)
{
    int r = ceph_image_free_name(connection, name) ?: 1;

    while (r > 0)
        r = sweep(connection, name);
    return r;
}

int ceph_image_replace(struct ceph_connection *connection, const char *from, const char *to)
{
    int r = ceph_image_find(connection, from, NULL);

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    return ceph_image_remove(connection, to) ?: ceph.rbd_rename(connection->io, from, to);
}
