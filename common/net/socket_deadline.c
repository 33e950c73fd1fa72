#include "common/net/socket_deadline.h"

#include <sys/socket.h>

#include "common/clock.h"

static void *watch(void *argument)
{
    struct socket_deadlines *timer = argument;

    pthread_mutex_lock(&timer->lock);
    while (!timer->stopping) {
        struct socket_deadline *first = list_first(&timer->sockets, struct socket_deadline, link);
        uint64_t now_ms = monotonic_ms();

        if (first && first->deadline_ms <= now_ms) {
            shutdown(first->fd, SHUT_RDWR);
            list_remove(&first->link);
            continue;
        }
        /* No socket that is armed meanwhile can be due earlier, so arming need not wake us. */
        struct timespec until =
            timespec_from_ms(first ? first->deadline_ms : now_ms + timer->allowance_ms);
        pthread_cond_clockwait(&timer->changed, &timer->lock, CLOCK_MONOTONIC, &until);
    }
    pthread_mutex_unlock(&timer->lock);
    return NULL;
}

int socket_deadlines_start(struct socket_deadlines *timer, uint64_t allowance_ms)
{
    *timer = (struct socket_deadlines){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .allowance_ms = allowance_ms,
    };
    list_init(&timer->sockets);
    return -pthread_create(&timer->thread, NULL, watch, timer);
}

void socket_deadlines_stop(struct socket_deadlines *timer)
{
    pthread_mutex_lock(&timer->lock);
    timer->stopping = true;
    pthread_cond_signal(&timer->changed);
    pthread_mutex_unlock(&timer->lock);
    pthread_join(timer->thread, NULL);
}

void socket_deadline_arm(struct socket_deadlines *timer, struct socket_deadline *socket)
{
    pthread_mutex_lock(&timer->lock);
    socket->deadline_ms = monotonic_ms() + timer->allowance_ms;
    list_remove(&socket->link);
    list_append(&timer->sockets, &socket->link);
    pthread_mutex_unlock(&timer->lock);
}

void socket_deadline_disarm(struct socket_deadlines *timer, struct socket_deadline *socket)
{
    pthread_mutex_lock(&timer->lock);
    list_remove(&socket->link);
    pthread_mutex_unlock(&timer->lock);
}
