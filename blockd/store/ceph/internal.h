/* What the parts of a pool in Ceph share. Each volume and snapshot is an RBD image named by its ID.
 *
 * Beside each lies a record of which node owns it, with which term, and from which address that
 * node is acting on it now. A node that takes it over blocklists that address first. RBD's own lock
 * could not do this alone: it does not cover renames and removals, and says nothing of who may
 * break it. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "blockd/store/ceph/library.h"
#include "blockd/store/ceph/type.h"
#include "blockd/store/entries.h"
#include "blockd/store/extent_thread.h"
#include "common/list.h"
#include "common/lock.h"

enum {
    CEPH_ADDRESS_SIZE = 128,
    CEPH_NAME_SIZE = 64,
    CEPH_VALUE_SIZE = 256,
    CEPH_BLOCKLISTED_REMEMBERED = 16,
    CEPH_OBJECT_ORDER = 22,
};

#define CEPH_OBJECT_BYTES (UINT64_C(1) << CEPH_OBJECT_ORDER)
#define CEPH_OBJECT_MAP_FEATURES (RBD_FEATURE_OBJECT_MAP | RBD_FEATURE_FAST_DIFF)

enum ceph_fullness {
    CEPH_HAS_ROOM,
    CEPH_OVER_QUOTA,
    CEPH_DISKS_FULL,
};

/* What a blocklisted client gets for every request. */
#define CEPH_BLOCKLISTED (-ESHUTDOWN)

/* One connection to Ceph. Once it has been blocklisted, only a new one helps. */
struct ceph_connection {
    atomic_uint references;
    rados_t cluster;
    rados_ioctx_t io;
    char address[CEPH_ADDRESS_SIZE];
    atomic_bool is_blocklisted;
    rados_completion_t trash_creation; /* the keeper's; NULL until it has begun */
};

struct ceph_pool {
    struct pool pool;
    const struct pool_config *config;
    const char *node_id;
    struct extent_thread *extent_thread;
    pthread_t
        health_thread; /* looks at Ceph, reconnects, and opens the volumes that wait for that */
    bool has_health_thread;
    _Atomic enum ceph_fullness fullness; /* of the pool that has the data */

    pthread_mutex_t lock; /* never held across a call to Ceph */
    pthread_cond_t changed;
    bool is_closing;
    struct ceph_connection *connection; /* NULL while there is none */
    uint64_t waiting_since_ms;          /* 0 unless the keeper is waiting for the OSDs */
    bool is_measured;
    struct pool_space space;
    char blocklisted[CEPH_BLOCKLISTED_REMEMBERED][CEPH_ADDRESS_SIZE];
    size_t blocklisted_count;
    unsigned acquirer_count, opener_count; /* threads that may be waiting for Ceph */
    uint64_t no_wait_until_ms;             /* after an open has been slow, none is waited for */
    struct list ownerships, volumes, flattenings;
};

static inline struct ceph_pool *ceph_pool_of(struct pool *pool)
{
    return CONTAINER_OF(pool, struct ceph_pool, pool);
}

/* Holds the lock to the end of the scope. */
#define CEPH_LOCKED(which) LOCKED(&(which)->lock)

/* link.c */

/* It needs only the monitors, and gives up after 10 s. */
int ceph_connect(struct ceph_pool *pool, struct error *error);

/* Connects unless it has a good link, and takes the pool's measure. For one thread at a time. */
int ceph_check_health(struct ceph_pool *pool, struct error *error);

/* With the lock held. Without an answer for some time, calls would only hang. */
bool ceph_answers_locked(const struct ceph_pool *pool);

/* Gives a reference, or -ENOLINK. The second is for AUTO(), and accepts NULL. */
int ceph_connection_get(struct ceph_pool *pool, struct ceph_connection **connection);
void ceph_connection_put(struct ceph_connection **connection);

/* -ENOLINK if the pool has been deleted. Ceph then says of everything in it that it is missing. */
int ceph_require_pool(struct ceph_connection *connection);

/* Once this has returned, nothing that the address sends can overtake what this link does. */
int ceph_blocklist(struct ceph_pool *pool, struct ceph_connection *connection, const char *address);

/* settings.c */

/* Call it before connecting. */
int ceph_settings_apply(rados_t cluster, struct error *error);

/* The caller destroys them. */
rbd_image_options_t ceph_settings_for_new_image(void);

