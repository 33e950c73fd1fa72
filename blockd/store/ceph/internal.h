/* Declarations shared by the files of the Ceph store. Each volume and snapshot is an RBD image that
 * is named by its ID.
 *
 * Each image has an ownership record: which node owns it, with which term, and from which client
 * address that node is using it now. A node that takes the image over blocklists that address
 * first. RBD's exclusive lock is not enough for this: it does not cover renames and removals, and
 * it does not say who may break it. */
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

/* One connection to Ceph. Once it has been blocklisted, it is useless and has to be replaced. */
struct ceph_connection {
    atomic_uint references;
    rados_t cluster;
    rados_ioctx_t io;
    char address[CEPH_ADDRESS_SIZE];
    atomic_bool is_blocklisted;
    rados_completion_t trash_creation; /* used by the health thread; NULL until begun */
};

struct ceph_pool {
    struct pool pool;
    const struct pool_config *config;
    const char *node_id;
    struct extent_thread *extent_thread;
    pthread_t health_thread; /* checks Ceph, reconnects, and reopens waiting volumes */
    bool has_health_thread;
    _Atomic enum ceph_fullness fullness; /* of the Ceph pool that holds the data */

    pthread_mutex_t lock; /* never held across a call to Ceph */
    pthread_cond_t changed;
    bool is_closing;
    struct ceph_connection *connection; /* NULL while there is none */
    uint64_t waiting_since_ms;          /* 0 unless the health thread is waiting for the OSDs */
    bool is_measured;
    struct pool_space space;
    char blocklisted[CEPH_BLOCKLISTED_REMEMBERED][CEPH_ADDRESS_SIZE];
    size_t blocklisted_count;
    unsigned acquirer_count, opener_count; /* threads that may be waiting for Ceph */
    uint64_t no_wait_until_ms; /* after a slow open, callers do not wait for opens until then */
    struct list ownerships, volumes, flattenings;
};

static inline struct ceph_pool *ceph_pool_of(struct pool *pool)
{
    return CONTAINER_OF(pool, struct ceph_pool, pool);
}

/* Holds the lock to the end of the scope. */
#define CEPH_LOCKED(which) LOCKED(&(which)->lock)

/* connection.c */

/* Needs only the monitors, and gives up after 10 s. */
int ceph_connect(struct ceph_pool *pool, struct error *error);

/* Reconnects if necessary, checks that the OSDs answer, and reads the pool's space. Only one thread
 * may call it at a time. */
int ceph_check_health(struct ceph_pool *pool, struct error *error);

/* False if Ceph has not answered for some time, in which case calls to it would only hang. */
bool ceph_answers_locked(const struct ceph_pool *pool);

/* ceph_connection_get() takes a reference, or returns -ENOLINK. ceph_connection_put() suits AUTO(),
 * and accepts NULL. */
int ceph_connection_get(struct ceph_pool *pool, struct ceph_connection **connection);
void ceph_connection_put(struct ceph_connection **connection);

/* Returns -ENOLINK if the Ceph pool has been deleted. Ceph then reports everything in it as
 * missing, which must not be mistaken for a missing image. */
int ceph_require_pool(struct ceph_connection *connection);

/* After this has returned, no request from `address` can take effect after a request on this
 * connection. */
int ceph_blocklist(struct ceph_pool *pool, struct ceph_connection *connection, const char *address);

/* settings.c */

/* Call it before connecting. */
int ceph_settings_apply(rados_t cluster, struct error *error);

/* The caller destroys the options. */
rbd_image_options_t ceph_settings_for_new_image(void);

/* Stores Berth's settings in the image. Returns 1 if that has changed a value. */
int ceph_settings_pin(rbd_image_t image, const char *id);

/* Reads the value that is in effect for the pool, wherever it has been set. */
int ceph_settings_read(struct ceph_connection *connection, const char *name,
                       char value[CEPH_VALUE_SIZE]);

/* space.c. Also sets the pool's fullness. If Ceph does not answer, the space and the fullness keep
 * their values. */
void ceph_space_read(struct ceph_pool *pool, struct ceph_connection *connection,
                     const char *data_pool, struct pool_space *space);

