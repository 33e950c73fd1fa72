/* Declarations shared by the files of the file pool. */
#pragma once

#include <stdatomic.h>

#include "blockd/store/entries.h"
#include "blockd/store/extent_thread.h"

struct file_pool {
    struct pool pool;
    int directory_fd;
    int marker_fd;         /* locked, which keeps a second server out */
    uint32_t direct_bytes; /* the alignment that O_DIRECT needs here; 0 if it is not used */
    uint32_t block_bytes;  /* the filesystem's */
    int probe_fd;          /* the marker again, with O_DIRECT if possible */
    atomic_int failure;    /* of the last probe */
    pthread_mutex_t thick_lock, promises_lock;
    struct list promises;
    _Atomic uint64_t promised_bytes;
    struct extent_thread *extent_thread;
    struct device_queue *queue;
    struct file_prober *prober;
};

static inline struct file_pool *file_pool_of(struct pool *pool)
{
    return CONTAINER_OF(pool, struct file_pool, pool);
}

/* list.c */
int file_list(struct pool *pool, const char *after_id, struct pool_entry *entries, size_t capacity);

/* space.c */

/* Finds out whether the filesystem has reflinks, how large a file can be, and its extents. */
void file_space_probe(struct file_pool *files);
int file_space_measure(struct pool *pool, struct pool_space *space);

/* Returns STORE_DAMAGED if the file is shorter than `bytes`. */
int file_space_require_length(int fd, uint64_t bytes);

/* Works only on a file that is still empty, and is about to get that size. */
void file_space_hint_extents(int fd, uint64_t size_bytes);

/* Never shortens the file, so that a repeat cannot destroy data. A failure leaves it as it was. */
int file_space_extend(struct file_pool *files, int fd, const struct volume_shape *volume);

/* usage.c */
int file_weigh(struct pool *pool, const char *id, struct pool_scales *scales, uint64_t *bytes);

/* How much of the file it shares with others, or a negative errno. */
int64_t file_count_shared(int fd);

/* promises.c */

/* Keeps as much space free as the reflink `fd` shares with the request's thick source. Returns
 * -ENOSPC if the pool cannot spare that. Does nothing if the target has a promise already. */
int file_promise(struct file_pool *files, const struct copy_request *request, int fd);

/* Lowers each promise to what its source still shares. */
void file_settle_promises(struct pool *pool);

/* NULL means all targets. */
void file_end_promise(struct file_pool *files, const char *target_id);

/* release.c */

/* Takes over the descriptor of a file whose deletion is durable, if it is worth freeing in steps.
 */
void file_release(struct copier *copier, int *fd);

/* copy_store.c */

/* Takes over the descriptor if it succeeds. */
int file_copy_store_new(int *fd, struct store **store);

/* copy.c */
int file_open_part(struct pool *pool, const struct volume_shape *target, struct store **store);
int file_open_copy_source(struct pool *pool, const struct copy_request *request,
                          struct store **store, uint64_t *data_bytes);
int file_prepare_copy(struct pool *pool, const struct copy_request *request, uint64_t deadline_ms,
                      unsigned *percent);
int file_commit_copy(struct pool *pool, const char *target_id);
void file_abort_copies(struct pool *pool, const char *target_id);
