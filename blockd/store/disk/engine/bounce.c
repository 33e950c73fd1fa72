#include "blockd/store/disk/engine/bounce.h"

#include <sys/mman.h>

#include "common/os/pages.h"

#define BUFFER_BYTES (2 * DISK_CLUSTER_BYTES)

int bounces_init(struct bounces *bounces)
{
    list_init(&bounces->free);
    list_init(&bounces->busy);
    list_init(&bounces->waiting);
    bounces->buffers = pages_map(BOUNCES * BUFFER_BYTES);
    if (!bounces->buffers)
        return -ENOMEM;
    for (size_t i = 0; i < BOUNCES; i++) {
        bounces->all[i].buffer = bounces->buffers + i * BUFFER_BYTES;
        list_append(&bounces->free, &bounces->all[i].link);
    }
    return 0;
}

void bounces_done(struct bounces *bounces)
{
    if (bounces->buffers)
        munmap(bounces->buffers, BOUNCES * BUFFER_BYTES);
}

static bool park(struct list *waiting, struct task *task)
{
    task->status = 0;
    task_park(waiting, task);
    return true;
}

struct bounce *bounce_find_locked(struct bounces *bounces, const struct object *object,
                                  uint64_t first, uint64_t end)
{
    list_for_each (struct bounce, bounce, &bounces->busy, link) {
        if (bounce->object == object && bounce->index >= first && bounce->index < end)
            return bounce;
    }
    return NULL;
}

bool bounce_await_entries_locked(struct bounces *bounces, struct task *task,
                                 const struct object *object, uint64_t first, uint64_t end)
{
    struct bounce *bounce = bounce_find_locked(bounces, object, first, end);

    return bounce && park(&bounce->waiting, task);
}

bool bounce_await_buffer_locked(struct bounces *bounces, struct task *task)
{
    return list_is_empty(&bounces->free) && park(&bounces->waiting, task);
}

/* The buffer that was used last, so that the others need no memory. */
struct bounce *bounce_take_locked(struct bounces *bounces, const struct object *object,
                                  uint64_t index)
{
    struct bounce *bounce = CONTAINER_OF(bounces->free.previous, struct bounce, link);

    list_remove(&bounce->link);
    *bounce = (struct bounce){.buffer = bounce->buffer, .object = object, .index = index};
    list_init(&bounce->waiting);
    list_append(&bounces->busy, &bounce->link);
    return bounce;
}

/* A task that is woken may no longer need a buffer, so the last buffer to return wakes them all. */
void bounce_give_back_locked(struct bounces *bounces, struct bounce *bounce)
{
    struct task *next = list_first(&bounces->waiting, struct task, message.link);

    task_wake_all(&bounce->waiting);
    list_remove(&bounce->link);
    list_append(&bounces->free, &bounce->link);
    if (list_is_empty(&bounces->busy)) {
        task_wake_all(&bounces->waiting);
    } else if (next) {
        list_remove(&next->message.link);
        task_wake(next);
    }
}
