#include "api/http/audit_queue.h"

#include "api/catalog/audit.h"
#include "common/lock.h"

enum {
    UNFINISHED_MAX = 1000
};

struct queued_event {
    struct list link;
    struct audit_event event;
};

static int record_all(struct sql_db *db, struct list *batch)
{
    int r = 0;

    list_for_each (struct queued_event, each, batch, link)
        r = r ?: audit_record(db, &each->event);
    return r;
}

/* Events that cannot be written are dropped, since the log has them too. */
static void write_waiting_locked(struct audit_queue *queue)
{
    uint64_t added = queue->added;
    struct list batch;

    list_init(&batch);
    list_move_all(&batch, &queue->waiting);
    pthread_mutex_unlock(&queue->lock);
    catalog_write(queue->catalog, record_all(db, &batch));
    list_for_each (struct queued_event, each, &batch, link)
        free(each);
    pthread_mutex_lock(&queue->lock);
    queue->finished = added;
    pthread_cond_broadcast(&queue->changed);
}

static void *run(void *argument)
{
    struct audit_queue *queue = argument;

    LOCKED(&queue->lock);
    while (queue->is_running || queue->finished < queue->added) {
        if (queue->finished < queue->added)
            write_waiting_locked(queue);
        else
            pthread_cond_wait(&queue->changed, &queue->lock);
    }
    return NULL;
}

int audit_queue_start(struct audit_queue *queue, struct catalog *catalog)
{
    *queue = (struct audit_queue){
        .catalog = catalog, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    list_init(&queue->waiting);
    LOCKED(&queue->lock);
    int r = -pthread_create(&queue->thread, NULL, run, queue);
    queue->is_running = r == 0;
    return r;
}

void audit_queue_stop(struct audit_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_running = false;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    pthread_join(queue->thread, NULL);
}

void audit_queue_add(struct audit_queue *queue, const struct audit_event *event)
{
    LOCKED(&queue->lock);
    bool has_room = queue->is_running && queue->added - queue->finished < UNFINISHED_MAX;
    struct queued_event *queued = has_room ? malloc(sizeof(*queued)) : NULL;

    if (!queued)
        return;
    queued->event = *event;
    list_append(&queue->waiting, &queued->link);
    queue->added++;
    pthread_cond_broadcast(&queue->changed);
}

void audit_queue_flush(struct audit_queue *queue)
{
    LOCKED(&queue->lock);
    for (uint64_t added = queue->added; queue->finished < added;)
        pthread_cond_wait(&queue->changed, &queue->lock);
}
