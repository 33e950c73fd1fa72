/* Listing the images of a pool. */
#include <stdlib.h>
#include <string.h>

#include "blockd/store/ceph/internal.h"

struct images {
    rbd_image_spec_t *all;
    size_t count;
};

static void images_done(struct images *images)
{
    ceph.rbd_image_spec_list_cleanup(images->all, images->count);
    free(images->all);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const rbd_image_spec_t *)a)->name, ((const rbd_image_spec_t *)b)->name);
}

static int read_images(struct ceph_connection *connection, struct images *images)
{
    size_t count = 1024;
    int r;

    do {
        free(images->all);
        count += count / 8;
        images->all = calloc(count, sizeof(*images->all));
        r = images->all ? ceph.rbd_list2(connection->io, images->all, &count) : -ENOMEM;
    } while (r == -ERANGE);
    if (r < 0)
        return r;
    images->count = count;
    qsort(images->all, count, sizeof(*images->all), compare_names);
    return ceph_require_pool(connection);
}

int ceph_list_names(struct pool *pool, const char *after_id, struct pool_entry *entries,
                    size_t capacity)
{
    AUTO(ceph_connection_put) struct ceph_connection *connection = NULL;
    AUTO(images_done) struct images images = {0};
    int r =
        ceph_connection_get(ceph_pool_of(pool), &connection) ?: read_images(connection, &images);
    size_t count = 0;

    for (size_t i = 0; r == 0 && i < images.count; i++) {
        char id[ID_SIZE];
        const char *suffix = pool_split_own_name(images.all[i].name, id);

        if (!suffix || strcmp(id, after_id) <= 0)
            continue;
        struct pool_entry *entry = pool_entry_for(id, entries, &count, capacity);
        if (!entry)
            break;
        *(*suffix ? &entry->has_uncommitted_copy : &entry->has_data) = true;
    }
    return r ?: (int)count;
}