/* Stores the settings in the image. Returns 1 if that has changed any. */
int ceph_settings_pin(rbd_image_t image, const char *id);

/* The value that holds for the pool, wherever it has been set. */
int ceph_settings_read(struct ceph_connection *connection, const char *name,
                       char value[CEPH_VALUE_SIZE]);

/* space.c. It also sets the pool's fullness. Without an answer, both stay as they are. */
void ceph_space_read(struct ceph_pool *pool, struct ceph_connection *connection,
                     const char *data_pool, struct pool_space *space);

/* image.c: images by name, whoever owns them. */

struct ceph_name {
    char text[CEPH_NAME_SIZE];
};

struct ceph_name ceph_name_of(const struct ceph_pool *pool, const char *id, const char *suffix);

/* For AUTO(); accepts NULL. */
void ceph_image_close(rbd_image_t *image);

/* -ENOENT if there is none. The size may be NULL. */
int ceph_image_find(struct ceph_connection *connection, const char *name, uint64_t *size_bytes);

int ceph_image_create(struct ceph_connection *connection, const char *name, uint64_t size_bytes);
int ceph_image_grow(rbd_image_t image, uint64_t size_bytes);

/* The clone is the source at one instant, and stays whole whatever becomes of that. */
int ceph_image_clone(struct ceph_connection *connection, rbd_image_t source,
                     const char *source_name, const char *name);

/* Removes the snapshot that a clone is made from, if a crash has left it. */
int ceph_image_drop_clone_snapshot(rbd_image_t image);

/* Those that RBD keeps hidden for clones count. True if it cannot tell. */
bool ceph_image_has_snapshots(rbd_image_t image);

/* Returns 1 if it is a clone that has not been flattened. */
int ceph_image_has_parent(rbd_image_t image);

/* How many ancestors a read may have to go through, up to `most`. */
int ceph_image_depth(struct ceph_connection *connection, rbd_image_t image, int most);

/* trash.c */

/* All three succeed if the first image is missing. The first may leave it in the trash. */
int ceph_image_free_name(struct ceph_connection *connection, const char *name);
int ceph_image_remove(struct ceph_connection *connection, const char *name);
int ceph_image_replace(struct ceph_connection *connection, const char *from, const char *to);

/* tenure.c: this node's acting on one ID, which all who do so at a time share. */

struct ceph_ownership {
    struct ceph_pool *pool;
    char id[ID_SIZE];
    struct ceph_connection *connection;
    rbd_image_t image;   /* NULL until ceph_ownership_open_image() */
    bool removes_record; /* the record is to go too */

    struct list member;
    unsigned references;
    bool is_busy;
};

/* STORE_TAKEN_OVER unless the ID is this node's, nobody's, or another's with a lower term. */
int ceph_ownership_acquire(struct ceph_pool *pool, const char *id, uint64_t term,
                           struct ceph_ownership **ownership);

/* Opens the image, and takes its lock for good: a request for it is refused. */
int ceph_ownership_open_image(struct ceph_ownership *ownership);

/* For AUTO(); accepts NULL. The last gives up the lock, and the address in the record. */
void ceph_ownership_release(struct ceph_ownership **ownership);

/* volume.c */
int ceph_volume_open(struct pool *pool, const struct volume_shape *volume, uint32_t block_bytes,
                     struct store **store);

/* Begins to open, or to close, those that have been waiting for Ceph. */
void ceph_volumes_reopen(struct ceph_pool *pool);

/* Closes those that still wait to be, once the keeper has ended. */
void ceph_volumes_free_all(struct ceph_pool *pool);

/* After an image has grown, so that those that have it open know how large it has to be. */
void ceph_volumes_note_growth(struct ceph_pool *pool, const struct volume_shape *shape);

/* fill.c */
int ceph_prepare_copy(struct pool *pool, const struct copy_request *request, uint64_t deadline_ms,
                      unsigned *percent);
int ceph_commit_copy(struct pool *pool, const char *target_id);
void ceph_abort_copies(struct pool *pool, const char *target_id);
void ceph_cancel_flattenings(struct pool *pool, const char *target_id);

/* list.c. As the pool's `list`, but without sizes, each of which takes a request. */
int ceph_list_names(struct pool *pool, const char *after_id, struct pool_entry *entries,
                    size_t capacity);
