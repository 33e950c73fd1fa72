#include "blockd/store/extent_thread.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "common/macros.h"

struct extent_thread {
    pthread_t thread;
    struct mailbox mailbox;
    struct message stop_message;
    struct list queue;
    bool stopping;
};

static void complete_on_worker(struct message *message)
{
    struct store_io *io = CONTAINER_OF(message, struct store_io, message);

    io->done(io, io->status);
}

static __thread struct extent_thread *this_thread;

static void enqueue(struct message *message)
{
    list_append(&this_thread->queue, &message->link);
}

void extent_thread_submit(struct extent_thread *self, struct store_io *io)
{
    mailbox_post(&self->mailbox, &io->message, enqueue);
}

static bool has_owner(struct list *link, const void *owner)
{
    return RELAXED_LOAD(&CONTAINER_OF(link, struct store_io, message.link)->store->owner) == owner;
}

/* Afterwards, the same tenant's other requests go behind all those that have come meanwhile. */
static void serve_first(struct extent_thread *self)
{
    struct store_io *io = list_first(&self->queue, struct store_io, message.link);
    const void *owner = RELAXED_LOAD(&io->store->owner);

    list_remove(&io->message.link);
    io->status = io->store->map(io);
    mailbox_post(&io->ring->mailbox, &io->message, complete_on_worker);
    mailbox_dispatch(&self->mailbox);
    list_move_to_end(&self->queue, has_owner, owner);
}

static void *run_thread(void *argument)
{
    struct extent_thread *self = this_thread = argument;

    pthread_setname_np(pthread_self(), "berth-mapper");
    while (!self->stopping) {
        poll(&(struct pollfd){.fd = self->mailbox.fd, .events = POLLIN}, 1, -1);
        mailbox_dispatch(&self->mailbox);
        while (!list_is_empty(&self->queue))
            serve_first(self);
    }
    return NULL;
}

int extent_thread_new(struct extent_thread **out)
{
    struct extent_thread *self = calloc(1, sizeof(*self));

    if (!self)
        return -ENOMEM;
    list_init(&self->queue);
    int r = mailbox_init(&self->mailbox);
    if (r == 0)
        r = -pthread_create(&self->thread, NULL, run_thread, self);
    if (r < 0) {
        mailbox_destroy(&self->mailbox);
        free(self);
        return r;
    }
    *out = self;
    return 0;
}

static void begin_stopping(struct message *message)
{
    CONTAINER_OF(message, struct extent_thread, stop_message)->stopping = true;
}

void extent_thread_free(struct extent_thread *self)
{
    if (!self)
        return;
    mailbox_post(&self->mailbox, &self->stop_message, begin_stopping);
    pthread_join(self->thread, NULL);
    mailbox_destroy(&self->mailbox);
    free(self);
}
