/* The lab has few objects, so lists are fast enough. */
#include "tests/cards/objects.h"

#include <assert.h>
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list objects = {&objects, &objects}, queues = {&queues, &queues};

void objects_lock(void)
{
    pthread_mutex_lock(&lock);
}

void objects_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void work_queue_open(struct work_queue *queue, struct object *owner)
{
    static uint32_t last_id;

    queue->id = ++last_id;
    queue->owner = owner;
    queue->requests = calloc(MAX(queue->size, 1), sizeof(*queue->requests));
    assert(queue->requests);
    list_init(&queue->link);
    if (queue->size)
        list_append(&queues, &queue->link);
}

static void work_queue_close(struct work_queue *queue)
{
    work_queue_attach_locked(queue, NULL);
    list_remove(&queue->link);
    free(queue->requests);
}

void object_add(struct object object)
{
    struct object *added = malloc(sizeof(*added));

    assert(added);
    *added = object;
    objects_lock();
    work_queue_open(&added->sends, added);
    work_queue_open(&added->receives, added);
    list_append(&objects, &added->link);
    objects_unlock();
    report_count(object.kind, 1);
    report_count(COUNT_RING_BYTES, object.ring_bytes);
}

void object_forget(const void *verbs)
{
    objects_lock();
    struct object *object = object_find_locked(verbs);
    if (object) {
        report_count(object->kind, -1);
        report_count(COUNT_RING_BYTES, -(int64_t)object->ring_bytes);
        work_queue_close(&object->sends);
        work_queue_close(&object->receives);
        list_for_each (struct work_queue, queue, &queues, link) {
            if (queue->cq == object)
                queue->cq = NULL;
        }
        list_remove(&object->link);
        free(object);
    }
    objects_unlock();
}

struct object *object_find_locked(const void *verbs)
{
    list_for_each (struct object, object, &objects, link) {
        if (object->verbs == verbs)
            return object;
    }
    return NULL;
}

struct object *oldest_object_locked(enum count kind)
{
    list_for_each (struct object, object, &objects, link) {
        if (object->kind == kind)
            return object;
    }
    return NULL;
}

struct object *region_find_locked(const struct ibv_pd *pd, uint32_t lkey)
{
    list_for_each (struct object, object, &objects, link) {
        const struct ibv_mr *region = object->verbs;
        if (object->kind == COUNT_MR && region->pd == pd && region->lkey == lkey)
            return object;
    }
    return NULL;
}

struct object *qp_of_id_locked(const struct rdma_cm_id *id)
{
    list_for_each (struct object, object, &objects, link) {
        if (object->id == id)
            return object;
    }
    return NULL;
}

struct object *qp_find_locked(const struct ibv_context *context, uint32_t number)
{
    list_for_each (struct object, object, &objects, link) {
        const struct ibv_qp *qp = object->verbs;
        if (object->kind == COUNT_QP && qp->context == context && qp->qp_num == number)
            return object;
    }
    return NULL;
}

/* Any request may be flushed, and then has a completion even if it asked for none. */
static void expect(struct object *cq, int change)
{
    if (!cq)
        return;
    bool had_room = cq->expected <= cq->entries;
    cq->expected += change;
    if (had_room && cq->expected > cq->entries)
        report(VIOLATION, "a CQ of %d entries has no room for the %d requests that may be flushed",
               cq->entries, cq->expected);
}

void work_queue_attach_locked(struct work_queue *queue, struct object *cq)
{
    expect(queue->cq, -(int)queue->used);
    queue->cq = cq;
    expect(queue->cq, queue->used);
}

static uint64_t ticket_of(const struct work_queue *queue, unsigned place)
{
    return (uint64_t)queue->id << 32 | place;
}

static unsigned oldest_place(const struct work_queue *queue)
{
    return (queue->next + queue->size - queue->used) % queue->size;
}

uint64_t work_queue_add_locked(struct work_queue *queue, struct request request)
{
    unsigned place = queue->next;

    assert(queue->used < queue->size);
    while (queue->requests[place].is_posted)
        place = (place + 1) % queue->size;
    request.is_posted = true;
    queue->requests[place] = request;
    queue->next = (place + 1) % queue->size;
    queue->used++;
    expect(queue->cq, 1);
    return ticket_of(queue, place);
}

static void release(struct work_queue *queue, unsigned place)
{
    queue->requests[place].is_posted = false;
    queue->used--;
    expect(queue->cq, -1);
}

struct work_queue *work_queue_complete_locked(uint64_t ticket, struct request *request)
{
    unsigned place = (uint32_t)ticket;

    list_for_each (struct work_queue, queue, &queues, link) {
        if (queue->id != ticket >> 32)
            continue;
        *request = queue->requests[place];
        assert(request->is_posted);
        while (queue->is_ordered && oldest_place(queue) != place)
            release(queue, oldest_place(queue));
        release(queue, place);
        return queue;
    }
    return NULL;
}

bool work_queue_find_unsent_locked(const struct ibv_cq *cq, struct ibv_wc *completion)
{
    list_for_each (struct work_queue, queue, &queues, link) {
        const struct object *owner = queue->owner;
        if (queue->is_ordered && queue->used && !owner->was_ready && owner->state == IBV_QPS_ERR &&
            queue->cq->verbs == cq) {
            *completion = (struct ibv_wc){.wr_id = ticket_of(queue, oldest_place(queue)),
                                          .status = IBV_WC_WR_FLUSH_ERR,
                                          .qp_num = ((struct ibv_qp *)owner->verbs)->qp_num};
            return true;
        }
    }
    return false;
}
