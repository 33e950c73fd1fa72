/* Dispatching the events of an epoll descriptor. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What an epoll entry points to. */
struct watch {
    void (*ready)(struct watch *watch);
};

/* Adds the descriptor, and watches it for input. watch_for() chooses other events. */
int watch_add(int epoll_fd, int fd, struct watch *watch, void (*ready)(struct watch *));
void watch_for(int epoll_fd, int fd, struct watch *watch, uint32_t events);
void watch_remove(int epoll_fd, int fd);

/* Handles one batch, and returns whether more may be waiting. Handlers must not free a watch, since
 * a later event of the batch may point to it. */
bool watch_dispatch(int epoll_fd, int timeout_ms);
