/* Hands work to the thread that owns an object. The sender embeds the letter in that object, so
 * posting cannot fail. Letters are opened in the order in which they were posted. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "common/list.h"

struct letter {
    struct list link;
    void (*open)(struct letter *letter);
};

struct mailbox {
    int fd; /* readable while there are letters */
    pthread_mutex_t lock;
    struct list letters;
    _Atomic uint64_t openings;
};

int mailbox_init(struct mailbox *mailbox);
void mailbox_destroy(struct mailbox *mailbox);

/* From any thread. The letter may be posted again, or freed, once `open` has been entered. */
void mailbox_post(struct mailbox *mailbox, struct letter *letter, void (*open)(struct letter *));

/* From any thread. Wakes the owner as a letter would. */
void mailbox_wake(struct mailbox *mailbox);

/* From any thread. Wakes the owner, and returns a count that grows once it has looked. */
uint64_t mailbox_knock(struct mailbox *mailbox);

/* From the owning thread. */
void mailbox_open_all(struct mailbox *mailbox);