int ceph_weigh(struct pool *pool, const char *id, struct pool_scales *scales, uint64_t *bytes);

/* image.c: images by name, whoever owns them. */

struct ceph_name {
    char text[CEPH_NAME_SIZE];
};

struct ceph_name ceph_name_of(const struct ceph_pool *pool, const char *id, const char *suffix);

/* For AUTO(); accepts NULL. */
void ceph_image_close(rbd_image_t *image);

/* Returns -ENOENT if there is no such image. `size_bytes` may be NULL. */
int ceph_image_find(struct ceph_connection *connection, const char *name, uint64_t *size_bytes);

int ceph_image_create(struct ceph_connection *connection, const char *name, uint64_t size_bytes);
int ceph_image_grow(rbd_image_t image, uint64_t size_bytes);

/* The clone has the source's contents at one point in time, and stays intact whatever happens to
 * the source. */
int ceph_image_clone(struct ceph_connection *connection, rbd_image_t source,
                     const char *source_name, const char *name);

/* Removes the snapshot that a clone is made from, if a crash has left it. */
int ceph_image_drop_clone_snapshot(rbd_image_t image);

/* Includes the hidden snapshots that RBD keeps for clones. Also returns true if it cannot tell. */
bool ceph_image_has_snapshots(rbd_image_t image);

/* Returns 1 if it is a clone that has not been flattened. */
int ceph_image_has_parent(rbd_image_t image);

/* How many ancestors a read may have to go through, up to `most`. */
int ceph_image_depth(struct ceph_connection *connection, rbd_image_t image, int most);

/* trash.c */

/* All three succeed if the image `name` or `from` does not exist. ceph_image_free_name() may leave
 * the image in the trash. */
int ceph_image_free_name(struct ceph_connection *connection, const char *name);
int ceph_image_remove(struct ceph_connection *connection, const char *name);
int ceph_image_replace(struct ceph_connection *connection, const char *from, const char *to);

/* ownership.c */

struct ceph_ownership {
    struct ceph_pool *pool;
    char id[ID_SIZE];
    struct ceph_connection *connection;
    rbd_image_t image;   /* NULL until ceph_ownership_open_image() */
    bool removes_record; /* the last release deletes the ownership record */

    struct list member;
    unsigned references;
    bool is_busy;
};

/* Enters this node and its address in the ID's ownership record. All threads that use the ID at the
 * same time share one `struct ceph_ownership`. Returns STORE_TAKEN_OVER if another node owns the ID
 * with a term of at least `term`. */
int ceph_ownership_acquire(struct ceph_pool *pool, const char *id, uint64_t term,
                           struct ceph_ownership **ownership);

/* Opens the image, and takes RBD's exclusive lock. Other clients that ask for the lock are
 * refused. */
int ceph_ownership_open_image(struct ceph_ownership *ownership);

/* Suits AUTO(), and accepts NULL. The last release gives up RBD's lock, and clears the address in
 * the record. */
void ceph_ownership_release(struct ceph_ownership **ownership);

/* volume.c */
int ceph_volume_open(struct pool *pool, const struct volume_shape *volume, uint32_t block_bytes,
                     struct store **store);

/* Starts to open or close the volumes that have been waiting for Ceph. */
void ceph_volumes_reopen(struct ceph_pool *pool);

/* Closes the volumes whose closing was deferred. Call it after the health thread has ended. */
void ceph_volumes_free_all(struct ceph_pool *pool);

/* Call this after growing an image, so that its open volumes know what size to expect. */
void ceph_volumes_note_growth(struct ceph_pool *pool, const struct volume_shape *shape);

/* copy.c */
int ceph_prepare_copy(struct pool *pool, const struct copy_request *request, uint64_t deadline_ms,
                      unsigned *percent);
int ceph_commit_copy(struct pool *pool, const char *target_id);
void ceph_abort_copies(struct pool *pool, const char *target_id);
void ceph_cancel_flattenings(struct pool *pool, const char *target_id);

/* list.c. Like the pool's list(), but without the sizes, each of which costs a request. */
int ceph_list_names(struct pool *pool, const char *after_id, struct pool_entry *entries,
                    size_t capacity);
