/* Groups the admitted queues into controllers. All of this runs on the server thread.
 *
 * A controller is an admin queue and the IO queues that name its ID. They all run between the same
 * two addresses. A new controller replaces its session's earlier one between those addresses, and a
 * controller that closes takes its IO queues with it. */
#include <errno.h>

#include "blockd/frontend/nvme/internal.h"

enum {
    MAX_CONTROLLERS_PER_SESSION = 16
};

static struct queue_links *links_of(const struct nvme_queue *queue)
{
    return &((struct queue *)queue->state)->links;
}

static struct list *controllers_of(void *target)
{
    return &((struct nvme_target *)target)->controllers;
}

static bool has_same_addresses(const struct nvme_queue *a, const struct nvme_queue *b)
{
    return endpoint_is_same_host(&a->source, &b->source) &&
           endpoint_is_same_host(&a->destination, &b->destination);
}

/* The session's controller whose ID the queue names, or NULL. */
static struct queue_links *find_controller(const struct nvme_queue *queue,
                                           const struct session *session)
{
    list_for_each (struct queue_links, admin, controllers_of(queue->context), link) {
        if (admin->queue->user == session && admin->queue->controller_id == queue->controller_id)
            return admin;
    }
    return NULL;
}

int controllers_check_place(const struct nvme_queue *queue, const struct session *session)
{
    const struct queue_links *admin = find_controller(queue, session);

    if (!queue->id)
        return admin ? -EEXIST : 0;
    if (!admin)
        return -ENOENT;
    list_for_each (struct queue_links, other, &admin->io_queues, link) {
        if (other->queue->id == queue->id)
            return -EEXIST;
    }
    if (!has_same_addresses(admin->queue, queue))
        return -ENOENT;
    return queue->id <= admin->allowed_io_queues ? 0 : -ERANGE;
}

static int make_room_for_controller(const struct nvme_queue *admin, const struct session *session)
{
    unsigned count = 0;

    list_for_each (struct queue_links, other, controllers_of(admin->context), link) {
        if (other->queue->user != session)
            continue;
        if (has_same_addresses(other->queue, admin))
            nvme_disconnect(other->queue, "the host connected it anew");
        else
            count++;
    }
    return count < MAX_CONTROLLERS_PER_SESSION ? 0 : -EMLINK;
}

int controllers_add_queue(struct nvme_queue *queue, const struct nvme_admission *admission)
{
    const struct session *session = admission->user;
    struct queue_links *links = links_of(queue);
    int r = controllers_check_place(queue, session);

    if (r == 0 && !queue->id)
        r = make_room_for_controller(queue, session);
    if (r < 0)
        return r;
    links->queue = queue;
    list_init(&links->io_queues);
    struct queue_links *admin = queue->id ? find_controller(queue, session) : links;
    links->controller = &CONTAINER_OF(admin, struct queue, links)->controller;
    list_append(queue->id ? &admin->io_queues : controllers_of(queue->context), &links->link);
    return 0;
}

void controllers_remove_queue(struct nvme_queue *queue, bool is_server_stopping)
{
    struct queue_links *links = links_of(queue);

    list_remove(&links->link);
    /* A server that stops lets each IO queue send its answers, and so outlive its admin queue. */
    if (!is_server_stopping)
        controller_allow_io_queues(queue, 0);
    list_for_each (struct queue_links, io_queue, &links->io_queues, link)
        list_remove(&io_queue->link);
}

void controller_allow_io_queues(struct nvme_queue *admin, unsigned count)
{
    struct queue_links *links = links_of(admin);

    links->allowed_io_queues = count;
    list_for_each (struct queue_links, io_queue, &links->io_queues, link) {
        if (io_queue->queue->id > count)
            nvme_disconnect(io_queue->queue, "its controller has stopped");
    }
}

unsigned controller_allowed_io_queues(const struct nvme_queue *admin)
{
    return links_of(admin)->allowed_io_queues;
}

unsigned controllers_expected_queues(void *target, const union endpoint *source)
{
    unsigned count = 0;

    list_for_each (struct queue_links, admin, controllers_of(target), link) {
        if (!endpoint_is_same_host(&admin->queue->source, source))
            continue;
        count += admin->allowed_io_queues;
        list_for_each (struct queue_links, io_queue, &admin->io_queues, link)
            count--;
    }
    return count;
}

void nvme_count_other_controllers(const struct nvme_queue *admin, const struct session *session,
                                  unsigned *controllers, unsigned *io_queues)
{
    *controllers = *io_queues = 0;
    list_for_each (struct queue_links, other, controllers_of(admin->context), link) {
        if (other->queue->user != session || has_same_addresses(other->queue, admin))
            continue;
        ++*controllers;
        *io_queues += other->allowed_io_queues;
    }
}
