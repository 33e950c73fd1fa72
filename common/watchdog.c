#include "common/watchdog.h"

#include <sys/socket.h>

#include "common/clock.h"

static void *watch(void *argument)
{
    struct watchdog *watchdog = argument;

    pthread_mutex_lock(&watchdog->lock);
    while (!watchdog->stopping) {
        struct watched_socket *first = list_first(&watchdog->sockets, struct watched_socket, link);
        uint64_t now_ms = monotonic_ms();

        if (first && first->deadline_ms <= now_ms) {
            shutdown(first->fd, SHUT_RDWR);
            list_remove(&first->link);
            continue;
        }
        /* No socket that is armed meanwhile can be due earlier, so arming need not wake us. */
        struct timespec until =
            timespec_from_ms(first ? first->deadline_ms : now_ms + watchdog->allowance_ms);
        pthread_cond_clockwait(&watchdog->changed, &watchdog->lock, CLOCK_MONOTONIC, &until);
    }
    pthread_mutex_unlock(&watchdog->lock);
    return NULL;
}

int watchdog_start(struct watchdog *watchdog, uint64_t allowance_ms)
{
    *watchdog = (struct watchdog){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .allowance_ms = allowance_ms,
    };
    list_init(&watchdog->sockets);
    return -pthread_create(&watchdog->thread, NULL, watch, watchdog);
}

void watchdog_stop(struct watchdog *watchdog)
{
    pthread_mutex_lock(&watchdog->lock);
    watchdog->stopping = true;
    pthread_cond_signal(&watchdog->changed);
    pthread_mutex_unlock(&watchdog->lock);
    pthread_join(watchdog->thread, NULL);
}

void watchdog_arm(struct watchdog *watchdog, struct watched_socket *socket)
{
    pthread_mutex_lock(&watchdog->lock);
    socket->deadline_ms = monotonic_ms() + watchdog->allowance_ms;
    list_remove(&socket->link);
    list_append(&watchdog->sockets, &socket->link);
    pthread_mutex_unlock(&watchdog->lock);
}

void watchdog_disarm(struct watchdog *watchdog, struct watched_socket *socket)
{
    pthread_mutex_lock(&watchdog->lock);
    list_remove(&socket->link);
    pthread_mutex_unlock(&watchdog->lock);
}
