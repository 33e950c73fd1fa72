#include "transport/verbs.h"

#include <string.h>
#include <sys/mman.h>

#include "common/log.h"
#include "transport/locality.h"

int region_new(struct ibv_pd *pd, size_t bytes, unsigned access, struct ibv_mr **region)
{
    void *pages = pages_map(bytes);

    if (!pages)
        return -ENOMEM;
    pages_prefer_node(pages, bytes, device_numa_node(pd->context));
    struct ibv_mr *registered = ibv_reg_mr(pd, pages, bytes, access);
    if (!registered) {
        int r = verbs_errno();
        munmap(pages, bytes);
        return r == -EPERM ? -ENOMEM : r; /* a memlock limit of 0 gives EPERM */
    }
    *region = registered;
    return 0;
}

void region_free(struct ibv_mr *region)
{
    if (!region)
        return;
    void *pages = region->addr;
    size_t bytes = region->length;

    /* If this fails, the device keeps the pages pinned, so unmapping them is still safe. */
    int r = ibv_dereg_mr(region);
    if (r)
        log_warning("cannot deregister memory: %s", strerror(r));
    munmap(pages, bytes);
}

int completions_init(struct completions *completions, struct ibv_context *device, int size)
{
    struct ibv_device_attr limits;
    int r = -ibv_query_device(device, &limits);

    if (r < 0)
        return r;
    completions->channel = ibv_create_comp_channel(device);
    if (!completions->channel)
        return verbs_errno();
    int vector = device_next_vector(device, limits.vendor_id);
    completions->cq =
        ibv_create_cq(device, MIN(size, limits.max_cqe), NULL, completions->channel, vector);
    if (!completions->cq)
        return verbs_errno();
    return set_nonblocking(completions->channel->fd, true);
}

void completions_destroy(struct completions *completions)
{
    if (completions->cq) {
        /* Acknowledging takes a lock, so it is put off until it has to be done. */
        ibv_ack_cq_events(completions->cq, completions->events);
        ibv_destroy_cq(completions->cq);
    }
    if (completions->channel)
        ibv_destroy_comp_channel(completions->channel);
    *completions = (struct completions){0};
}

int completions_arm(struct completions *completions)
{
    if (completions->armed)
        return 0;
    completions->armed = true;
    return ibv_req_notify_cq(completions->cq, 0) ? -EIO : 0;
}

void completions_take_event(struct completions *completions)
{
    struct ibv_cq *cq;
    void *context;

    if (ibv_get_cq_event(completions->channel, &cq, &context) == 0)
        completions->events++;
    completions->armed = false;
}

int cm_channel_new(struct rdma_event_channel **channel)
{
    struct rdma_event_channel *created = rdma_create_event_channel();

    if (!created)
        return errno == ENOENT || errno == ENOSYS ? -ENODEV : verbs_errno();
    int r = set_nonblocking(created->fd, true);
    if (r < 0) {
        rdma_destroy_event_channel(created);
        return r;
    }
    *channel = created;
    return 0;
}

int cm_id_new(struct rdma_event_channel *channel, const struct rtrs_address *address, void *context,
              struct rdma_cm_id **id)
{
    enum rdma_port_space space = address->socket.ss_family == AF_IB ? RDMA_PS_IB : RDMA_PS_TCP;

    return rdma_create_id(channel, id, context, space) < 0 ? verbs_errno() : 0;
}

void cm_id_free(struct rdma_cm_id *id)
{
    if (!id)
        return;
    if (id->qp)
        rdma_destroy_qp(id);
    rdma_destroy_id(id);
}

bool cm_next_event(struct rdma_event_channel *channel, struct cm_event *event)
{
    struct rdma_cm_event *raw;

    if (rdma_get_cm_event(channel, &raw) < 0)
        return false;
    *event = (struct cm_event){.type = raw->event, .status = raw->status, .id = raw->id};
    if (raw->param.conn.private_data) {
        event->data_bytes = raw->param.conn.private_data_len;
        memcpy(event->data, raw->param.conn.private_data, event->data_bytes);
    }
    rdma_ack_cm_event(raw);
    return true;
}
