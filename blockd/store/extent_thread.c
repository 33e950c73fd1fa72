#include "blockd/store/extent_thread.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "common/macros.h"

struct extent_thread {
    pthread_t thread;
    struct mailbox mailbox;
    struct message stop_message;
    bool stopping;
};

static void complete_on_worker(struct message *message)
{
    struct store_io *io = CONTAINER_OF(message, struct store_io, message);

    io->done(io, io->status);
}

static void map_on_thread(struct message *message)
{
    struct store_io *io = CONTAINER_OF(message, struct store_io, message);

    io->status = io->store->map(io);
    mailbox_post(&io->ring->mailbox, message, complete_on_worker);
}

void extent_thread_submit(struct extent_thread *self, struct store_io *io)
{
    mailbox_post(&self->mailbox, &io->message, map_on_thread);
}

static void *run_thread(void *argument)
{
    struct extent_thread *self = argument;

    pthread_setname_np(pthread_self(), "berth-mapper");
    while (!self->stopping) {
        poll(&(struct pollfd){.fd = self->mailbox.fd, .events = POLLIN}, 1, -1);
        mailbox_dispatch(&self->mailbox);
    }
    return NULL;
}

int extent_thread_new(struct extent_thread **out)
{
    struct extent_thread *self = calloc(1, sizeof(*self));

    if (!self)
        return -ENOMEM;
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
