/* Tells the host of namespaces that have come, gone or grown. */
#include "blockd/frontend/nvme/internal.h"

enum {
    NOTICE_OF_CHANGE =
        NVME_LOG_LID_CHANGED_NS << 16 | NVME_AER_NOTICE_NS_CHANGED << 8 | NVME_AER_NOTICE
};

void events_send(struct controller *controller, uint32_t event)
{
    stale_guard_note_event(controller);
    nvme_answer(controller->event_requests[--controller->event_request_count], 0, event);
}

void events_announce(struct controller *controller)
{
    if (!controller->changed_count || controller->is_notice_masked ||
        !controller->event_request_count || !(controller->event_mask & NVME_CTRL_OAES_NA))
        return;
    controller->is_notice_masked = true;
    events_send(controller, NOTICE_OF_CHANGE);
}

uint16_t events_await(struct nvme_request *request, UNUSED uint64_t *result)
{
    struct controller *controller = controller_of(request);

    if (controller->event_request_count == max_event_requests(controller))
        return NVME_REFUSED(NVME_SPECIFIC(NVME_SC_ASYNC_LIMIT));
    nvme_park(request);
    controller->event_requests[controller->event_request_count++] = request;
    stale_guard_note_event_request(controller);
    events_announce(controller);
    stale_guard_ask_if_due(controller);
    return ANSWERED_LATER;
}

/* The list is in ascending order. */
static void remember(struct controller *controller, uint32_t nsid)
{
    uint32_t *changed = controller->changed;
    unsigned count = controller->changed_count, place = 0;

    if (count > MAX_NAMESPACES)
        return;
    while (place < count && changed[place] < nsid)
        place++;
    if (place < count && changed[place] == nsid)
        return;
    if (controller->changed_count++ == MAX_NAMESPACES)
        return;
    memmove(&changed[place + 1], &changed[place], (count - place) * sizeof(*changed));
    changed[place] = nsid;
}

void events_note_change(struct session_watcher *watcher, uint32_t device_id)
{
    struct controller *controller = CONTAINER_OF(watcher, struct controller, watcher);

    remember(controller, device_id);
    events_announce(controller);
}

void events_read_changes(struct controller *controller, struct nvme_ns_list *log, bool retains)
{
    if (controller->changed_count > MAX_NAMESPACES)
        log->ns[0] = htole32(NVME_NSID_ALL);
    for (unsigned i = 0; i < controller->changed_count && !log->ns[i]; i++)
        log->ns[i] = htole32(controller->changed[i]);
    if (retains)
        return;
    controller->changed_count = 0;
    controller->is_notice_masked = false;
}
