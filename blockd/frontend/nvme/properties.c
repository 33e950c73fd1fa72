/* A controller's properties, with which the host starts and stops it. */
#include "blockd/frontend/nvme/internal.h"

enum {
    SIZE_MASK = 7,
    SIZE_4_BYTES = 0,
    SIZE_8_BYTES = 1,
    READY_HALF_SECONDS = 30,
    MAX_STOPS = 16,
    READY = 1 << NVME_CSTS_RDY_SHIFT,
    FATAL = 1 << NVME_CSTS_CFS_SHIFT,
    SHUT_DOWN = NVME_CSTS_SHST_CMPLT << NVME_CSTS_SHST_SHIFT,
};

bool controller_is_running(const struct controller *controller)
{
    return controller->status == READY;
}

static uint64_t capabilities(const struct queue *queue)
{
    return (queue->geometry.queue_depth - 1) | 1ULL << NVME_CAP_CQR_SHIFT |
           (uint64_t)READY_HALF_SECONDS << NVME_CAP_TO_SHIFT |
           (uint64_t)NVME_CAP_CSS_NVM << NVME_CAP_CSS_SHIFT;
}

uint16_t property_get(struct nvme_request *request, uint64_t *result)
{
    uint32_t offset = le32toh(request->sqe.cdw11);

    if ((le32toh(request->sqe.cdw10) & SIZE_MASK) !=
        (offset == NVME_REG_CAP ? SIZE_8_BYTES : SIZE_4_BYTES))
        return INVALID_FIELD;
    switch (offset) {
    case NVME_REG_CAP:
        *result = capabilities(queue_of(request));
        return 0;
    case NVME_REG_VS:
        *result = NVME_VERSION;
        return 0;
    case NVME_REG_CC:
        *result = controller_of(request)->configuration;
        return 0;
    case NVME_REG_CSTS:
        *result = controller_of(request)->status;
        return 0;
    default:
        return INVALID_FIELD;
    }
}

static uint32_t status_after(uint32_t configuration)
{
    uint32_t status = NVME_GET(configuration, CC_SHN) ? SHUT_DOWN : 0;

    if (!NVME_GET(configuration, CC_EN))
        return status;
    if (NVME_GET(configuration, CC_CSS) != NVME_CC_CSS_NVM || NVME_GET(configuration, CC_MPS) ||
        NVME_GET(configuration, CC_AMS) != NVME_CC_AMS_RR)
        return status | FATAL;
    return status | READY;
}

/* A host that shuts its last controller down is leaving. A host that only resets it will be
 * back. */
static void note_shutdown(struct session *session)
{
    bool is_any_running = false;

    list_for_each (struct controller, controller, &session->watchers, watcher.link)
        is_any_running |= controller_is_running(controller);
    if (!is_any_running)
        atomic_store(&session->has_open_devices, false);
}

static uint16_t close_io_queues(struct nvme_request *request, UNUSED uint64_t *result)
{
    controller_allow_io_queues(request->queue, 0);
    return 0;
}

uint16_t property_set(struct nvme_request *request, UNUSED uint64_t *result)
{
    struct controller *controller = controller_of(request);
    bool was_running = controller_is_running(controller);

    if ((le32toh(request->sqe.cdw10) & SIZE_MASK) != SIZE_4_BYTES ||
        le32toh(request->sqe.cdw11) != NVME_REG_CC)
        return INVALID_FIELD;
    controller->configuration = le32toh(request->sqe.cdw12);
    controller->status = status_after(controller->configuration);
    if (!session_of(request) || !was_running || controller_is_running(controller))
        return 0;
    if (++controller->stops > MAX_STOPS)
        nvme_close(request->queue, "the host keeps resetting its controller");
    if (controller->status & SHUT_DOWN)
        note_shutdown(session_of(request));
    nvme_handle_on_server(request, close_io_queues);
    return ANSWERED_LATER;
}
