/* Hands work to the thread that owns an object. The sender embeds the message in that object, so
 * posting cannot fail. Messages are handled in the order in which they were posted. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "common/list.h"

struct message {
    struct list link;
    void (*handle)(struct message *message);
};

struct mailbox {
    int fd; /* readable while there are messages */
    pthread_mutex_t lock;
    struct list messages;
    _Atomic uint64_t dispatches;
};

int mailbox_init(struct mailbox *mailbox);
void mailbox_destroy(struct mailbox *mailbox);

/* From any thread. The message may be posted again, or freed, once `handle` has been entered. */
void mailbox_post(struct mailbox *mailbox, struct message *message,
                  void (*handle)(struct message *));

/* From any thread. Wakes the owner without posting a message. */
void mailbox_wake(struct mailbox *mailbox);

/* From any thread; for a watchdog. Wakes the owner, and returns a count that grows once the owner
 * has called mailbox_dispatch(). */
uint64_t mailbox_ping(struct mailbox *mailbox);

/* From the owning thread. Handles all messages that have been posted so far. */
void mailbox_dispatch(struct mailbox *mailbox);
