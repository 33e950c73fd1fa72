/* Shuts down sockets whose deadline has passed. An idle timeout alone cannot do that job, since a
 * peer that sends a byte now and then never trips it. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "common/list.h"

struct watched_socket {
    struct list link; /* list_init() it first */
    int fd;
    uint64_t deadline_ms;
};

struct watchdog {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list sockets; /* earliest deadline first */
    uint64_t allowance_ms;
    bool stopping;
};

int watchdog_start(struct watchdog *watchdog, uint64_t allowance_ms);
void watchdog_stop(struct watchdog *watchdog);

/* Gives the socket the whole allowance, from now. Disarm it before closing it. */
void watchdog_arm(struct watchdog *watchdog, struct watched_socket *socket);
void watchdog_disarm(struct watchdog *watchdog, struct watched_socket *socket);
