#include <errno.h>
#include <sys/eventfd.h>

#include "tests/storm/fabric.h"

void *object_new(size_t bytes)
{
    void *object = calloc(1, bytes);

    assert(object);
    fabric.objects++;
    return object;
}

void object_free(void *object)
{
    fabric.objects--;
    free(object);
}

void events_init(struct events *events)
{
    events->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    assert(events->fd >= 0);
    list_init(&events->queue);
}

void events_destroy(struct events *events)
{
    assert(list_is_empty(&events->queue));
    close_fd(&events->fd);
}

struct event *events_add(struct events *events, struct list *owner)
{
    struct event *event = calloc(1, sizeof(*event));

    assert(event);
    if (list_is_empty(&events->queue))
        eventfd_write(events->fd, 1);
    list_append(&events->queue, &event->link);
    list_append(owner, &event->owner_link);
    return event;
}

static void dequeue(struct events *events, struct event *event)
{
    eventfd_t count;

    list_remove(&event->link);
    list_remove(&event->owner_link);
    if (list_is_empty(&events->queue))
        eventfd_read(events->fd, &count);
}

struct event *events_take(struct events *events)
{
    struct event *event = list_first(&events->queue, struct event, link);

    if (event)
        dequeue(events, event);
    else
        errno = EAGAIN;
    return event;
}

void events_withdraw(struct events *events, struct list *owner)
{
    list_for_each (struct event, event, owner, owner_link) {
        dequeue(events, event);
        free(event);
    }
}
