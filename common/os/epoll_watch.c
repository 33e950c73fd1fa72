#include "common/os/epoll_watch.h"

#include <errno.h>
#include <stddef.h>
#include <sys/epoll.h>

enum {
    EVENT_BATCH = 64
};

int watch_add(int epoll_fd, int fd, struct watch *watch, void (*ready)(struct watch *))
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = watch};

    watch->ready = ready;
    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

void watch_for(int epoll_fd, int fd, struct watch *watch, uint32_t events)
{
    epoll_ctl(epoll_fd, EPOLL_CTL_MOD, fd,
              &(struct epoll_event){.events = events, .data.ptr = watch});
}

void watch_remove(int epoll_fd, int fd)
{
    epoll_ctl(epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

bool watch_dispatch(int epoll_fd, int timeout_ms)
{
    struct epoll_event events[EVENT_BATCH];
    int count = epoll_wait(epoll_fd, events, EVENT_BATCH, timeout_ms);

    for (int i = 0; i < count; i++) {
        struct watch *watch = events[i].data.ptr;
        watch->ready(watch);
    }
    return count == EVENT_BATCH;
}
