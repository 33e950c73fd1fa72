#include "blockd/store/extent_thread.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "common/macros.h"

struct mapper {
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

void mapper_submit(struct mapper *mapper, struct store_io *io)
{
    mailbox_post(&mapper->mailbox, &io->message, map_on_thread);
}

static void *mapper_thread(void *argument)
{
    struct mapper *mapper = argument;

    pthread_setname_np(pthread_self(), "berth-mapper");
    while (!mapper->stopping) {
        poll(&(struct pollfd){.fd = mapper->mailbox.fd, .events = POLLIN}, 1, -1);
        mailbox_dispatch(&mapper->mailbox);
    }
    return NULL;
}

int mapper_new(struct mapper **out)
{
    struct mapper *mapper = calloc(1, sizeof(*mapper));

    if (!mapper)
        return -ENOMEM;
    int r = mailbox_init(&mapper->mailbox);
    if (r == 0)
        r = -pthread_create(&mapper->thread, NULL, mapper_thread, mapper);
    if (r < 0) {
        mailbox_destroy(&mapper->mailbox);
        free(mapper);
        return r;
    }
    *out = mapper;
    return 0;
}

static void begin_stopping(struct message *message)
{
    CONTAINER_OF(message, struct mapper, stop_message)->stopping = true;
}

void mapper_free(struct mapper *mapper)
{
    if (!mapper)
        return;
    mailbox_post(&mapper->mailbox, &mapper->stop_message, begin_stopping);
    pthread_join(mapper->thread, NULL);
    mailbox_destroy(&mapper->mailbox);
    free(mapper);
}
