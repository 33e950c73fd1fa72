#include <sys/epoll.h>

#include "transport/server/internal.h"

enum {
    EVENT_BATCH = 64
};

int watch_add(int epoll_fd, int fd, struct watch *watch, void (*ready)(struct watch *))
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = watch};

    watch->ready = ready;
    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

void watch_remove(int epoll_fd, int fd)
{
    epoll_ctl(epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

/* Handlers must not free a watch, since a later event of the batch may point to it. */
void watch_dispatch(int epoll_fd, int timeout_ms)
{
    struct epoll_event events[EVENT_BATCH];
    int count;

    do {
        count = epoll_wait(epoll_fd, events, EVENT_BATCH, timeout_ms);
        for (int i = 0; i < count; i++) {
            struct watch *watch = events[i].data.ptr;
            watch->ready(watch);
        }
        timeout_ms = 0;
    } while (count == EVENT_BATCH);
}
