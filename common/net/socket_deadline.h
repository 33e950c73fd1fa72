/* Shuts down sockets whose deadline has passed. An idle timeout alone cannot do that job, since a
 * peer that sends a byte now and then never trips it. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "common/list.h"

struct socket_deadline {
    struct list link; /* list_init() it first */
    int fd;
    uint64_t deadline_ms;
};

struct socket_deadlines {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list sockets; /* earliest deadline first */
    uint64_t allowance_ms;
    bool stopping;
};

int socket_deadlines_start(struct socket_deadlines *timer, uint64_t allowance_ms);
void socket_deadlines_stop(struct socket_deadlines *timer);

/* Sets the socket's deadline to `allowance_ms` from now. Disarm a socket before closing it. */
void socket_deadline_arm(struct socket_deadlines *timer, struct socket_deadline *socket);
void socket_deadline_disarm(struct socket_deadlines *timer, struct socket_deadline *socket);
