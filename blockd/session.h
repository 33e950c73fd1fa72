/* One tenant on one host: a credential, and the attachments that it opens. */
#pragma once

#include "auth/credential.h"
#include "blockd/attachment.h"
#include "blockd/worker.h"
#include "common/log.h"
#include "quota/limits.h"

enum {
    SESSION_BUCKETS = 64
}; /* device IDs count up, so they spread evenly */

struct session {
    char id[ID_SIZE];
    struct tenant *tenant;
    struct worker *worker;
    struct rtrs_session *paths;

    /* Under the node's lock. */
    struct credential_state credential;
    struct rtrs_geometry geometry; /* that the bound client was given */
    struct quota_amounts granted, used;
    struct bucket reconnects;
    unsigned nbd_connections;
    bool has_ended;

    /* So that a client which has left can be told from one that will reconnect. */
    atomic_bool has_open_devices;
    atomic_uint past_clients;

    /* Owned by the worker. */
    struct attachment *buckets[SESSION_BUCKETS];
    struct log_limit refused_opens;
};

/* With the node's lock held. */

/* Makes the attachment reachable for the session's client. */
void session_enable(struct attachment *attachment);

/* Hands a connection to the attachment's worker. Only before the fence. */
void session_join(struct attachment *attachment, struct attachment_user *user);

/* What the last client had open does not count for the new one. */
void session_note_new_client(struct session *session);

/* Makes it unreachable for good. May be repeated. */
void session_fence(struct attachment *attachment);

/* Without the lock. Both return whether it was in time, and may be repeated. */

bool session_await_enabled(struct attachment *attachment, uint64_t deadline_ms);

/* Waits until its IO has ended. Then it can be freed. */
bool session_await_fenced(struct attachment *attachment, uint64_t deadline_ms);

/* From the worker. The attachment is NULL if the client closes one that has been detached. */
void session_note_open(struct session *session, struct attachment *attachment, bool is_open);

/* From the worker. Both return NULL for what is not, or no longer, the session's. */

struct attachment *session_find_by_id(const struct session *session, const char *attachment_id);

static inline struct attachment *session_find_device(const struct session *session,
                                                     uint32_t device_id)
{
    struct attachment *attachment = session->buckets[device_id % SESSION_BUCKETS];

    while (attachment && attachment->device_id != device_id)
        attachment = attachment->next_in_bucket;
    return attachment;
}
