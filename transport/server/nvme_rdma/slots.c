/* A queue's memory: a page for each command, and a few large buffers that bigger transfers
 * share. */
#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>

#include "transport/server/nvme_rdma/internal.h"

static unsigned large_buffers(bool is_admin, unsigned entries)
{
    return is_admin ? 1 : MIN(entries, NVME_MAX_LARGE_BUFFERS);
}

static size_t session_bytes(bool is_admin, unsigned entries, uint32_t max_io_bytes)
{
    size_t slots = slots_of_admitted(entries);

    return slots * NVME_IN_CAPSULE_BYTES +
           roundup(slots * sizeof(struct nvme_messages), PAGE_BYTES) +
           (size_t)large_buffers(is_admin, entries) * max_io_bytes;
}

uint64_t nvme_rdma_unauthenticated_bytes(unsigned entries)
{
    return NVME_HANDSHAKE_BYTES + RINGS_PER_PATH * ring_bytes(entries);
}

static uint64_t pinned_bytes(bool is_admin, unsigned entries, uint32_t max_io_bytes)
{
    return nvme_rdma_unauthenticated_bytes(entries) +
           session_bytes(is_admin, entries, max_io_bytes);
}

struct rtrs_resources nvme_rdma_resources(uint32_t queue_depth, uint32_t max_io_bytes,
                                          unsigned controllers, unsigned io_queues)
{
    uint64_t queues = controllers + io_queues;

    return (struct rtrs_resources){queues, queues, queues * RTRS_REGIONS_PER_PATH,
                                   controllers *
                                           pinned_bytes(true, NVME_ADMIN_ENTRIES, max_io_bytes) +
                                       io_queues * pinned_bytes(false, queue_depth, max_io_bytes)};
}

/* The private copy lies in the bank's spare memory, where the buffer lies in the region. */
void slot_make_private(struct nvme_request *request)
{
    const struct nvme_slot *slot = slot_of(request);
    const struct path *path = path_of(request->queue);
    bool is_in_chunks = slot_has_large_buffer(slot) || slot->tag >= NVME_HANDSHAKE_SLOTS;
    const struct ibv_mr *region = is_in_chunks ? path->chunks : path->messages;

    request->data =
        path->nvme.banks[is_in_chunks].spare + ((char *)slot->buffer - (char *)region->addr);
    if (slot->transfer.kind != NVME_TO_HOST)
        memcpy(request->data, slot->buffer, request->data_bytes);
}

int slot_post_receive(struct path *path, struct nvme_slot *slot)
{
    struct ibv_sge parts[] = {
        {(uintptr_t)&slot->messages->sqe, sizeof(slot->messages->sqe), slot->region->lkey},
        {(uintptr_t)slot->page, NVME_IN_CAPSULE_BYTES, slot->region->lkey},
    };
    struct ibv_recv_wr *rejected,
        receive = {.wr_id = (union work_id){.kind = WORK_OWN_RECEIVE, .tag = slot->tag}.value,
                   .sg_list = parts,
                   .num_sge = ARRAY_COUNT(parts)};

    slot->stage = STAGE_IDLE;
    slot->buffer = slot->page;
    return -ibv_post_recv(path->connections[0].qp, &receive, &rejected);
}

/* The region starts with the pages of all the slots, and their messages follow. */
static int add_bank(struct path *path, struct nvme_bank *bank, struct ibv_mr *region,
                    unsigned count, uint32_t page_bytes)
{
    size_t state_bytes = roundup(path->server->nvme.request_state_bytes, alignof(max_align_t));
    struct nvme_messages *messages = (void *)((char *)region->addr + (size_t)count * page_bytes);
    unsigned first_tag = path->nvme.banks[0].count;
    int r = 0;

    bank->slots = calloc(count, sizeof(*bank->slots));
    bank->request_states = calloc(count, MAX(state_bytes, 1));
    bank->spare_bytes = path->nvme.queue.exposes_data ? region->length : 0;
    bank->spare = bank->spare_bytes ? pages_map(bank->spare_bytes) : NULL;
    if (!bank->slots || !bank->request_states || (bank->spare_bytes && !bank->spare))
        return -ENOMEM;
    for (; r == 0 && bank->count < count; bank->count++) {
        size_t index = bank->count;
        struct nvme_slot *slot = &bank->slots[index];
        *slot = (struct nvme_slot){
            .request = {.queue = &path->nvme.queue,
                        .state = (char *)bank->request_states + index * state_bytes},
            .tag = first_tag + index,
            .region = region,
            .messages = &messages[index],
            .page = (char *)region->addr + index * page_bytes,
            .page_bytes = page_bytes,
        };
        list_init(&slot->link);
        r = slot_post_receive(path, slot);
    }
    return r;
}

int slots_add_for_handshake(struct path *path)
{
    path->nvme.queue.exposes_data = slots_access(path) & IBV_ACCESS_REMOTE_WRITE;
    path->nvme.max_bytes = NVME_HANDSHAKE_DATA_BYTES;
    return add_bank(path, &path->nvme.banks[0], path->messages, NVME_HANDSHAKE_SLOTS,
                    NVME_HANDSHAKE_DATA_BYTES);
}

int slots_add_for_session(struct path *path, uint32_t max_io_bytes)
{
    struct nvme_state *state = &path->nvme;
    bool is_admin = !state->queue.id;
    size_t bytes = session_bytes(is_admin, state->queue.entries, max_io_bytes);
    /* Data is read only after its completion, so the order of placement does not matter. */
    int r = region_new(path->pd, bytes, slots_access(path) | IBV_ACCESS_RELAXED_ORDERING,
                       &path->chunks);

    if (r < 0)
        return r;
    path->needs.pinned_bytes += bytes;
    state->max_bytes = max_io_bytes;
    state->large_buffer_count = large_buffers(is_admin, state->queue.entries);
    for (size_t i = 0; i < state->large_buffer_count; i++)
        state->large_buffers[i] = (char *)path->chunks->addr + bytes - (i + 1) * max_io_bytes;
    return add_bank(path, &state->banks[1], path->chunks, slots_of_admitted(state->queue.entries),
                    NVME_IN_CAPSULE_BYTES);
}

void slots_free(struct path *path)
{
    region_free(path->chunks);
    for (size_t i = 0; i < ARRAY_COUNT(path->nvme.banks); i++) {
        if (path->nvme.banks[i].spare)
            munmap(path->nvme.banks[i].spare, path->nvme.banks[i].spare_bytes);
        free(path->nvme.banks[i].slots);
        free(path->nvme.banks[i].request_states);
    }
    free(path->nvme.queue.state);
}
