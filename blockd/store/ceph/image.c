/* RBD images by name. */
#include <stdio.h>
#include <string.h>

#include "blockd/store/ceph/internal.h"
#include "blockd/store/measure.h"

/* The snapshot from which a clone is made. It has this name only during the cloning. Afterwards RBD
 * keeps it hidden for as long as the clone needs it. */
#define CLONE_SNAPSHOT "berth-instant"

/* All nodes use the same volume ID to measure a pool, so that image is named after the node. */
struct ceph_name ceph_name_of(const struct ceph_pool *pool, const char *id, const char *suffix)
{
    struct ceph_name name;

    snprintf(name.text, sizeof(name.text), "%s%s",
             strcmp(id, MEASURE_VOLUME_ID) == 0 ? pool->node_id : id, suffix);
    return name;
}

void ceph_image_close(rbd_image_t *image)
{
    if (*image)
        ceph.rbd_close(*image);
    *image = NULL;
}

int ceph_image_find(struct ceph_connection *connection, const char *name, uint64_t *size_bytes)
{
    AUTO(ceph_image_close) rbd_image_t image = NULL;
    int r = ceph.rbd_open_read_only(connection->io, name, &image, NULL);

    if (r == -ENOENT)
        return ceph_require_pool(connection) ?: r;
    return r < 0 || !size_bytes ? r : ceph.rbd_get_size(image, size_bytes);
}

static void free_options(rbd_image_options_t *options)
{
    ceph.rbd_image_options_destroy(*options);
}

int ceph_image_create(struct ceph_connection *connection, const char *name, uint64_t size_bytes)
{
    AUTO(free_options) rbd_image_options_t options = ceph_settings_for_new_image();

    return ceph.rbd_create4(connection->io, name, size_bytes, options);
}

static int ignore_progress(UNUSED uint64_t done, UNUSED uint64_t total, UNUSED void *context)
{
    return 0;
}

int ceph_image_grow(rbd_image_t image, uint64_t size_bytes)
{
    uint64_t present = 0;
    int r = ceph.rbd_get_size(image, &present);

    return r < 0 || present >= size_bytes
               ? r
               : ceph.rbd_resize2(image, size_bytes, false, ignore_progress, NULL);
}

int ceph_image_drop_clone_snapshot(rbd_image_t image)
{
    int r = ceph.rbd_snap_remove(image, CLONE_SNAPSHOT);

    return r == -ENOENT ? 0 : r;
}

int ceph_image_clone(struct ceph_connection *connection, rbd_image_t source,
                     const char *source_name, const char *name)
{
    AUTO(free_options) rbd_image_options_t options = ceph_settings_for_new_image();

    /* With this format, a parent and its snapshot can be removed before their clones. */
    ceph.rbd_image_options_set_uint64(options, RBD_IMAGE_OPTION_CLONE_FORMAT, 2);
    int r = ceph_image_drop_clone_snapshot(source) ?: ceph.rbd_snap_create(source, CLONE_SNAPSHOT)
                ?: ceph.rbd_clone3(connection->io, source_name, CLONE_SNAPSHOT, connection->io, name, options);
    int dropped = ceph_image_drop_clone_snapshot(source);
    return r ?: dropped;
}

bool ceph_image_has_snapshots(rbd_image_t image)
{
    rbd_snap_info_t end_mark;
    int capacity = 1;

    return ceph.rbd_snap_list(image, &end_mark, &capacity) != 0;
}

int ceph_image_has_parent(rbd_image_t image)
{
    uint64_t shared_bytes = 0;

    return ceph.rbd_get_overlap(image, &shared_bytes) ?: shared_bytes > 0;
}

/* Replaces `*parent`, which may be the image itself. */
static int open_parent(struct ceph_connection *connection, rbd_image_t image, rbd_image_t *parent)
{
    rbd_linked_image_spec_t found;
    rbd_snap_spec_t snapshot;
    int r = ceph.rbd_get_parent(image, &found, &snapshot);

    if (r < 0)
        return r;
    ceph_image_close(parent);
    r = ceph.rbd_open_by_id_read_only(connection->io, found.image_id, parent, NULL);
    ceph.rbd_linked_image_spec_cleanup(&found);
    ceph.rbd_snap_spec_cleanup(&snapshot);
    return r;
}

int ceph_image_depth(struct ceph_connection *connection, rbd_image_t image, int most)
{
    AUTO(ceph_image_close) rbd_image_t ancestor = NULL;
    int depth = 0, r = 0;

    while (depth < most && (r = open_parent(connection, ancestor ?: image, &ancestor)) == 0)
        depth++;
    return r < 0 && r != -ENOENT ? r : depth;
}
