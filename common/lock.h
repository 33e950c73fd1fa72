#pragma once

#include <pthread.h>

#include "common/macros.h"

/* Holds the mutex to the end of the scope. */
#define LOCKED(mutex) AUTO(mutex_unlock) UNUSED pthread_mutex_t *held_mutex = mutex_lock(mutex)

static inline pthread_mutex_t *mutex_lock(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void mutex_unlock(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}
