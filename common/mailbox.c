#include "common/mailbox.h"

#include <errno.h>
#include <sys/eventfd.h>

int mailbox_init(struct mailbox *mailbox)
{
    pthread_mutex_init(&mailbox->lock, NULL);
    list_init(&mailbox->messages);
    mailbox->dispatches = 0;
    mailbox->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return mailbox->fd < 0 ? -errno : 0;
}

void mailbox_destroy(struct mailbox *mailbox)
{
    close_fd(&mailbox->fd);
    pthread_mutex_destroy(&mailbox->lock);
}

void mailbox_wake(struct mailbox *mailbox)
{
    eventfd_write(mailbox->fd, 1);
}

uint64_t mailbox_ping(struct mailbox *mailbox)
{
    uint64_t dispatches = mailbox->dispatches;

    mailbox_wake(mailbox);
    return dispatches;
}

void mailbox_post(struct mailbox *mailbox, struct message *message,
                  void (*handle)(struct message *))
{
    pthread_mutex_lock(&mailbox->lock);
    /* Under the lock, because handling this message may lead to the mailbox being destroyed. */
    if (list_is_empty(&mailbox->messages))
        mailbox_wake(mailbox);
    message->handle = handle;
    list_append(&mailbox->messages, &message->link);
    pthread_mutex_unlock(&mailbox->lock);
}

void mailbox_dispatch(struct mailbox *mailbox)
{
    struct list batch;
    eventfd_t count;

    list_init(&batch);
    pthread_mutex_lock(&mailbox->lock);
    eventfd_read(mailbox->fd, &count);
    list_move_all(&batch, &mailbox->messages);
    mailbox->dispatches++;
    pthread_mutex_unlock(&mailbox->lock);

    list_for_each (struct message, message, &batch, link)
        message->handle(message);
}
