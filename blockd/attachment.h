/* The one way from a front end to a volume. Access modes, bounds, the order of writes, durability
 * and fencing are decided here, whatever the protocol. */
#pragma once

#include <stdatomic.h>

#include "blockd/store/store.h"
#include "common/id.h"
#include "common/latch.h"
#include "common/mailbox.h"

enum access_mode {
    ACCESS_READ_ONLY,
    ACCESS_READ_WRITE,
    ACCESS_MIGRATION, /* may write beside one other writer */
};

/* A volume that is in use. Its attachments may be on different workers. */
struct volume {
    char id[ID_SIZE];
    uint64_t size_bytes;
    uint32_t block_bytes;
    bool write_back; /* as its pool is configured now */
    struct store *store;
    atomic_bool failed; /* it could not be opened, or may have lost writes */

    /* Under the node's lock. */
    unsigned users;
    bool lost_writes; /* it had failed when its store was closed */
};

struct attachment {
    char id[ID_SIZE];
    struct session *session;
    struct volume *volume;
    uint32_t device_id;
    enum access_mode mode;
    bool write_back; /* its client flushes, so only writes with FUA have to be durable */

    /* Owned by the session's worker. */
    struct ring *ring;
    struct attachment *next_in_bucket;
    struct list users;
    uint64_t change_count; /* kept by its users */
    struct list ordered;   /* unfinished IO that others may have to follow, oldest first */
    unsigned waiting;      /* those that have not started */
    unsigned unfinished;   /* IO of any kind */
    bool fenced;
    bool has_logged_failure;

    /* Between a control thread and that worker. */
    struct letter enable_letter, fence_letter;
    struct latch enabled, quiet;
    bool fence_sent; /* under the node's lock */
};

/* A connection that is tied to one attachment, and holds on to it between requests. */
struct attachment_user {
    /* Both run on the worker. Once it is evicted, it must not touch `attachment` again, but its IO
     * still completes. */
    void (*joined)(struct attachment_user *user);
    void (*evicted)(struct attachment_user *user);

    /* Set by session_join(). */
    struct attachment *attachment;
    struct ring *ring;
    struct letter letter;
    struct list link;
    uint64_t seen_changes; /* differs from `change_count` once another user has changed data */
};

struct io {
    /* The front end sets `op`, the range, `data` and the flags. */
    struct store_io request;
    /* May run inside attachment_submit(). The status is 0, -EINVAL (a bad range), -EROFS, -ENOSPC,
     * or -EREMOTEIO for any failure of the store: dm-multipath would retry -EIO. */
    void (*done)(struct io *io, int status);

    /* For the attachment. */
    struct attachment *attachment;
    struct list link;
    unsigned blockers;
};

/* These run on the session's worker. */

void attachment_submit(struct attachment *attachment, struct io *io);

/* Harmless after an eviction. */
void attachment_leave(struct attachment_user *user);

/* Call it once no front end can find the attachment any more. Evicts its users, and opens `quiet`
 * when no IO is left. */
void attachment_fence(struct attachment *attachment);
