/* One tenant on one host: a credential, and the attachments that it opens. */
#pragma once

#include "auth/credential.h"
#include "blockd/attachment.h"
#include "blockd/worker.h"
#include "model/nvme_access.h"
#include "quota/limits.h"

enum {
    SESSION_BUCKETS = 64
}; /* device IDs count up, so they spread evenly */

/* Is told, on the worker, when one of the session's attachments is added, fenced or grown. */
struct session_watcher {
    struct list link;
    void (*changed)(struct session_watcher *watcher, uint32_t device_id);
};

/* The size of a client's queues. */
struct queue_geometry {
    uint32_t queue_depth, max_io_bytes;
};

enum nvme_medium {
    NVME_OVER_RDMA,
    NVME_OVER_TCP,
    NVME_MEDIUM_COUNT,
};

struct session {
    char id[ID_SIZE];
    struct tenant *tenant;
    const char *tenant_id; /* the subject of its lines in the log */
    struct worker *worker;
    /* Its object in the one transport that serves it, until it has ended there. */
    struct rtrs_session *paths;
    struct nvme_tcp_session *tcp;

    /* Under the node's lock. */
    struct credential_state credential;
    struct queue_geometry geometry; /* that the bound client was given */
    struct quota_amounts granted, used;
    struct bucket reconnects;
    unsigned nbd_connections;
    bool has_ended;

    atomic_bool has_moved; /* another node has taken the session over */

    struct {
        char host_nqn[NQN_SIZE]; /* empty in a session of another protocol */
        enum nvme_medium medium;
        struct nvme_access access;
        struct stale_guard *stale_guard; /* only over TCP; the worker owns it */
        /* Secrets older than `used_generation` are being replaced, and secrets older than
         * `least_generation` have been revoked. */
        _Atomic uint64_t used_generation, least_generation;
    } nvme;

    /* These tell a client that has left for good from a client that will reconnect. */
    atomic_bool has_open_devices;
    atomic_uint past_clients;

    /* Owned by the worker. */
    struct attachment *buckets[SESSION_BUCKETS];
    uint32_t highest_device_id; /* among all its attachments since the node started */
    struct list watchers;
};

static inline bool session_is_nvme(const struct session *session)
{
    return *session->nvme.host_nqn;
}

static inline bool session_is_nvme_tcp(const struct session *session)
{
    return session->nvme.medium == NVME_OVER_TCP;
}

/* For an NVMe session. If it needs no secrets, it lets its host in by address. */
static inline bool session_needs_secrets(const struct session *session)
{
    return !session->nvme.access.address_count;
}

/* With the node's lock held. */

/* Makes the attachment reachable for the session's client. */
void session_enable(struct attachment *attachment);

/* Hands a connection to the attachment's worker. Only before the fence. */
void session_join(struct attachment *attachment, struct attachment_user *user);

/* Tells the session's watchers that the attachment's volume has grown. */
void session_announce_growth(struct attachment *attachment);

/* Forgets which devices the previous client had open. */
void session_note_new_client(struct session *session);

/* Makes the attachment unreachable for good. May be repeated. */
void session_fence(struct attachment *attachment);

/* Without the lock. Both return false if the deadline passes first, and may be repeated. */

bool session_await_enabled(struct attachment *attachment, uint64_t deadline_ms);

/* Waits until the fenced attachment's IO has ended. Then the attachment can be freed. */
bool session_await_fenced(struct attachment *attachment, uint64_t deadline_ms);

/* From the worker. The attachment is NULL if the client closes a device that has been detached. */
void session_note_open(struct session *session, struct attachment *attachment, bool is_open);

/* From the worker. Declares `each`. A `break` does not end the loop. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define session_for_each_attachment(each, session)                                                 \
    for (size_t bucket = 0; bucket < SESSION_BUCKETS; bucket++)                                    \
        for (struct attachment *each = (session)->buckets[bucket]; each;                           \
             each = each->next_in_bucket)
// NOLINTEND(bugprone-macro-parentheses)

/* From the worker. Both return NULL for an attachment that is not, or no longer, the session's. */

struct attachment *session_find_by_id(const struct session *session, const char *attachment_id);

static inline struct attachment *session_find_device(const struct session *session,
                                                     uint32_t device_id)
{
    struct attachment *attachment = session->buckets[device_id % SESSION_BUCKETS];

    while (attachment && attachment->device_id != device_id)
        attachment = attachment->next_in_bucket;
    return attachment;
}
