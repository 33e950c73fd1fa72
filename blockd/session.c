#include "blockd/session.h"

#include <assert.h>
#include <string.h>

static struct attachment **bucket_of(const struct attachment *attachment)
{
    return &attachment->session->buckets[attachment->device_id % SESSION_BUCKETS];
}

static void tell_watchers(const struct attachment *attachment)
{
    list_for_each (struct session_watcher, watcher, &attachment->session->watchers, link)
        watcher->changed(watcher, attachment->device_id);
}

static void enable_on_worker(struct message *message)
{
    struct attachment *attachment = CONTAINER_OF(message, struct attachment, enable_message);
    struct session *session = attachment->session;

    attachment->next_in_bucket = *bucket_of(attachment);
    *bucket_of(attachment) = attachment;
    session->highest_device_id = MAX(session->highest_device_id, attachment->device_id);
    tell_watchers(attachment);
    latch_open(&attachment->enabled);
}

void session_enable(struct attachment *attachment)
{
    attachment_prepare(attachment, &attachment->session->worker->port);
    mailbox_post(&attachment->port->ring->mailbox, &attachment->enable_message, enable_on_worker);
}

bool session_await_enabled(struct attachment *attachment, uint64_t deadline_ms)
{
    return latch_wait(&attachment->enabled, deadline_ms);
}

static void join_on_worker(struct message *message)
{
    struct attachment_user *user = CONTAINER_OF(message, struct attachment_user, message);

    list_append(&user->attachment->users, &user->link);
    user->seen_changes = user->attachment->change_count;
    user->joined(user);
}

/* Messages keep their order, so a user that is let in here arrives before the fence does. */
void session_join(struct attachment *attachment, struct attachment_user *user)
{
    assert(!attachment->fence_sent);
    user->attachment = attachment;
    user->ring = attachment->port->ring;
    mailbox_post(&attachment->port->ring->mailbox, &user->message, join_on_worker);
}

static void grow_on_worker(struct message *message)
{
    struct attachment *attachment = CONTAINER_OF(message, struct attachment, growth_message);

    atomic_store(&attachment->is_growth_posted, false);
    tell_watchers(attachment);
}

void session_announce_growth(struct attachment *attachment)
{
    if (!attachment->fence_sent && !atomic_exchange(&attachment->is_growth_posted, true))
        mailbox_post(&attachment->port->ring->mailbox, &attachment->growth_message, grow_on_worker);
}

static void fence_on_worker(struct message *message)
{
    struct attachment *attachment = CONTAINER_OF(message, struct attachment, fence_message);
    struct attachment **place = bucket_of(attachment);

    while (*place != attachment)
        place = &(*place)->next_in_bucket;
    *place = attachment->next_in_bucket;
    tell_watchers(attachment);
    attachment_fence(attachment);
}

void session_fence(struct attachment *attachment)
{
    if (!attachment->fence_sent)
        mailbox_post(&attachment->port->ring->mailbox, &attachment->fence_message, fence_on_worker);
    attachment->fence_sent = true;
}

bool session_await_fenced(struct attachment *attachment, uint64_t deadline_ms)
{
    return latch_wait(&attachment->drained, deadline_ms);
}

struct attachment *session_find_by_id(const struct session *session, const char *attachment_id)
{
    session_for_each_attachment (attachment, session) {
        if (strcmp(attachment->id, attachment_id) == 0)
            return attachment;
    }
    return NULL;
}

void session_note_new_client(struct session *session)
{
    atomic_fetch_add(&session->past_clients, 1);
    atomic_store(&session->has_open_devices, false);
}

void session_note_open(struct session *session, struct attachment *attachment, bool is_open)
{
    unsigned client = atomic_load(&session->past_clients) + 1;
    bool has_any = is_open;

    if (attachment)
        attachment->opened_by = is_open ? client : 0;
    session_for_each_attachment (other, session)
        has_any |= other->opened_by == client;
    atomic_store(&session->has_open_devices, has_any);
}
