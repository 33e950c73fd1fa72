/* A queue's memory: a page for each command, and a few large buffers that bigger transfers share.
 *
 * Data in a capsule always has its page. If it had to wait for a buffer, it could block the stream
 * ahead of the data for which the holders of all buffers are waiting. */
#include <errno.h>
#include <stdalign.h>
#include <sys/mman.h>

#include "blockd/frontend/nvme_tcp/internal.h"

static uint32_t page_bytes(bool is_admin)
{
    return is_admin ? NVME_HANDSHAKE_DATA_BYTES : TCP_IN_CAPSULE_BYTES;
}

static unsigned large_buffers(bool is_admin, unsigned entries)
{
    return is_admin ? 1 : MIN(entries, TCP_MAX_LARGE_BUFFERS);
}

static size_t buffer_bytes(bool is_admin, unsigned entries, uint32_t max_io_bytes)
{
    return (size_t)entries * page_bytes(is_admin) +
           (size_t)large_buffers(is_admin, entries) * max_io_bytes;
}

struct nvme_tcp_usage nvme_tcp_usage_of(uint32_t queue_depth, uint32_t max_io_bytes,
                                        unsigned controllers, unsigned io_queues)
{
    return (struct nvme_tcp_usage){controllers + io_queues,
                                   controllers *
                                           buffer_bytes(true, NVME_ADMIN_ENTRIES, max_io_bytes) +
                                       io_queues * buffer_bytes(false, queue_depth, max_io_bytes)};
}

static void add_slot(struct tcp_queue *queue, struct tcp_slot *slot, uint16_t tag, void *page,
                     void *state)
{
    *slot = (struct tcp_slot){
        .request = {.queue = &queue->nvme, .state = state}, .tag = tag, .page = page};
    list_append(&queue->free_slots, &slot->link);
}

int tcp_slots_add_first(struct tcp_queue *queue)
{
    void *state = calloc(1, queue->commands->request_state_bytes);

    list_init(&queue->free_slots);
    list_init(&queue->awaiting_buffer);
    add_slot(queue, &queue->first_slot, 0, queue->first_page, state);
    queue->max_bytes = queue->rules.in_capsule_bytes = sizeof(queue->first_page);
    return state ? 0 : -ENOMEM;
}

int tcp_slots_add_for_session(struct tcp_queue *queue, uint32_t max_io_bytes)
{
    size_t state_bytes = roundup(queue->commands->request_state_bytes, alignof(max_align_t));
    unsigned count = queue->nvme.entries;
    bool is_admin = !queue->nvme.id;

    queue->slots = calloc(count, sizeof(*queue->slots));
    queue->request_states = calloc(count, state_bytes);
    queue->buffer_bytes = buffer_bytes(is_admin, count, max_io_bytes);
    queue->buffers = pages_map(queue->buffer_bytes);
    if (!queue->slots || !queue->request_states || !queue->buffers)
        return -ENOMEM;
    queue->slot_count = count;
    queue->max_bytes = max_io_bytes;
    queue->rules.in_capsule_bytes = page_bytes(is_admin);
    for (size_t i = 0; i < count; i++)
        add_slot(queue, &queue->slots[i], i + 1, queue->buffers + i * page_bytes(is_admin),
                 (char *)queue->request_states + i * state_bytes);
    queue->large_buffer_count = large_buffers(is_admin, count);
    for (size_t i = 0; i < queue->large_buffer_count; i++)
        queue->large_buffers[i] = queue->buffers + queue->buffer_bytes - (i + 1) * max_io_bytes;
    return 0;
}

void tcp_slots_free(struct tcp_queue *queue)
{
    if (queue->buffers)
        munmap(queue->buffers, queue->buffer_bytes);
    free(queue->slots);
    free(queue->request_states);
    free(queue->first_slot.request.state);
}

struct tcp_slot *tcp_slot_at(struct tcp_queue *queue, unsigned tag)
{
    if (tag > queue->slot_count)
        return NULL;
    return tag ? &queue->slots[tag - 1] : &queue->first_slot;
}

struct tcp_slot *tcp_slot_take(struct tcp_queue *queue)
{
    struct tcp_slot *slot = list_first(&queue->free_slots, struct tcp_slot, link);

    if (!slot)
        return NULL;
    list_remove(&slot->link);
    slot->request.data = slot->page;
    queue->busy_count++;
    return slot;
}

/* What was used last is used next, so that a light load touches few pages, and finds them in the
 * CPU's cache. */
void tcp_slot_release(struct tcp_queue *queue, struct tcp_slot *slot)
{
    if (slot->request.data != slot->page)
        queue->large_buffers[queue->large_buffer_count++] = slot->request.data;
    slot->stage = SLOT_IDLE;
    queue->busy_count--;
    if (slot->tag || !tcp_is_admitted(queue))
        list_append(queue->free_slots.next, &slot->link);
}
