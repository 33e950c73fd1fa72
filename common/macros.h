#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <sys/param.h> /* MIN, MAX */
#include <unistd.h>

#define ARRAY_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL}) /* of strings, ending with NULL */
/* Keeps a rare branch out of a function that runs for every IO. */
#define RARELY_CALLED __attribute__((cold, noinline))
/* Inlines all that the function calls, except what is RARELY_CALLED. */
#define FLATTENED __attribute__((flatten))
#define UNUSED __attribute__((unused))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define RELAXED_LOAD(object) atomic_load_explicit(object, memory_order_relaxed)
#define RELAXED_STORE(object, value) atomic_store_explicit(object, value, memory_order_relaxed)
#define RELEASE_STORE(object, value) atomic_store_explicit(object, value, memory_order_release)

/* Runs `function(&variable)` when the variable leaves its scope. */
#define AUTO(function) __attribute__((cleanup(function)))

static inline void free_text(char **text)
{
    free(*text);
}

static inline void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* Hands a scope-owned descriptor to a new owner. */
static inline int move_fd(int *fd)
{
    int moved = *fd;
    *fd = -1;
    return moved;
}
