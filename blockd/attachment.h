/* The one way from a front end to a volume. Access modes, bounds, the order of writes, durability,
 * QoS and fencing are decided here, whatever the protocol. */
#pragma once

#include <stdatomic.h>

#include "blockd/io_stats.h"
#include "blockd/overlap_filter.h"
#include "blockd/store/store.h"
#include "blockd/throttle.h"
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
    _Atomic uint64_t size_bytes; /* it only grows */
    uint32_t block_bytes;
    bool thick;
    struct space_account *account; /* its tenant's in its pool; or NULL */
    bool write_back;               /* as its pool is configured now */
    _Atomic(struct store *) store; /* NULL while its pool is missing, or if it cannot be opened */
    atomic_bool lost_writes;       /* set by volume_fail() */
    atomic_bool failed;            /* it refuses all IO */
    atomic_bool needs_stable_buffers; /* its pool's setting, kept while that is missing */
    struct mailbox *alarm;            /* woken when it has lost writes */
    atomic_uint writers;              /* its attachments that are not read-only */
    struct cache_watcher cache_watcher;
    struct qos_volume qos;

    /* Under the node's lock. */
    struct tenant *tenant; /* NULL while it is not in the scheduler */
    struct list tenant_link;
    struct pool_slot *slot;
    struct list attachments;
    struct io_totals past_io[QOS_LANE_COUNT]; /* the IO of attachments that have ended */
    unsigned users;
    bool is_failure_recorded, is_stalled;
};

struct attachment {
    char id[ID_SIZE];
    struct session *session;
    struct volume *volume;
    uint32_t device_id;
    enum access_mode mode;
    bool write_back; /* its client flushes, so only writes with FUA have to be durable */

    /* Owned by the session's worker. */
    struct throttle_port *port;
    struct attachment *next_in_bucket;
    struct list users;
    uint64_t change_count; /* counted by its users, for each IO that changes data */
    struct list ordered;   /* unfinished IO that later IO may have to wait for, oldest first */
    unsigned waiting;      /* how many of `ordered` wait for an earlier IO */
    unsigned unfinished;   /* counts IO of any kind */
    struct list throttled, running_flushes, next_flushes;
    struct overlap_filter overlaps; /* covers the IO in `ordered` */
    struct io_stats stats;
    _Atomic uint64_t sent_to_store, back_from_store; /* any thread may read these */
    unsigned opened_by; /* the number of the session's RNBD client, or 0 */
    bool fenced;
    bool has_logged_failure, has_logged_no_space;

    /* Between a control thread and that worker. */
    struct message enable_message, growth_message, fence_message;
    atomic_bool is_growth_posted;
    struct latch enabled, drained;
    atomic_bool has_moved; /* it was fenced because another node took over, not by a detach */

    /* Under the node's lock. */
    bool fence_sent;
    uint64_t seen_back, stuck_since_ms; /* for noticing stalls; see control/health.c */
    struct list volume_link;
};

/* A connection that is tied to one attachment, and holds on to it between requests. */
struct attachment_user {
    /* Both run on the worker. Once the user has been evicted, it must not touch `attachment` again,
     * but its IO still completes. */
    void (*joined)(struct attachment_user *user);
    void (*evicted)(struct attachment_user *user);

    /* Set by session_join(). */
    struct attachment *attachment;
    struct ring *ring;
    struct message message;
    struct list link;
    uint64_t seen_changes; /* differs from `change_count` once another user has changed data */
};

enum io_space {
    IO_HAS_NO_CLAIM,
    IO_ASKS_FOR_SPACE,
    IO_NEEDS_NO_SPACE,
    IO_HAS_CLAIM,
} __attribute__((packed));

struct io {
    /* The front end sets `op`, the range, `data` and the flags. */
    struct store_io request;
    /* May run inside attachment_submit(). The status is 0, -EINVAL (a bad range), -EROFS, -ENOSPC,
     * -EREMOTEIO or -EIO. Any failure of the store gives -EREMOTEIO, because dm-multipath would
     * retry -EIO. So -EIO is only for a volume that another node serves now, or whose pool may yet
     * come back. */
    void (*done)(struct io *io, int status);

    /* Private to attachment.c, io_slices.c and io_space.c. */
    struct attachment *attachment; /* NULL unless it is under way */
    struct list link, throttled_link;
    struct throttled throttled;
    int64_t arrived_ns, throttled_ns;
    unsigned blockers;
    bool is_abandoned;
    enum io_space space; /* see io_space.h */
};

/* From any thread, after a sync has failed. It holds back the volume's answers until the owner of
 * the alarm has stored the failure and set `failed`. */
void volume_fail(struct volume *volume, int status);

/* Call it before the attachment is handed to its worker. */
void attachment_prepare(struct attachment *attachment, struct throttle_port *port);

/* These run on the session's worker. */

void attachment_submit(struct attachment *attachment, struct io *io);

/* For an IO whose answer nobody will get. Unless it has reached the store, it fails soon without
 * running. Harmless for an IO that is zeroed or has ended. */
void attachment_abandon(struct io *io);

/* Harmless after an eviction. */
void attachment_leave(struct attachment_user *user);

/* Call it once no front end can find the attachment any more. Evicts its users, fails the IO that
 * has not reached the store, and opens the latch `drained` when no IO is left. */
void attachment_fence(struct attachment *attachment);
